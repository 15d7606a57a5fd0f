"""Calling the agents, and paying them."""
