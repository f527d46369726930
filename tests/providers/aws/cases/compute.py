from tests.support.aws_cases import Case

# One of the images that moto comes with.
AMI = "ami-12c6146b"
KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f test"
NETWORK = """
resource "aws_vpc" "main" {
  cidr_block = "10.7.0.0/16"
}
resource "aws_subnet" "zone" {
  count             = 2
  vpc_id            = aws_vpc.main.id
  cidr_block        = "10.7.${count.index}.0/24"
  availability_zone = ["us-east-1a", "us-east-1b"][count.index]
}
resource "aws_security_group" "web" {
  vpc_id = aws_vpc.main.id
}
"""
TEMPLATE = f"""
resource "aws_launch_template" "web" {{
  image_id      = "{AMI}"
  instance_type = "t3.micro"
}}
"""
BALANCER = """
resource "aws_lb" "front" {
  subnets         = aws_subnet.zone[*].id
  security_groups = [aws_security_group.web.id]
}
resource "aws_lb_target_group" "web" {
  port     = 80
  protocol = "HTTP"
  vpc_id   = aws_vpc.main.id
}
"""
_INSTANCE = f"""
    ami                    = "{AMI}"
    subnet_id              = aws_subnet.zone[0].id
    vpc_security_group_ids = [aws_security_group.web.id]
    ebs_optimized          = true
    tenancy                = "default"
    root_block_device {{
      volume_size = 20
      tags        = {{ Disk = "root" }}
    }}
"""
_GROUP = """
    name               = local.name
    availability_zones = ["us-east-1a"]
    termination_policies = ["OldestInstance", "Default"]
    launch_template {
      id      = aws_launch_template.web.id
      version = aws_launch_template.web.latest_version
    }
"""
_CLASSIC = """
    name            = local.name
    internal        = true
    subnets         = aws_subnet.zone[*].id
    security_groups = [aws_security_group.web.id]
    listener {
      instance_port     = 8000
      instance_protocol = "http"
      lb_port           = 80
      lb_protocol       = "http"
    }
"""

