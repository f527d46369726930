from providers.aws.ec2.single_rule import SingleRule


class EgressRule(SingleRule):
    direction = "egress"
