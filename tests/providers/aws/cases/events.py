from tests.support.aws_cases import Case

RULE = """
resource "aws_cloudwatch_event_rule" "r" {
  name                = local.name
  schedule_expression = "rate(1 day)"
}
"""
TO_QUEUE = """
    rule = aws_cloudwatch_event_rule.r.name
    arn  = "arn:aws:sqs:us-east-1:123456789012:jobs"
"""
TO_CLUSTER = """
    rule      = aws_cloudwatch_event_rule.r.name
    target_id = "task"
    arn       = "arn:aws:ecs:us-east-1:123456789012:cluster/main"
    role_arn  = "arn:aws:iam::123456789012:role/events"
    ecs_target {
      task_definition_arn = "arn:aws:ecs:us-east-1:123456789012:task-definition/job:1"
      %s
    }
"""

CASES = [
    Case(
        "aws_cloudwatch_event_rule",
        "PutRule",
        before="""
            name                = local.name
            schedule_expression = "rate(5 minutes)"
            tags                = { Team = "a" }
        """,
        after="""
            name          = local.name
            description   = "second"
            state         = "DISABLED"
            event_pattern = jsonencode({ detail = { size = [{ numeric = [">", 1] }] } })
        """,
    ),
    Case(
        "aws_cloudwatch_event_target",
        "PutTargets",
        needs=RULE,
        before=TO_QUEUE + "input = jsonencode({ a = 1 })",
        after=TO_QUEUE
        + """
            input_transformer {
              input_paths    = { at = "$.time" }
              input_template = "<at>"
            }
            retry_policy {
              maximum_event_age_in_seconds = 60
              maximum_retry_attempts       = 0
            }
            dead_letter_config {
              arn = "arn:aws:sqs:us-east-1:123456789012:failed"
            }
        """,
        import_id="{rule}/{target_id}",
    ),
    Case(
        "aws_cloudwatch_event_target",
        "PutTargets",
        variant="ecs",
        needs=RULE,
        before=TO_CLUSTER % 'launch_type = "EC2"',
        after=TO_CLUSTER
        % """
            tags = { Team = "a" }
            capacity_provider_strategy {
              capacity_provider = "FARGATE"
              weight            = 1
            }
            network_configuration {
              subnets          = ["subnet-1", "subnet-2"]
              assign_public_ip = true
            }
        """,
        import_id="{event_bus_name}/{rule}/{target_id}",
    ),
]
