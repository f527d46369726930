from tests.support.aws_cases import Case

CASES = [
    Case(
        "aws_s3_bucket",
        "CreateBucket",
        before="""
            bucket = local.name
        """,
        after="""
            bucket        = local.name
            force_destroy = true
            tags          = { Team = "a" }
        """,
        not_imported=["force_destroy"],
    ),
    Case(
        "aws_s3_bucket",
        "CreateBucket",
        variant="deprecated_arguments",
        before="""
            region        = "eu-west-1"
            bucket_prefix = "logs-"
            versioning {
              enabled = true
            }
            cors_rule {
              allowed_methods = ["GET"]
              allowed_origins = ["*"]
            }
            server_side_encryption_configuration {
              rule {
                apply_server_side_encryption_by_default {
                  sse_algorithm = "AES256"
                }
              }
            }
        """,
        after="""
            region              = "eu-west-1"
            bucket_prefix       = "logs-"
            acceleration_status = "Enabled"
            versioning {
              enabled = false
            }
            cors_rule {
              allowed_methods = ["GET", "PUT"]
              allowed_origins = ["*"]
              max_age_seconds = 60
            }
            server_side_encryption_configuration {
              rule {
                bucket_key_enabled = true
                apply_server_side_encryption_by_default {
                  sse_algorithm = "aws:kms"
                }
              }
            }
        """,
        import_id="{id}@eu-west-1",
    ),
]
