from tests.support.aws_cases import Case

CASES = [
    Case(
        "aws_ssm_parameter",
        "PutParameter",
        before="""
            name        = "/app/${local.name}"
            type        = "SecureString"
            value       = "one"
            description = "first"
            tags        = { Team = "a" }
        """,
        after="""
            name            = "/app/${local.name}"
            type            = "SecureString"
            value           = "two"
            description     = "second"
            allowed_pattern = "[a-z]+"
            tags            = { Team = "b" }
        """,
    ),
    Case(
        "aws_ssm_parameter",
        "PutParameter",
        variant="insecure",
        before='name = local.name\ntype = "StringList"\ninsecure_value = "a,b"',
        after='name = local.name\ntype = "StringList"\ninsecure_value = "a,c"',
        not_imported=["insecure_value", "value", "version"],
    ),
    Case(
        "aws_ssm_parameter",
        "PutParameter",
        variant="write_only",
        before='name = local.name\ntype = "SecureString"\nvalue_wo = "one"\nvalue_wo_version = 1',
        after="""
            name             = local.name
            type             = "SecureString"
            description      = "second"
            value_wo         = "two"
            value_wo_version = 2
        """,
        not_imported=["has_value_wo", "value", "value_wo_version", "version"],
    ),
]

LOOKUPS = """
resource "aws_ssm_parameter" "looked_up" {
  name  = local.name
  type  = "String"
  value = "plain"
}
data "aws_ssm_parameter" "it" {
  name = aws_ssm_parameter.looked_up.name
}
"""
