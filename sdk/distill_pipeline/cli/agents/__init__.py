"""`pipeline agents`: a deployment's catalog, and the registry file."""
