"""Turning a Bazaar listing into registry entries. Everything in a listing is a stranger's."""
