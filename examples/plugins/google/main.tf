# Set GOOGLE_CREDENTIALS, or use the application default credentials.

terraform {
  required_providers {
    google = {
      source  = "hashicorp/google"
      version = "~> 7.33"
    }
  }
}

variable "project" {
  type = string
}

variable "universe_domain" {
  description = "Only for a cloud other than googleapis.com."
  type        = string
  default     = null
}

variable "tier" {
  type    = string
  default = "web"
}

variable "disk_gb" {
  type    = number
  default = 10
}

variable "routing_mode" {
  type    = string
  default = "REGIONAL"
}

provider "google" {
  project         = var.project
  region          = "europe-west3"
  zone            = "europe-west3-a"
  universe_domain = var.universe_domain
}

resource "google_compute_network" "shop" {
  name         = "shop"
  routing_mode = var.routing_mode
}

resource "google_compute_firewall" "https" {
  name          = "https"
  network       = google_compute_network.shop.name
  source_ranges = ["0.0.0.0/0"]
  target_tags   = [var.tier]

  allow {
    protocol = "tcp"
    ports    = ["443"]
  }
}

resource "google_compute_route" "partner" {
  name             = "partner"
  network          = google_compute_network.shop.name
  dest_range       = "198.51.100.0/24"
  next_hop_gateway = "default-internet-gateway"
  tags             = [var.tier]
}

resource "google_compute_address" "web" {
  name   = "web"
  labels = { tier = var.tier }
}

resource "google_compute_disk" "data" {
  name = "data"
  size = var.disk_gb
}

resource "google_compute_instance" "web" {
  name         = "web"
  machine_type = "e2-micro"
  tags         = [var.tier]

  boot_disk {
    initialize_params {
      image = "debian-cloud/debian-12"
    }
  }

  attached_disk {
    source = google_compute_disk.data.id
  }

  network_interface {
    network = google_compute_network.shop.id

    access_config {
      nat_ip = google_compute_address.web.address
    }
  }
}

output "address" {
  value = google_compute_address.web.address
}
