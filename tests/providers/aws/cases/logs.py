from tests.support.aws_cases import Case

CASES = [
    Case(
        "aws_cloudwatch_log_group",
        "CreateLogGroup",
        before='name = "/app/${local.name}"\nretention_in_days = 14\ntags = { Team = "a" }',
        after='name = "/app/${local.name}"\ntags = { Owner = "b" }',
    ),
]
