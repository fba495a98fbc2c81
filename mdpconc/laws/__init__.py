"""The law of a chain's return: `distribution` and `crossing_probability`. It needs no values.

`engine.laws` is the way in. It groups times into `epochs`, and drops what a run almost never meets
(`trim`). Rewards `on_lattice` get an exact law, from the `recursion` or by `inversion`, whichever
is cheaper. Others get a `smoothed` one by inversion, on a grid that `refinement` chooses. Inversion
takes its window from `chernoff`, and the `characteristic` function from `stepping` or `squaring`.
Every result is a `Law`, which carries its own errors.
"""
