"""Stateful fakes of four vendors' APIs, for their real provider binaries to work on."""
