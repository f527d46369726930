from tests.support.aws_cases import Case

ROLE = """
resource "aws_iam_role" "r" {
  assume_role_policy = jsonencode({
    Version = "2012-10-17"
    Statement = [
      { Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "lambda.amazonaws.com" } }
    ]
  })
}
"""
IMAGE = """
    function_name = local.name
    role          = aws_iam_role.r.arn
    package_type  = "Image"
    image_uri     = "123456789012.dkr.ecr.us-east-1.amazonaws.com/app:%s"
    # Without one, moto describes an empty block, which the real provider plans to remove.
    image_config {
      command = ["run"]
    }
"""
# moto does not open the archive, so any file will do.
ZIP = """
    function_name = local.name
    role          = aws_iam_role.r.arn
    filename      = "provider.tf"
    runtime       = "python3.13"
"""
# The real provider stores null after a create, and an empty list after a refresh.
NULL_THEN_EMPTY = ["layers"]

CASES = [
    Case(
        "aws_lambda_function",
        "CreateFunction",
        needs=ROLE,
        differs_upstream=NULL_THEN_EMPTY,
        before=ZIP
        + """
            handler                        = "app.first"
            description                    = "first"
            source_code_hash               = "one"
            reserved_concurrent_executions = 2
            tags                           = { Team = "a" }
            environment {
              variables = { MODE = "a" }
            }
        """,
        after=ZIP
        + """
            handler          = "app.second"
            memory_size      = 256
            source_code_hash = "two"
            vpc_config {
              subnet_ids         = ["subnet-1", "subnet-2"]
              security_group_ids = ["sg-1"]
            }
        """,
        not_imported=[
            *("filename", "source_code_hash", "code_sha256", "source_code_size", "last_modified"),
            *("signing_job_arn", "signing_profile_version_arn"),
        ],
    ),
    Case(
        "aws_lambda_function",
        "CreateFunction",
        variant="image",
        needs=ROLE,
        differs_upstream=NULL_THEN_EMPTY,
        before=IMAGE % "1" + 'publish = true\narchitectures = ["arm64"]',
        after=IMAGE % "2" + 'publish = true\narchitectures = ["arm64"]',
        not_imported=["publish", "version", "qualified_arn", "qualified_invoke_arn"],
    ),
    Case(
        "aws_lambda_permission",
        "AddPermission",
        needs=ROLE + 'resource "aws_lambda_function" "f" {' + IMAGE % "1" + "}",
        before="""
            function_name  = aws_lambda_function.f.function_name
            action         = "lambda:InvokeFunction"
            principal      = "s3.amazonaws.com"
            source_arn     = "arn:aws:s3:::uploads"
            source_account = "123456789012"
        """,
        after=None,
        import_id="{function_name}/{id}",
    ),
]
