terraform {
  required_providers {
    tls = {
      source  = "hashicorp/tls"
      version = "~> 4.0"
    }
  }
}

variable "host" {
  type    = string
  default = "www.example.com"
}

resource "tls_private_key" "site" {
  algorithm = "ED25519"
}

resource "tls_self_signed_cert" "site" {
  private_key_pem       = tls_private_key.site.private_key_pem
  validity_period_hours = 24 * 90
  allowed_uses          = ["digital_signature", "server_auth"]
  dns_names             = [var.host]

  subject {
    common_name = var.host
  }
}
