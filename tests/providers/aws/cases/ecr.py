from tests.support.aws_cases import Case

CASES = [
    Case(
        "aws_ecr_repository",
        "CreateRepository",
        before="""
            name = "team/${local.name}"
            tags = { Team = "a" }
            encryption_configuration {
              encryption_type = "AES256"
            }
        """,
        after="""
            name                 = "team/${local.name}"
            image_tag_mutability = "IMMUTABLE_WITH_EXCLUSION"
            image_tag_mutability_exclusion_filter {
              filter      = "latest*"
              filter_type = "WILDCARD"
            }
            image_scanning_configuration {
              scan_on_push = true
            }
        """,
    ),
]