CASES = [
    Case(
        "aws_instance",
        "RunInstances",
        needs=NETWORK,
        before=_INSTANCE
        + """
            instance_type = "t3.micro"
            user_data     = "#!/bin/sh\\necho één"
            tags          = { Name = local.name }
            ebs_block_device {
              device_name = "/dev/sdf"
              volume_size = 10
            }
        """,
        after=_INSTANCE
        + """
            instance_type     = "t3.small"
            user_data         = "#!/bin/sh\\necho één"
            source_dest_check = false
            metadata_options {
              http_tokens = "required"
            }
            ebs_block_device {
              device_name = "/dev/sdf"
              volume_size = 10
              tags        = { Disk = "data" }
            }
        """,
    ),
    Case(
        "aws_key_pair",
        "ImportKeyPair",
        before=f'key_name = local.name\npublic_key = "{KEY}\\n"',
        after=f'key_name = local.name\npublic_key = "{KEY}"\ntags = {{ Team = "a" }}',
    ),
    Case(
        "aws_launch_configuration",
        "CreateLaunchConfiguration",
        before=f"""
            name_prefix   = "web-"
            image_id      = "{AMI}"
            instance_type = "t3.micro"
            user_data     = "#!/bin/sh"
            ebs_optimized = true
            root_block_device {{
              volume_size = 20
            }}
            ebs_block_device {{
              device_name = "/dev/sdf"
              volume_size = 10
            }}
            """,
        after=None,
        # Null after the real provider's create, and empty after its refresh.
        differs_upstream=["security_groups"],
    ),
    Case(
        "aws_launch_template",
        "CreateLaunchTemplate",
        before=f"""
            name          = local.name
            image_id      = "{AMI}"
            instance_type = "t3.micro"
            ebs_optimized = true
            block_device_mappings {{
              device_name = "/dev/sdf"
              ebs {{
                volume_size = 10
                encrypted   = false
              }}
            }}
            tag_specifications {{
              resource_type = "instance"
              tags          = {{ Name = "web" }}
            }}
        """,
        after=f"""
            name                   = local.name
            description            = "second"
            image_id               = "{AMI}"
            update_default_version = true
            user_data              = base64encode("#!/bin/sh")
            instance_requirements {{
              memory_mib {{ min = 512 }}
              vcpu_count {{ min = 1 }}
              memory_gib_per_vcpu {{ min = 0.5 }}
            }}
            metadata_options {{
              http_tokens = "required"
            }}
            network_interfaces {{
              associate_public_ip_address = false
              ipv4_addresses              = ["10.0.0.9"]
            }}
        """,
        not_imported=["update_default_version", "default_version"],
        # Null after the real provider's create, and empty after its refresh.
        differs_upstream=["security_group_names", "vpc_security_group_ids"],
    ),
    Case(
        "aws_autoscaling_group",
        "CreateAutoScalingGroup",
        needs=TEMPLATE,
        differs_upstream=[
            # moto leaves these out, and the real provider stores a block of nulls.
            "availability_zone_distribution",
            "capacity_reservation_specification",
            # Null after the real provider's create, and empty after its refresh.
            "enabled_metrics",
            "suspended_processes",
        ],
        before=_GROUP
        + """
            min_size = 1
            max_size = 2
            tag {
              key                 = "Old"
              value               = ""
              propagate_at_launch = false
            }
        """,
        after=_GROUP
        + """
            min_size            = 1
            max_size            = 3
            desired_capacity    = 2
            health_check_type   = "ELB"
            suspended_processes = ["AZRebalance"]
            tag {
              key                 = "Name"
              value               = "web"
              propagate_at_launch = true
            }
        """,
    ),
    Case(
        "aws_elb",
        "CreateLoadBalancer",
        needs=NETWORK,
        # moto has no default health check, and the real provider cannot read a balancer without one.
        before=_CLASSIC
        + """
            tags = { Team = "a" }
            health_check {
              healthy_threshold   = 10
              unhealthy_threshold = 2
              timeout             = 5
              target              = "TCP:8000"
              interval            = 30
            }
        """,
        after=_CLASSIC
        + """
            idle_timeout        = 120
            connection_draining = true
            listener {
              instance_port     = 22
              instance_protocol = "tcp"
              lb_port           = 2222
              lb_protocol       = "tcp"
            }
            health_check {
              healthy_threshold   = 2
              unhealthy_threshold = 3
              timeout             = 4
              target              = "HTTP:8000/health"
              interval            = 15
            }
        """,
    ),
    Case(
        "aws_lb",
        "CreateLoadBalancer",
        # moto leaves these out, and the real provider stores a block of nulls.
        differs_upstream=["connection_logs", "health_check_logs"],
        needs=NETWORK,
        before="""
            name            = local.name
            internal        = true
            subnets         = aws_subnet.zone[*].id
            security_groups = [aws_security_group.web.id]
            idle_timeout    = 30
        """,
        after="""
            name                       = local.name
            internal                   = true
            subnets                    = aws_subnet.zone[*].id
            security_groups            = [aws_security_group.web.id]
            drop_invalid_header_fields = true
            tags                       = { Team = "a" }
            access_logs {
              bucket  = "logs"
              enabled = true
            }
        """,
    ),
    Case(
        "aws_lb_target_group",
        "CreateTargetGroup",
        # moto leaves these out, and the real provider stores a block of nulls.
        differs_upstream=["target_failover", "target_group_health", "target_health_state"],
        needs='resource "aws_vpc" "main" {\n  cidr_block = "10.7.0.0/16"\n}\n',
        before="""
            name     = local.name
            port     = 80
            protocol = "HTTP"
            vpc_id   = aws_vpc.main.id
        """,
        after="""
            name                 = local.name
            port                 = 80
            protocol             = "HTTP"
            vpc_id               = aws_vpc.main.id
            deregistration_delay = 30
            health_check {
              path    = "/health"
              matcher = "200-299"
            }
            stickiness {
              type            = "lb_cookie"
              cookie_duration = 600
            }
        """,
    ),
    Case(
        "aws_lb_listener",
        "CreateListener",
        echoed_by=["aws_lb_target_group.web"],
        needs=NETWORK + BALANCER,
        before="""
            load_balancer_arn = aws_lb.front.arn
            port              = 80
            default_action {
              type             = "forward"
              target_group_arn = aws_lb_target_group.web.arn
            }
        """,
        after="""
            load_balancer_arn = aws_lb.front.arn
            port              = 8080
            tags              = { Team = "a" }
            default_action {
              type = "redirect"
              redirect {
                port        = "443"
                protocol    = "HTTPS"
                status_code = "HTTP_301"
              }
            }
        """,
    ),
]

LOOKUPS = """
data "aws_ami" "it" {
  most_recent = true
  owners      = ["amazon"]
  name_regex  = "^Windows_Server-2012-R2_RTM-English-64Bit-Base"
  filter {
    name   = "virtualization-type"
    values = ["hvm"]
  }
}
"""
