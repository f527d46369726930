"""The native CloudStack provider."""
