"""Plumbing: HTTP, the egress guard, AWS, the clock, retries, settings and logs."""
