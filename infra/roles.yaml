AWSTemplateFormatVersion: "2010-09-09"
Description: A plan role and an apply role for one repository's mergeform stacks in this account. See docs/access.md.

Parameters:
  Name:
    Type: String
    Description: The roles are called mergeform-plan-NAME and mergeform-apply-NAME.
    AllowedPattern: ^[\w.-]{1,48}$
  Repository:
    Type: String
    Description: The only repository whose stacks get these roles, as OWNER/NAME.
    AllowedPattern: ^[\w.-]+(/[\w.-]+)+$
  PlannerFunctionRoleArn:
    Type: String
    Description: The runner's output of this name.
    AllowedPattern: ^arn:[\w-]+:iam::\d{12}:role/\S+$
  ApplyFunctionRoleArn:
    Type: String
    Description: The runner's output of this name.
    AllowedPattern: ^arn:[\w-]+:iam::\d{12}:role/\S+$
  PlanPolicyArns:
    Type: CommaDelimitedList
    Description: Read-only IAM policies for plans. Whoever can open a pull request can read what these allow.
  ApplyPolicyArns:
    Type: CommaDelimitedList
    Description: IAM policies for applying reviewed changes.

Resources:
  # The apply function plans too, before it compares the plan with the reviews.
  PlanRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: !Sub mergeform-plan-${Name}
      ManagedPolicyArns: !Ref PlanPolicyArns
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal:
              AWS: [!Ref PlannerFunctionRoleArn, !Ref ApplyFunctionRoleArn]
            Action: sts:AssumeRole
            Condition:
              StringEqualsIgnoreCase: {sts:ExternalId: !Ref Repository}

  ApplyRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: !Sub mergeform-apply-${Name}
      ManagedPolicyArns: !Ref ApplyPolicyArns
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {AWS: !Ref ApplyFunctionRoleArn}
            Action: sts:AssumeRole
            Condition:
              StringEqualsIgnoreCase: {sts:ExternalId: !Ref Repository}

Outputs:
  PlanRoleArn:
    Description: A stack's plan_role.
    Value: !GetAtt PlanRole.Arn
  ApplyRoleArn:
    Description: A stack's apply_role.
    Value: !GetAtt ApplyRole.Arn
