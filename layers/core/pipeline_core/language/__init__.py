"""From a request to a plan, and from a plan to what each call is sent. Pure."""
