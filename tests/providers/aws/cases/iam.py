from tests.support.aws_cases import Case

TRUST = """
    assume_role_policy = jsonencode({
      Version   = "2012-10-17"
      Statement = [{ Effect = "Allow", Action = ["sts:AssumeRole"], Principal = { Service = "%s" } }]
    })
"""

CASES = [
    Case(
        "aws_iam_role",
        "CreateRole",
        before=TRUST % "ec2.amazonaws.com"
        + """
            name        = local.name
            path        = "/service/"
            description = "first"
            tags        = { Team = "a" }
            inline_policy {
              name   = "read"
              policy = <<-JSON
                {"Statement": [{"Effect": "Allow", "Action": "s3:GetObject", "Resource": "*"}],
                 "Version": "2012-10-17"}
              JSON
            }
        """,
        after=TRUST % "lambda.amazonaws.com"
        + """
            name                 = local.name
            path                 = "/service/"
            max_session_duration = 7200
            permissions_boundary = "arn:aws:iam::123456789012:policy/boundary"
            managed_policy_arns  = []
            inline_policy {}
        """,
    ),
    Case(
        "aws_iam_role",
        "CreateRole",
        variant="prefixed",
        before=TRUST % "ec2.amazonaws.com" + 'name_prefix = "app-"',
        after=None,
    ),
]

LOOKUPS = """
data "aws_iam_policy_document" "empty" {}
data "aws_iam_policy_document" "base" {
  policy_id = "base"
  statement {
    sid       = "Read"
    actions   = ["s3:GetObject", "s3:ListBucket", "s3:Describe*"]
    resources = ["arn:aws:s3:::b/home/&{aws:username}/<é>&*"]
    principals {
      type        = "AWS"
      identifiers = ["111111111111", "222222222222"]
    }
    principals {
      type        = "Service"
      identifiers = ["ec2.amazonaws.com"]
    }
    condition {
      test     = "StringLike"
      variable = "s3:prefix"
      values   = ["b", "", "a"]
    }
    condition {
      test     = "Bool"
      variable = "aws:SecureTransport"
      values   = [true]
    }
  }
  statement {
    sid           = "Replaced"
    effect        = "Deny"
    not_actions   = ["iam:*"]
    not_resources = ["a", "b"]
    not_principals {
      type        = "*"
      identifiers = ["*"]
    }
  }
}
data "aws_iam_policy_document" "merged" {
  source_policy_documents = [data.aws_iam_policy_document.base.json]
  override_policy_documents = [jsonencode({
    Statement = [{
      Sid       = "Replaced"
      Effect    = "Allow"
      Action    = ["b:B", "a:A"]
      Principal = { AWS = ["1", "3", "2"], Service = ["one"] }
      Condition = { Bool = { "aws:X" = true }, StringEquals = { "aws:Y" = ["one"] } }
    }]
  })]
  statement {
    actions = ["sqs:*"]
  }
}
"""
