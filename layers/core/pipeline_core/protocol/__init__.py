"""The wire shapes, each written once for the API, OpenAPI and the client. Pure."""
