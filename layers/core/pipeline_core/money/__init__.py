"""Holds, the journal and debts, and the paywall, facilitator and wallet that move USDC."""
