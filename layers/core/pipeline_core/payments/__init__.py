"""The facilitator, the chain, our wallet and our paywall."""
