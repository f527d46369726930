terraform {
  required_providers {
    consul = {
      source  = "hashicorp/consul"
      version = "~> 2.23"
    }
  }
}

variable "address" {
  type    = string
  default = "127.0.0.1:8500"
}

variable "token" {
  type      = string
  sensitive = true
}

variable "release" {
  type    = string
  default = "1"
}

provider "consul" {
  address = var.address
  token   = var.token
}

resource "consul_keys" "shop" {
  key {
    path   = "shop/release"
    value  = var.release
    delete = true
  }
}
