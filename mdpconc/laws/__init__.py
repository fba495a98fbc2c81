"""The law of a chain's return."""
