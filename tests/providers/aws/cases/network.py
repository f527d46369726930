"""A part, such as a route, is drift to the resource that holds it. So parts go in a VPC's defaults."""

from tests.support.aws_cases import Case

VPC = 'resource "aws_vpc" "main" {\n  cidr_block = "10.1.0.0/16"\n}\n'
SUBNET = VPC + 'resource "aws_subnet" "main" {\n  vpc_id = aws_vpc.main.id\n  cidr_block = "10.1.1.0/24"\n}\n'
GATEWAY = 'resource "aws_internet_gateway" "main" {\n  vpc_id = aws_vpc.main.id\n}\n'
NAT = """resource "aws_nat_gateway" "main" {
  subnet_id         = aws_subnet.main.id
  connectivity_type = "private"
}
"""
TO_GATEWAY, TO_NAT = "gateway_id = aws_internet_gateway.main.id", "nat_gateway_id = aws_nat_gateway.main.id"
IN_VPC = "vpc_id = aws_vpc.main.id"
IN_GROUP = "security_group_id = aws_vpc.main.default_security_group_id"
TAGS = "tags = { Name = local.name }"


def lines(*texts):
    return "\n".join(texts)


def block(name, *texts):
    return lines(f"{name} {{", *texts, "}")


def ports(protocol, first, last):
    return lines(f'protocol = "{protocol}"', f"from_port = {first}", f"to_port = {last}")


def acl_rule(direction, number, action, *texts):
    return block(direction, f"rule_no = {number}", f'action = "{action}"', *texts)


ANYWHERE, ANYWHERE_6 = 'cidr_block = "0.0.0.0/0"', 'ipv6_cidr_block = "::/0"'
ROUTES_BEFORE = lines(
    block("route", ANYWHERE, TO_GATEWAY), block("route", 'cidr_block = "10.8.0.0/16"', TO_GATEWAY), TAGS
)
ROUTES_AFTER = lines(block("route", ANYWHERE, TO_NAT), block("route", ANYWHERE_6, TO_GATEWAY))
ACL_BEFORE = lines(
    acl_rule("ingress", 100, "allow", ports("tcp", 443, 443), ANYWHERE),
    acl_rule("ingress", 90, "deny", ports("17", 0, 1023), ANYWHERE_6),
    acl_rule("egress", 100, "allow", ports("all", 0, 0), ANYWHERE),
    TAGS,
)
ACL_AFTER = lines(
    acl_rule("ingress", 100, "deny", ports("tcp", 22, 22), ANYWHERE),
    acl_rule("egress", 200, "allow", ports("icmp", 0, 0), ANYWHERE),
)
DEFAULT_ACL = "default_network_acl_id = aws_vpc.main.default_network_acl_id"
DEFAULT_TABLE = "default_route_table_id = aws_vpc.main.default_route_table_id"
ROUTE = lines("route_table_id = aws_vpc.main.main_route_table_id", 'destination_cidr_block = "0.0.0.0/0"')
WEB_RULE = lines(
    IN_GROUP, 'type = "ingress"', ports("6", 80, 81), 'cidr_blocks = ["10.9.0.0/16", "10.2.0.0/16"]'
)
PRIVATE_NAT = lines("subnet_id = aws_subnet.main.id", 'connectivity_type = "private"')
PREFIXES = lines('address_family = "IPv4"', "max_entries = 3", block("entry", 'cidr = "10.3.0.0/16"'))
# moto gives a NAT gateway no AvailabilityMode, without which the real provider does not read these.
NAT_UNREAD = (
    "allocation_id",
    "association_id",
    "availability_mode",
    "network_interface_id",
    "private_ip",
    "public_ip",
    "regional_nat_gateway_address",
    "secondary_allocation_ids",
    "secondary_private_ip_address_count",
    "secondary_private_ip_addresses",
    "vpc_id",
)

