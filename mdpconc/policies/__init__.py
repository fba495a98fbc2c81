"""What a policy makes of a model: its chain, its values (`Evaluation`) and its moments."""
