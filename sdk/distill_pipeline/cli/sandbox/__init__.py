"""The commands that run the whole service on this machine."""
