"""Handing work on: executions, events and dead letters. They carry ids only."""
