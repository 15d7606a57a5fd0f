"""The agents that were published to a running stack, and the search over them all."""
