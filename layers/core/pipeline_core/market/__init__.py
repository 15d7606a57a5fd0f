"""The agents on offer, and buying from one of them."""
