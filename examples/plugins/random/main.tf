terraform {
  required_providers {
    random = {
      source  = "hashicorp/random"
      version = "~> 3.9"
    }
  }
}

variable "words" {
  type    = number
  default = 2
}

resource "random_pet" "server" {
  length = var.words
}

resource "random_password" "admin" {
  length  = 24
  keepers = { server = random_pet.server.id }
}

output "server" {
  value = random_pet.server.id
}
