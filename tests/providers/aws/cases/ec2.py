from tests.support.aws_cases import Case

VPC = 'resource "aws_vpc" "main" {\n  cidr_block = "10.1.0.0/16"\n}\n'

CASES = [
    Case(
        "aws_vpc",
        "CreateVpc",
        before="""
            cidr_block       = "10.0.0.0/16"
            instance_tenancy = "dedicated"
            tags             = { Name = local.name, Old = "" }
        """,
        after="""
            cidr_block                           = "10.0.0.0/16"
            enable_dns_hostnames                 = true
            enable_network_address_usage_metrics = true
            assign_generated_ipv6_cidr_block     = true
            tags                                 = { Name = "renamed" }
        """,
    ),
    Case(
        "aws_subnet",
        "CreateSubnet",
        needs=VPC,
        before="""
            vpc_id                  = aws_vpc.main.id
            cidr_block              = "10.1.1.0/24"
            availability_zone       = "us-east-1b"
            map_public_ip_on_launch = true
        """,
        after="""
            vpc_id            = aws_vpc.main.id
            cidr_block        = "10.1.1.0/24"
            availability_zone = "us-east-1b"
            tags              = { Tier = "private" }
        """,
    ),
    Case(
        "aws_security_group",
        "CreateSecurityGroup",
        needs=VPC + 'resource "aws_security_group" "peer" {\n  vpc_id = aws_vpc.main.id\n}\n',
        before="""
            name   = local.name
            vpc_id = aws_vpc.main.id
            ingress {
              protocol    = "TCP"
              from_port   = 443
              to_port     = 443
              cidr_blocks = ["10.9.0.0/16", "10.2.0.0/16"]
              description = "web"
            }
            ingress {
              protocol        = "6"
              from_port       = 443
              to_port         = 443
              security_groups = [aws_security_group.peer.id]
              self            = true
            }
            egress {
              protocol    = "-1"
              from_port   = 0
              to_port     = 0
              cidr_blocks = ["0.0.0.0/0"]
            }
        """,
        after="""
            name   = local.name
            vpc_id = aws_vpc.main.id
            ingress {
              protocol    = "tcp"
              from_port   = 443
              to_port     = 443
              cidr_blocks = ["10.9.0.0/16"]
              description = "the web"
            }
            ingress {
              protocol         = "icmp"
              from_port        = -1
              to_port          = -1
              cidr_blocks      = ["10.0.0.0/8"]
              ipv6_cidr_blocks = ["::/0"]
            }
            egress = []
        """,
    ),
]

LOOKUPS = """
data "aws_availability_zones" "all" {}
data "aws_availability_zones" "some" {
  region        = "eu-west-1"
  state         = "available"
  exclude_names = ["eu-west-1a"]
  filter {
    name   = "zone-name"
    values = ["eu-west-1a", "eu-west-1c"]
  }
}
"""
