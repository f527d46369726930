from tests.support.aws_cases import Case

BUCKET = 'resource "aws_s3_bucket" "b" {\n  bucket = local.name\n}\n'


def _in_bucket(type_name, creates, before, after, **options):
    before, after = (f"bucket = aws_s3_bucket.b.id\n{body}" for body in (before, after))
    return Case(type_name, creates, before, after, needs=BUCKET, echoed_by=["aws_s3_bucket.b"], **options)


def bucket_policy(action):
    return f"""
        policy = jsonencode({{
          Version = "2012-10-17"
          Statement = [{{
            Effect    = "Allow"
            Principal = {{ AWS = "arn:aws:iam::123456789012:root" }}
            Action    = ["{action}"]
            Resource  = "${{aws_s3_bucket.b.arn}}/*"
          }}]
        }})
    """


CASES = [
    _in_bucket(
        "aws_s3_object",
        "PutObject",
        before="""
            key      = "folder/naïve file.txt"
            content  = "first"
            metadata = { owner = "them" }
            tags     = { Team = "a b+c=d" }
        """,
        after="""
            key                    = "folder/naïve file.txt"
            content_base64         = base64encode("second")
            content_type           = "text/plain"
            cache_control          = "max-age=60"
            metadata               = { owner = "us" }
            server_side_encryption = "AES256"
            storage_class          = "STANDARD_IA"
        """,
        # S3 cannot say how the content was given, and setting it stores the object anew.
        not_imported=["content_base64", "etag", "version_id"],
    ),
    _in_bucket(
        "aws_s3_bucket_versioning",
        "PutBucketVersioning",
        before='versioning_configuration {\n status = "Suspended"\n}',
        after='versioning_configuration {\n status = "Enabled"\n}',
        once_deleted="update",
    ),
    _in_bucket(
        "aws_s3_bucket_policy",
        "PutBucketPolicy",
        bucket_policy("s3:GetObject"),
        bucket_policy("s3:PutObject"),
    ),
    _in_bucket(
        "aws_s3_bucket_public_access_block",
        "PutPublicAccessBlock",
        before="block_public_acls = true",
        after="block_public_policy = true\nignore_public_acls = true\nrestrict_public_buckets = true",
    ),
    _in_bucket(
        "aws_s3_bucket_ownership_controls",
        "PutBucketOwnershipControls",
        before='rule {\n object_ownership = "ObjectWriter"\n}',
        after='rule {\n object_ownership = "BucketOwnerEnforced"\n}',
    ),
    _in_bucket(
        "aws_s3_bucket_server_side_encryption_configuration",
        "PutBucketEncryption",
        before="""
            rule {
              apply_server_side_encryption_by_default {
                sse_algorithm = "AES256"
              }
            }
        """,
        after="""
            rule {
              bucket_key_enabled = true
              apply_server_side_encryption_by_default {
                sse_algorithm     = "aws:kms"
                kms_master_key_id = "arn:aws:kms:us-east-1:123456789012:key/1"
              }
            }
        """,
    ),
    _in_bucket(
        "aws_s3_bucket_lifecycle_configuration",
        "PutBucketLifecycleConfiguration",
        before="""
            rule {
              id     = "logs"
              status = "Enabled"
              filter {
                prefix = "logs/"
              }
              expiration {
                days = 90
              }
              transition {
                days          = 30
                storage_class = "STANDARD_IA"
              }
            }
        """,
        after="""
            rule {
              id     = "logs"
              status = "Disabled"
              filter {
                tag {
                  key   = "Kind"
                  value = "log"
                }
              }
              expiration {
                date = "2040-01-01T00:00:00Z"
              }
            }
            rule {
              id     = "old versions"
              status = "Enabled"
              filter {}
              abort_incomplete_multipart_upload {
                days_after_initiation = 7
              }
              noncurrent_version_expiration {
                noncurrent_days = 60
              }
              noncurrent_version_transition {
                noncurrent_days = 30
                storage_class   = "GLACIER"
              }
            }
        """,
    ),
    _in_bucket(
        "aws_s3_bucket_lifecycle_configuration",
        "PutBucketLifecycleConfiguration",
        variant="wide",
        before="""
            rule {
              id     = "all"
              status = "Enabled"
              expiration {
                expired_object_delete_marker = true
              }
            }
        """,
        after="""
            rule {
              id     = "all"
              status = "Enabled"
              filter {
                and {
                  prefix = "a/"
                  tags   = { Kind = "log" }
                }
              }
              transition {
                date          = "2040-01-01T00:00:00Z"
                storage_class = "GLACIER"
              }
            }
        """,
    ),
]
