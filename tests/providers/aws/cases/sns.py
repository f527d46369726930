from tests.support.aws_cases import Case

TO_QUEUE = """
    topic_arn = aws_sns_topic.t.arn
    protocol  = "sqs"
    endpoint  = "arn:aws:sqs:us-east-1:123456789012:${local.name}"
"""

CASES = [
    Case(
        "aws_sns_topic",
        "CreateTopic",
        before='name = local.name\ndisplay_name = "first"\ntags = { Team = "a" }',
        after="""
            name              = local.name
            kms_master_key_id = "alias/aws/sns"
            policy = jsonencode({
              Version   = "2012-10-17"
              Statement = [{ Effect = "Allow", Principal = "*", Action = ["sns:Publish"], Resource = "*" }]
            })
        """,
    ),
    Case(
        "aws_sns_topic",
        "CreateTopic",
        variant="fifo",
        before='name_prefix = "jobs-"\nfifo_topic = true',
        after='name_prefix = "jobs-"\nfifo_topic = true\ncontent_based_deduplication = true',
    ),
    Case(
        "aws_sns_topic_subscription",
        "Subscribe",
        needs='resource "aws_sns_topic" "t" {\n  name = local.name\n}',
        before=TO_QUEUE + 'filter_policy = jsonencode({ size = [{ numeric = [">", 1] }] })',
        after=TO_QUEUE
        + """
            raw_message_delivery = true
            filter_policy_scope  = "MessageBody"
            filter_policy        = jsonencode({ order = { kind = ["new"] } })
        """,
    ),
]
