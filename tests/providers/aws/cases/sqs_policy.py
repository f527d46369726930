from tests.support.aws_cases import Case

BODY = """
    queue_url = aws_sqs_queue.jobs.url
    policy = jsonencode({
      Version   = "2012-10-17"
      Statement = [{ Effect = "Allow", Principal = "*", Action = ["%s"], Resource = aws_sqs_queue.jobs.arn }]
    })
"""

CASES = [
    Case(
        "aws_sqs_queue_policy",
        "SetQueueAttributes",
        needs='resource "aws_sqs_queue" "jobs" {\n  name = local.name\n}\n',
        before=BODY % "sqs:SendMessage",
        after=BODY % "sqs:ReceiveMessage",
        echoed_by=["aws_sqs_queue.jobs"],
    )
]
