resource "aws_ssm_parameter" "invoice_bucket" {
  name           = "/shop/invoice-bucket"
  type           = "String"
  insecure_value = aws_s3_bucket.invoices.bucket
}
