"""Optimal policies (`solve`), and what a model allows under any policy (`classify`, `diameter`).

A horizon needs only the backups of `bellman`. Otherwise `stationary` tries `sweeps` of those, and
then `policy_iteration`. For `average` reward the graph first settles where a run can stay
(`end_components`) and where it should end (`destinations`).
"""
