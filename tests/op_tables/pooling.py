from math import inf, nan

import numpy as np

from harness import (
    OMITTED,
    UNCHECKED,
    Case,
    floats,
    functional,
    ints,
    layer,
    refused,
    tensors,
    typed,
)

FLAG = [OMITTED, True]
INPUTS = {1: floats((2, 2, 9)), 2: floats((2, 3, 7, 6)), 3: floats((1, 2, 4, 5, 4))}
IMAGES = INPUTS[2]
TIES = tensors([[[[0, 1, 1], [1, 1, 0], [0, 0, 0]]]])
NON_FINITE = tensors([[[[-inf, -inf, nan], [-inf, -inf, 0]]]])


def channels_last(name):
    def reference(torch, x, *args, data_format, **options):
        results = getattr(torch.nn.functional, name)(x.movedim(-1, 1), *args, **options)
        if not options.get("return_indices"):
            return results.movedim(1, -1)
        values, positions = (result.movedim(1, -1) for result in results)
        return values, positions * x.shape[-1] + torch.arange(x.shape[-1])

    return reference


def round_trip(flow, x, kernel_size, stride, padding, restores_size):
    """Where windows overlap, several of them may share a maximum."""
    rank, window = x.ndim - 2, (kernel_size, stride, padding)
    pooled = getattr(flow.nn, f"MaxPool{rank}d")(*window, return_indices=True)(x)
    unpool = getattr(flow.nn, f"MaxUnpool{rank}d")(*window)
    return unpool(*pooled, output_size=x.shape if restores_size else None)


def in_rank(rank, x):
    unbatched = floats(x[0].shape[1:])
    window = {"kernel_size": [2, 3], "stride": [OMITTED, 1], "ceil_mode": FLAG}
    positions = tensors(np.reshape([3, 0], (1,) * (rank + 1) + (2,)).tolist(), dtype="int64")
    return [
        Case(
            f"adaptive_avg_pool{rank}d",
            x,
            [1, 3],
            reference=f"nn.functional.adaptive_avg_pool{rank}d",
        ),
        functional(f"adaptive_max_pool{rank}d", x + unbatched, [1, 2, 4, 11], return_indices=FLAG),
        functional(f"lp_pool{rank}d", x + unbatched, [2, 4, 1, inf, -inf], **window),
        functional(f"max_unpool{rank}d", floats(positions[0].shape), positions, [2, 3]),
        layer(f"MaxPool{rank}d", x, **window, padding=[0, 1], return_indices=FLAG),
        layer(f"AvgPool{rank}d", x, **window, padding=[0, 1], count_include_pad=[True, False]),
        layer(f"LPPool{rank}d", x, norm_type=2, **window),
        layer(f"AdaptiveAvgPool{rank}d", x, output_size=3),
        layer(f"AdaptiveMaxPool{rank}d", x, output_size=3, return_indices=FLAG),
        Case(round_trip, x, 3, [2, 3], [0, 1], True, name=f"nn.MaxUnpool{rank}d to the old size"),
        Case(round_trip, x, 2, 1, 0, False, name=f"nn.MaxUnpool{rank}d to the default size"),
    ]


WRONG_GRADIENT = "OneFlow's gradient is wrong in this layout"
LAST = {"data_format": "channels_last"}
ONE, AT_ONE = floats((1, 1, 1)), tensors([[[1]]], dtype="int64")
CASES = [
    *[row for rank, x in INPUTS.items() for row in in_rank(rank, x)],
    functional("adaptive_max_pool2d", TIES, [1, 2], return_indices=True),
    functional(
        "adaptive_max_pool2d",
        NON_FINITE,
        [1, 2],
        return_indices=True,
        unlike_oneflow="OneFlow skips NaN",
    ),
    functional(
        "adaptive_max_pool2d",
        typed("float64 float16", (1, 2, 3, 4)) + floats((0, 2, 3, 4)),
        [(None, 3), (2, 1)],
    ),
    functional(
        "lp_pool1d",
        tensors([[0, 0, 3, 4]]) + typed("float64 float16", (2, 4), low=0.5),
        [2, 1.5],
        2,
    ),
    functional(
        "max_unpool1d",
        typed("float64 float16", (1, 2)),
        tensors([[4, 1]], dtype="int64"),
        2,
        output_size=(5,),
    ),
    functional("max_unpool2d", floats((0, 2, 1, 1)), ints((0, 2, 1, 1)), 2),
    *[
        functional(
            name,
            IMAGES,
            2,
            return_indices=FLAG,
            **LAST,
            reference=channels_last(name),
            unlike_oneflow=WRONG_GRADIENT,
        )
        for name in ("max_pool2d", "adaptive_max_pool2d")
    ],
    *[
        functional(
            name,
            IMAGES,
            2,
            **LAST,
            reference=channels_last(name),
            unlike_oneflow="OneFlow's CPU kernel misreads this layout",
        )
        for name in ("avg_pool2d", "adaptive_avg_pool2d")
    ],
    layer("MaxPool2d", IMAGES, kernel_size=(3, 2), dilation=2),
    layer("AvgPool2d", IMAGES, kernel_size=2, divisor_override=3),
    # Bad input.
    refused(RuntimeError, "nothing to pool", "adaptive_max_pool1d", floats((1, 2, 0)), 1),
    refused(ValueError, "norm_type", "lp_pool2d", IMAGES, 0, 2),
    refused(IndexError, r"index 1 .*\(1,\)", "max_unpool1d", ONE, AT_ONE, 1),
    refused(RuntimeError, "must be integers", "max_unpool1d", ONE, ONE, 2),
    refused(RuntimeError, "do not match", "max_unpool1d", floats((1, 1, 2)), AT_ONE, 2),
    refused(
        RuntimeError,
        r"size \(1, 4\)",
        "max_unpool1d",
        ONE,
        AT_ONE,
        2,
        output_size=(1, 4),
        unlike_oneflow=UNCHECKED,
    ),
]
