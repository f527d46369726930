terraform {
  required_providers {
    local = {
      source  = "hashicorp/local"
      version = "~> 2.9"
    }
  }
}

variable "greeting" {
  type    = string
  default = "Hello"
}

resource "local_file" "greeting" {
  filename = "${path.module}/greeting.txt"
  content  = var.greeting
}

data "local_file" "greeting" {
  filename = local_file.greeting.filename
}

output "read_back" {
  value = data.local_file.greeting.content
}

output "folder_exists" {
  value = provider::local::direxists(path.module)
}
