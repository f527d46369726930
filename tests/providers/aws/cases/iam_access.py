from tests.support.aws_cases import Case


def policy(*actions):
    listed = ", ".join(f'"{action}"' for action in actions)
    return f"""
        policy = jsonencode({{
          Version   = "2012-10-17"
          Statement = [{{ Effect = "Allow", Action = [{listed}], Resource = "*" }}]
        }})
    """


def role(label):
    return f"""
        resource "aws_iam_role" "{label}" {{
          name = "${{local.name}}-{label}"
          assume_role_policy = jsonencode({{
            Version   = "2012-10-17"
            Statement = [{{ Effect = "Allow", Action = "sts:AssumeRole", Principal = {{ AWS = "*" }} }}]
          }})
        }}
    """


def named(kind, label):
    return f'resource "aws_iam_{kind}" "{label}" {{\n  name = "${{local.name}}-{label}"\n}}\n'


POLICY = f'resource "aws_iam_policy" "read" {{\n  name = local.name\n{policy("s3:GetObject")}\n}}\n'


def _attachment(kind):
    return Case(
        f"aws_iam_{kind}_policy_attachment",
        f"Attach{kind.title()}Policy",
        needs=POLICY + (role("a") if kind == "role" else named(kind, "a")),
        before=f"{kind} = aws_iam_{kind}.a.name\npolicy_arn = aws_iam_policy.read.arn",
        after=None,
        import_id=f"{{{kind}}}/{{policy_arn}}",
        echoed_by=["aws_iam_policy.read", "aws_iam_role.a"],
    )


CASES = [
    Case(
        "aws_iam_instance_profile",
        "CreateInstanceProfile",
        needs=role("a") + role("b"),
        before="""
            name_prefix = "web-"
            role        = aws_iam_role.a.name
        """,
        after="""
            name_prefix = "web-"
            role        = aws_iam_role.b.name
            tags        = { Team = "a" }
        """,
    ),
    Case(
        "aws_iam_policy",
        "CreatePolicy",
        before=policy("s3:GetObject")
        + """
            name        = local.name
            path        = "/service/"
            description = "Reads"
        """,
        after=policy("s3:PutObject", "s3:GetObject")
        + """
            name        = local.name
            path        = "/service/"
            description = "Reads"
            tags        = { Team = "a" }
        """,
    ),
    Case(
        "aws_iam_role_policy",
        "PutRolePolicy",
        needs=role("a"),
        before=policy("s3:GetObject") + "role = aws_iam_role.a.id",
        after=policy("s3:PutObject", "s3:GetObject") + "role = aws_iam_role.a.id",
        echoed_by=["aws_iam_role.a"],
    ),
    *map(_attachment, ("role", "user", "group")),
    Case(
        "aws_iam_user",
        "CreateUser",
        before="name = local.name",
        after='name = local.name\ntags = { Team = "a" }',
    ),
    # moto changes a group's path only together with its name, so test_iam.py has the update.
    Case("aws_iam_group", "CreateGroup", before='name = local.name\npath = "/teams/"', after=None),
    Case(
        "aws_iam_group_membership",
        "AddUserToGroup",
        needs=named("group", "team") + named("user", "a") + named("user", "b") + named("user", "c"),
        before="""
            name  = "members"
            group = aws_iam_group.team.name
            users = [aws_iam_user.a.name]
        """,
        after="""
            name  = "members"
            group = aws_iam_group.team.name
            users = [aws_iam_user.b.name, aws_iam_user.c.name]
        """,
        import_id="{group}/{name}",
        once_deleted="update",
    ),
]
