"""What the runner keeps in AWS."""
