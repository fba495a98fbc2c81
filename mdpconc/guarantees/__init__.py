"""Bands that hold the return with a stated probability: `interval` and `envelope`."""
