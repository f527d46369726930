# Set DIGITALOCEAN_TOKEN.

terraform {
  required_providers {
    digitalocean = {
      source  = "digitalocean/digitalocean"
      version = "~> 1.20"
    }
  }
}

variable "domain" {
  type    = string
  default = "example.com"
}

variable "server" {
  type    = string
  default = "web"
}

resource "digitalocean_droplet" "web" {
  name   = var.server
  image  = "debian-12-x64"
  region = "fra1"
  size   = "s-1vcpu-1gb"
}

resource "digitalocean_domain" "site" {
  name = var.domain
}

resource "digitalocean_record" "web" {
  domain = digitalocean_domain.site.id
  type   = "A"
  name   = var.server
  value  = digitalocean_droplet.web.ipv4_address
}

output "address" {
  value = digitalocean_droplet.web.ipv4_address
}
