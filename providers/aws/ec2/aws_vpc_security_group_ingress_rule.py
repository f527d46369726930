from providers.aws.ec2.single_rule import SingleRule


class IngressRule(SingleRule):
    direction = "ingress"
