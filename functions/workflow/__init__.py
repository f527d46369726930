"""The runner's decisions, free of boto3 and HTTP."""