CASES = [
    Case(
        "aws_vpc_ipv4_cidr_block_association",
        "AssociateVpcCidrBlock",
        needs=VPC,
        before=lines(IN_VPC, 'cidr_block = "10.2.0.0/16"'),
        after=None,
    ),
    Case(
        "aws_internet_gateway",
        "CreateInternetGateway",
        needs=VPC + VPC.replace("main", "other"),
        before=lines(IN_VPC, TAGS),
        after="vpc_id = aws_vpc.other.id",
    ),
    Case("aws_eip", "AllocateAddress", before='domain = "vpc"', after=TAGS),
    Case(
        "aws_nat_gateway",
        "CreateNatGateway",
        needs=SUBNET,
        before=PRIVATE_NAT,
        after=lines(PRIVATE_NAT, TAGS),
        unread_upstream=NAT_UNREAD,
        differs_upstream=NAT_UNREAD,
    ),
    Case(
        "aws_route_table",
        "CreateRouteTable",
        needs=SUBNET + GATEWAY + NAT,
        unread_upstream=NAT_UNREAD,
        before=lines(IN_VPC, ROUTES_BEFORE),
        after=lines(IN_VPC, ROUTES_AFTER),
    ),
    Case(
        "aws_default_route_table",
        "CreateTags",
        needs=SUBNET + GATEWAY + NAT,
        unread_upstream=NAT_UNREAD,
        before=lines(DEFAULT_TABLE, ROUTES_BEFORE),
        after=lines(DEFAULT_TABLE, ROUTES_AFTER),
        import_id="{vpc_id}",
        # Null after its create, and empty after its refresh.
        differs_upstream=["propagating_vgws"],
        survives_destroy=True,
    ),
    Case(
        "aws_route",
        "CreateRoute",
        needs=SUBNET + GATEWAY + NAT,
        unread_upstream=NAT_UNREAD,
        before=lines(ROUTE, TO_GATEWAY),
        after=lines(ROUTE, TO_NAT),
        import_id="{route_table_id}_{destination_cidr_block}",
    ),
    # An update gives it a new id, so test_network.py has that.
    Case(
        "aws_route_table_association",
        "AssociateRouteTable",
        needs=SUBNET + block('resource "aws_route_table" "main"', IN_VPC),
        before=lines("subnet_id = aws_subnet.main.id", "route_table_id = aws_route_table.main.id"),
        after=None,
        import_id="{subnet_id}/{route_table_id}",
    ),
    Case(
        "aws_network_acl",
        "CreateNetworkAcl",
        needs=SUBNET,
        before=lines(IN_VPC, ACL_BEFORE, "subnet_ids = [aws_subnet.main.id]"),
        after=lines(IN_VPC, ACL_AFTER, "subnet_ids = []"),
    ),
    Case(
        "aws_default_network_acl",
        "CreateTags",
        needs=VPC,
        before=lines(DEFAULT_ACL, ACL_BEFORE),
        after=lines(DEFAULT_ACL, ACL_AFTER),
        # Null after its create, and empty after its refresh.
        differs_upstream=["subnet_ids"],
        survives_destroy=True,
    ),
    Case(
        "aws_default_security_group",
        "CreateTags",
        needs=VPC,
        before=lines(IN_VPC, block("ingress", ports("-1", 0, 0), "self = true"), TAGS),
        after=lines(
            IN_VPC, "ingress = []", block("egress", ports("tcp", 1, 2), 'cidr_blocks = ["10.0.0.0/8"]')
        ),
        survives_destroy=True,
    ),
    Case(
        "aws_security_group_rule",
        "AuthorizeSecurityGroupIngress",
        needs=VPC,
        before=lines(WEB_RULE, 'description = "web"'),
        after=lines(WEB_RULE, 'description = "the web"'),
        import_id="{security_group_id}_ingress_tcp_80_81_10.9.0.0/16_10.2.0.0/16",
    ),
    Case(
        "aws_security_group_rule",
        "AuthorizeSecurityGroupEgress",
        variant="self",
        needs=VPC,
        before=lines(IN_GROUP, 'type = "egress"', ports("all", -1, -1), "self = true"),
        after=None,
        import_id="{security_group_id}_egress_all_0_65536_self",
        # As configured after its create, and 0 after its refresh.
        differs_upstream=["from_port", "to_port"],
    ),
    Case(
        "aws_vpc_security_group_ingress_rule",
        "AuthorizeSecurityGroupIngress",
        needs=VPC,
        before=lines(IN_GROUP, 'cidr_ipv4 = "10.0.0.0/8"', "ip_" + ports("tcp", 80, 80), TAGS),
        after=lines(
            IN_GROUP, 'cidr_ipv4 = "10.0.0.0/9"', "ip_" + ports("tcp", 80, 90), 'description = "web"'
        ),
    ),
    Case(
        "aws_vpc_security_group_egress_rule",
        "AuthorizeSecurityGroupEgress",
        needs=VPC,
        before=lines(IN_GROUP, f"referenced_{IN_GROUP}", 'ip_protocol = "-1"'),
        after=lines(IN_GROUP, f"referenced_{IN_GROUP}", 'ip_protocol = "-1"', TAGS),
    ),
    Case(
        "aws_ec2_managed_prefix_list",
        "CreateManagedPrefixList",
        before=lines(
            "name = local.name", PREFIXES, block("entry", 'cidr = "10.4.0.0/16"', 'description = "a"')
        ),
        after=lines(
            'name = "${local.name}-2"',
            PREFIXES,
            block("entry", 'cidr = "10.4.0.0/16"', 'description = "b"'),
            block("entry", 'cidr = "10.5.0.0/16"'),
        ),
    ),
]

LOOKUPS = """
resource "aws_vpc" "main" {
  cidr_block = "10.1.0.0/16"
  tags       = { Name = local.name }
}
resource "aws_subnet" "main" {
  vpc_id     = aws_vpc.main.id
  cidr_block = "10.1.1.0/24"
  tags       = { Name = local.name }
}
data "aws_vpc" "by_id" {
  id = aws_vpc.main.id
}
data "aws_vpc" "by_tag" {
  tags = aws_vpc.main.tags
}
data "aws_subnets" "in_vpc" {
  filter {
    name   = "vpc-id"
    values = [aws_subnet.main.vpc_id]
  }
}
data "aws_subnets" "none" {
  tags = { Name = "${local.name}-none" }
}
data "aws_security_group" "default" {
  name   = "default"
  vpc_id = aws_vpc.main.id
}
data "aws_prefix_list" "s3" {
  name = "com.amazonaws.us-east-1.s3"
}
"""
