"""The commands that buy a task and follow it."""
