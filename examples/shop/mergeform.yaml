# Optional: without this file, every root module in the repository is a stack.
stacks:
  - path: production
