"""What a policy makes of a model: its `chain`, its values (`evaluation`) and its `moments`.

Stages and terminal rewards enter in `chain`, and `ends` says when a run stops paying. `poisson`
solves the evaluation equation, by `elimination` or as one of the `wide_systems`. `difference`
pairs two chains into one.
"""
