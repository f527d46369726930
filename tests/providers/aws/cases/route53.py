from tests.support.aws_cases import Case

ZONE = 'resource "aws_route53_zone" "z" {\n  name = "${local.name}.example"\n}\n'
_IN_ZONE = "zone_id = aws_route53_zone.z.zone_id\n"
_NETWORKS = 'resource "aws_vpc" "v" {\n  count = 2\n  cidr_block = "10.0.0.0/16"\n}\n'
_ALIAS = """
    name = "*.${local.name}.example"
    type = "A"
    alias {
      name                   = "%s"
      zone_id                = "Z35SXDOTRQ7X7K"
      evaluate_target_health = false
    }
"""
_WEIGHTED = """
    name           = "api.${local.name}.example"
    type           = "CNAME"
    ttl            = 0
    records        = ["blue.example"]
    set_identifier = "blue_1"
    weighted_routing_policy { weight = %d }
"""


def _record(variant, before, after):
    return Case(
        "aws_route53_record",
        "ChangeResourceRecordSets",
        _IN_ZONE + before,
        _IN_ZONE + after,
        ZONE,
        variant,
        # The real provider stores null after a create, and an empty list after a refresh.
        differs_upstream=["records"] if variant == "alias" else [],
        slow_upstream=True,
    )


CASES = [
    Case(
        "aws_route53_zone",
        "CreateHostedZone",
        before='name = "${local.name}.example."\ntags = { Team = "a" }',
        after='name = "${local.name}.example"\ncomment = "second"\ntags = { Tier = "b" }',
        slow_upstream=True,
    ),
    Case(
        "aws_route53_zone",
        "CreateHostedZone",
        variant="private",
        needs=_NETWORKS,
        before='name = "${local.name}.internal"\nvpc { vpc_id = aws_vpc.v[0].id }',
        after='name = "${local.name}.internal"\nvpc { vpc_id = aws_vpc.v[1].id }',
        slow_upstream=True,
    ),
    _record(
        "",
        'name = "_dmarc"\ntype = "TXT"\nttl = 60\nrecords = ["v=DMARC1; p=none"]',
        'name = "_dmarc"\ntype = "TXT"\nttl = 300\nrecords = ["v=DMARC1; p=reject", "two\\" \\"parts"]',
    ),
    _record("alias", _ALIAS % "One.elb.example.", _ALIAS % "two.elb.example"),
    _record("weighted", _WEIGHTED % 10, _WEIGHTED % 0),
]

LOOKUPS = """
resource "aws_route53_zone" "looked_up" {
  name = "${local.name}.example"
  tags = { Name = local.name }
}
data "aws_route53_zone" "by_name" {
  name = "${aws_route53_zone.looked_up.name}."
  tags = { Name = local.name }
}
data "aws_route53_zone" "by_id" {
  zone_id = aws_route53_zone.looked_up.zone_id
}
"""
