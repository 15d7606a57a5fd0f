"""The commands that work on a deployed stack, with AWS credentials."""
