LOOKUPS = """
data "aws_caller_identity" "it" {}
data "aws_partition" "it" {}
data "aws_region" "it" {}
data "aws_region" "named" {
  region = "eu-central-1"
}
data "aws_region" "by_endpoint" {
  endpoint = "ec2.ap-south-1.amazonaws.com"
}
"""
