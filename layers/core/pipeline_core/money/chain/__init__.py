"""Reading the chain, which has the last word on whether money moved."""
