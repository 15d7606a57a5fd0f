"""What the built-in agents need besides their entries."""
