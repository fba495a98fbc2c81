"""Optimal policies (`solve`), and what a model allows under any policy."""
