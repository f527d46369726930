terraform {
  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = "~> 6.0"
    }
  }
}

provider "aws" {
  region = "us-east-1"
}

variable "role_name" {
  type = string
}

variable "database_host" {
  type = string
}

resource "aws_vpc" "main" {
  cidr_block = "10.0.0.0/16"
  tags       = { Name = "shop" }
}

resource "aws_subnet" "app" {
  vpc_id            = aws_vpc.main.id
  availability_zone = "us-east-1a"
  cidr_block        = cidrsubnet(aws_vpc.main.cidr_block, 8, 1)
}

resource "aws_security_group" "app" {
  name   = "shop-app"
  vpc_id = aws_vpc.main.id

  ingress {
    protocol    = "tcp"
    from_port   = 443
    to_port     = 443
    cidr_blocks = [aws_vpc.main.cidr_block]
  }
}

resource "aws_iam_role" "app" {
  name = var.role_name

  assume_role_policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Action    = "sts:AssumeRole"
      Principal = { Service = "ecs-tasks.amazonaws.com" }
    }]
  })
}

resource "aws_s3_bucket" "invoices" {
  bucket = "shop-invoices"
}

module "orders" {
  source = "../modules/queue"
  name   = "shop-orders"
}

# The password is kept outside the repository, and masked wherever it goes.
data "aws_ssm_parameter" "database_password" {
  name = "/shop/database-password"
}

resource "aws_ssm_parameter" "database_url" {
  name  = "/shop/database-url"
  type  = "SecureString"
  value = "postgres://shop:${data.aws_ssm_parameter.database_password.value}@${var.database_host}/shop"
}

output "orders_queue_url" {
  value = module.orders.url
}
