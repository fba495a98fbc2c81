"""The `MDP`, and the readers that build one from arrays, tables, stages or an environment.

Every reader turns its input into one line for each outcome, and `assembly` checks the lines and
packs them into `Outcomes`. Other folders use `MDP`, `Outcomes` and `Labels`.
"""
