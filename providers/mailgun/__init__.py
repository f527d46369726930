"""The native Mailgun provider."""
