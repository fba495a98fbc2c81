"""Bands that hold the return with a stated probability.

`interval` holds at one time, and takes the narrowest of the ends from `quantiles` (the law, or
Chernoff's bound) and from `martingale`. `envelope` holds at all times, by `perron` or by the
martingale.
"""
