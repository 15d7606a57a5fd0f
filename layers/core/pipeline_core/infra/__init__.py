"""Plumbing: HTTP, the egress guard, AWS clients, the clock, retries, settings and logs."""
