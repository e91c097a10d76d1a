"""A Graph's inference as a StableHLO program, which runs without the model's code."""
