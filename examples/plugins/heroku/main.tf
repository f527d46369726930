# Set HEROKU_EMAIL and HEROKU_API_KEY. Later versions of the provider have heroku_ssl for heroku_cert.

terraform {
  required_providers {
    heroku = {
      source  = "heroku/heroku"
      version = "~> 2.5.0"
    }
  }
}

variable "name" {
  type    = string
  default = "example-shop"
}

variable "host" {
  type    = string
  default = "www.example.com"
}

variable "redis_plan" {
  type    = string
  default = "mini"
}

variable "certificate" {
  type = string
}

variable "private_key" {
  type      = string
  sensitive = true
}

resource "heroku_app" "shop" {
  name   = var.name
  region = "eu"

  config_vars = {
    HOST = var.host
  }
}

resource "heroku_addon" "redis" {
  app  = heroku_app.shop.name
  plan = "heroku-redis:${var.redis_plan}"
}

resource "heroku_domain" "shop" {
  app      = heroku_app.shop.name
  hostname = var.host
}

resource "heroku_drain" "logs" {
  app = heroku_app.shop.name
  url = "syslog+tls://logs.example.com:6514/${var.host}"
}

resource "heroku_cert" "shop" {
  app               = heroku_app.shop.name
  certificate_chain = var.certificate
  private_key       = var.private_key
}

output "dns_target" {
  value = heroku_domain.shop.cname
}
