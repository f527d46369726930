from tests.support.aws_cases import Case

SECRET = 'resource "aws_secretsmanager_secret" "s" {\n  name = local.name\n}'
IN_SECRET = "secret_id = aws_secretsmanager_secret.s.id\n"

CASES = [
    Case(
        "aws_secretsmanager_secret",
        "CreateSecret",
        before='name = "app/${local.name}"\ndescription = "first"\ntags = { Team = "a" }',
        after="""
            name        = "app/${local.name}"
            description = "second"
            tags        = { Owner = "b" }
            policy = jsonencode({
              Version   = "2012-10-17"
              Statement = [
                { Effect = "Deny", Principal = "*", Action = "secretsmanager:RotateSecret", Resource = "*" }
              ]
            })
        """,
    ),
    Case(
        "aws_secretsmanager_secret_version",
        "PutSecretValue",
        needs=SECRET,
        before=IN_SECRET + 'secret_string = "one"',
        after=IN_SECRET + 'secret_string = "one"\nversion_stages = ["AWSCURRENT", "blue"]',
        # Only its stage is removed.
        once_deleted="update",
    ),
    Case(
        "aws_secretsmanager_secret_version",
        "PutSecretValue",
        variant="binary",
        needs=SECRET,
        before=IN_SECRET + 'secret_binary = "AP8Q"',
        after=None,
        survives_destroy=True,
    ),
    Case(
        "aws_secretsmanager_secret_version",
        "PutSecretValue",
        variant="write_only",
        needs=SECRET,
        before=IN_SECRET + 'secret_string_wo = "one"\nsecret_string_wo_version = 1',
        after=None,
        # An import cannot know the version number, so the plan after it adds a new version.
        import_id=None,
        survives_destroy=True,
    ),
]
