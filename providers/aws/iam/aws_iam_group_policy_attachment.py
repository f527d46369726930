from providers.aws.iam.base import Attachment, attachment_fields


class GroupPolicyAttachment(Attachment):
    holder = "group"
    imported_by = "`GROUP/POLICY_ARN`"
    identified_by = ("account_id", "policy_arn", "group")
    fields = attachment_fields("group")
