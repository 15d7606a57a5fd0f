"""What the service says of itself: OpenAPI, listings, the catalog and the console."""
