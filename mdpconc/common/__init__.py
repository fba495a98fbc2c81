"""Argument checks, errors, the display of results, and helpers for numba and threads."""
