"""The native DNSimple provider."""
