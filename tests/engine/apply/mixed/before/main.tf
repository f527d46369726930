resource "aws_vpc" "main" {
  cidr_block = "10.0.0.0/16"
}

resource "aws_subnet" "app" {
  vpc_id     = aws_vpc.main.id
  cidr_block = "10.0.1.0/24"
}

resource "aws_security_group" "db" {
  vpc_id      = aws_vpc.main.id
  description = "old"
  lifecycle {
    create_before_destroy = true
  }
}

resource "aws_sqs_queue" "jobs" {
  name = "jobs"
}

resource "aws_ssm_parameter" "retired" {
  name  = "/app/retired"
  type  = "String"
  value = aws_subnet.app.id
}
