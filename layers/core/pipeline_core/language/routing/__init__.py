"""Which fields one call is sent, and how they go on the wire."""
