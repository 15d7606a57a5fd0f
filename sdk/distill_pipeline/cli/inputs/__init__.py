"""From what a person typed, and the files that they named, to a request."""
