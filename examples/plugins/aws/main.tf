# The native aws provider lacks aws_glue_catalog_database, so the real one runs this whole stack.
terraform {
  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = "~> 6.46"
    }
  }
}

provider "aws" {
  region = "us-east-1"
}

variable "team" {
  type    = string
  default = "data"
}

resource "aws_glue_catalog_database" "sales" {
  name        = "sales"
  description = "Kept by the ${var.team} team"
}

resource "aws_ssm_parameter" "database" {
  name  = "/sales/database"
  type  = "String"
  value = aws_glue_catalog_database.sales.arn
}

output "account" {
  value = provider::aws::arn_parse(aws_glue_catalog_database.sales.arn).account_id
}
