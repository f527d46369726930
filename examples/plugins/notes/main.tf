# For the protocol 6 provider of the tests, tests/support/notes_provider.py. It is in no registry.
terraform {
  required_providers {
    notes = {
      source  = "example.test/mergeform/notes"
      version = "1.0.0"
    }
  }
}

variable "text" {
  type    = string
  default = "Buy milk"
}

ephemeral "notes_lease" "password" {}

resource "notes_note" "list" {
  name     = "list"
  text     = var.text
  password = ephemeral.notes_lease.password.value
  amount   = 0.1
  extra    = { shops = ["corner", "market"], open = true }
  owner    = { name = "kitchen" }
  links    = [{ name = "recipes" }]

  tag {
    name = "food"
  }
}

resource "notes_note" "reminder" {
  name = "reminder"
  text = provider::notes::join(" ", "See", notes_note.list.id)

  tag {
    name = notes_note.list.id
  }
}
