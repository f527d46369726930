# Set CLOUDFLARE_API_TOKEN.

terraform {
  required_providers {
    cloudflare = {
      source  = "cloudflare/cloudflare"
      version = "~> 2.8"
    }
  }
}

variable "zone_id" {
  type = string
}

variable "address" {
  type    = string
  default = "203.0.113.10"
}

resource "cloudflare_record" "www" {
  zone_id = var.zone_id
  type    = "A"
  name    = "www"
  value   = var.address
  ttl     = 300
}

output "host" {
  value = cloudflare_record.www.hostname
}
