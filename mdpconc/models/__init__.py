"""The `MDP`, its table of outcomes, and the readers that build one from arrays or tables."""
