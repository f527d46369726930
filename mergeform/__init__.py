"""A Terraform-compatible engine, and the serverless GitOps runner around it."""
