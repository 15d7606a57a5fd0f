"""What `pipeline mcp` runs. It needs the mcp extra."""
