# mergeform has a native null provider. MERGEFORM_PROVIDERS=plugin runs the real one.
terraform {
  required_providers {
    null = {
      source  = "hashicorp/null"
      version = "~> 3.3"
    }
  }
}

variable "release" {
  type    = string
  default = "1"
}

resource "null_resource" "deploy" {
  triggers = { release = var.release }
}
