from tests.support.aws_cases import Case

CASES = [
    Case(
        "aws_sqs_queue",
        "CreateQueue",
        before="""
            name          = local.name
            delay_seconds = 5
            tags          = { Team = "a" }
        """,
        after="""
            name                       = local.name
            visibility_timeout_seconds = 0
            kms_master_key_id          = "alias/aws/sqs"
            policy = jsonencode({
              Version   = "2012-10-17"
              Statement = [{ Effect = "Allow", Principal = "*", Action = ["sqs:*"], Resource = "*" }]
            })
        """,
    ),
    Case(
        "aws_sqs_queue",
        "CreateQueue",
        variant="fifo",
        before="""
            name_prefix = "jobs-"
            fifo_queue  = true
        """,
        after="""
            name_prefix                 = "jobs-"
            fifo_queue                  = true
            content_based_deduplication = true
        """,
    ),
]
