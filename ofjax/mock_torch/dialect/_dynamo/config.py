"""Libraries set limits here, which are hints without effect."""

cache_size_limit = recompile_limit = 8
