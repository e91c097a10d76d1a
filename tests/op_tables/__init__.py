"""One table for each family of ops."""

from op_tables import indexing, layers, losses, pointwise, reductions, resampling, shapes

CASES = [
    *pointwise.CASES,
    *reductions.CASES,
    *shapes.CASES,
    *indexing.CASES,
    *layers.CASES,
    *losses.CASES,
    *resampling.CASES,
]
