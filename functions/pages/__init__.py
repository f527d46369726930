"""Read-only web pages, reached by signed links. Nothing here imports the engine."""
