from math import inf, nan

import numpy as np

from harness import OMITTED, Case, DType, Refused, floats, ints, like, tensors, typed

DISTINCT = typed("float32 float64", (2, 3, 4))
INTEGER = typed("int64 int32 uint8", (2, 3, 4), low=-3, high=4)
EDGES = floats((), (1,))
HOLES = tensors([[1, nan, 3, 0], [inf, 2, -1, 5]])
TIES = tensors([[1, 3, 3, 1, 0], [2, 2, 0, 7, 2]])
KEEP = [OMITTED, True]
LABELS = typed("int64 int32", (9,), low=0, high=5)
BOUNDS = tensors([-1, 0, 0, 1, 1.5], [0.5], []) + tensors([-1, 0, 0, 1], dtype="int64")
INTERPOLATIONS = [OMITTED, "lower", "higher", "midpoint", "nearest"]


def unique_as_int32(torch, x, **options):
    result = torch.unique(x, **options)
    return (
        (result[0], *[extra.int() for extra in result[1:]]) if isinstance(result, tuple) else result
    )


def searchsorted_by_numpy(torch, bounds, values, right=False):
    """A NaN bound ranks last. A NaN that is sought goes to the very end, as in OneFlow."""
    found = np.searchsorted(bounds.tolist(), values.tolist(), "right" if right else "left")
    return torch.tensor(found).masked_fill(values.isnan(), len(bounds))


CASES = [
    *[
        Case(
            n,
            DISTINCT + HOLES,
            dim=[OMITTED, -1, (0, 1)],
            keepdim=KEEP,
            unlike_oneflow="a NaN gets a gradient",
        )
        for n in ("nansum", "nanmean")
    ],
    Case("nansum", INTEGER + EDGES + floats((0,)), dtype=[OMITTED, DType("float64")]),
    Case("count_nonzero", INTEGER + HOLES, [OMITTED, 1, (0, -1)]),
    *[
        Case(n, DISTINCT, [1, (0, 2)], unbiased=[True, False], keepdim=KEEP)
        for n in ("var_mean", "std_mean")
    ],
    Case("cumprod", DISTINCT + INTEGER + EDGES + floats((0, 2)) + tensors([2, 0, 3, 0]), [0, -1]),
    Case("Tensor.cumsum_", DISTINCT, 1),
    Case("logcumsumexp", DISTINCT + EDGES + tensors([500, 500, -500]), [0, -1], tolerance=3),
    *[
        Case(name, DISTINCT + INTEGER + EDGES + TIES + HOLES, [0, -1])
        for name in ("cummax", "cummin")
    ],
    Case("diff", DISTINCT + INTEGER[:1], n=[OMITTED, 0, 2, 9], dim=[OMITTED, 1]),
    Case("diff", floats((3,)), prepend=floats((2,)), append=[OMITTED, *floats((1,))]),
    Case("median", DISTINCT + INTEGER + EDGES + floats((0,))),
    Case(
        "median",
        DISTINCT + EDGES + HOLES,
        [0, -1],
        keepdim=KEEP,
        unlike_oneflow="it sorts a NaN last and passes over it",
    ),
    Case("kthvalue", DISTINCT + HOLES, [1, 2], dim=[OMITTED, 0], keepdim=KEEP),
    Case(
        "mode",
        DISTINCT + EDGES + TIES + tensors([2, 1, 2, 1], dtype="int64"),
        dim=[OMITTED, 0],
        keepdim=KEEP,
    ),
    Case(
        "quantile",
        DISTINCT,
        [0, 0.3, 1, *like(shape=(2,), low=0, high=1), *like(shape=(), low=0, high=1)],
        dim=[OMITTED, 0, -1],
        keepdim=KEEP,
        interpolation=INTERPOLATIONS,
    ),
    Case(
        "quantile",
        typed("float32", (2, 3), values=[[1, nan, 3], [4, 2, 9]], requires_grad=False),
        0.4,
        1,
        unlike_oneflow="float32 gives float64",
    ),
    Case(
        "quantile",
        typed("float32", (2, 3), values=[[1, nan, 3], [nan] * 3], requires_grad=False),
        0.4,
        1,
        ignore_nan=True,
        reference=lambda torch, *args, ignore_nan: torch.nanquantile(*args),
    ),
    # Searching and counting.
    Case(
        "searchsorted",
        BOUNDS,
        [*floats((2, 3)), *ints((4,)), *tensors([0, 1, nan, inf]), 0],
        out_int32=KEEP,
        right=KEEP,
    ),
    Case(
        "searchsorted",
        tensors([0, 1, nan], [0, nan, nan]),
        tensors([-1, 0.5, 1, 1.5, inf, nan]),
        right=KEEP,
        reference=searchsorted_by_numpy,
        unlike_oneflow="its search skips the numbers before a NaN",
    ),
    Case("searchsorted", tensors([[0, 1, 2], [-2, -1, 0]]), floats((2, 5)), right=KEEP),
    Case("bucketize", floats((2, 3), ()), BOUNDS[:2], right=KEEP),
    Case("isin", ints((2, 3)), [1, *ints((20,), low=0, high=9)], invert=KEEP),
    Case("nanquantile", tensors([1, nan, 3]), 0.5),
    Case("isin", 1, ints((3,)), invert=KEEP),
    Case("searchsorted", tensors([0, 1, 1]), tensors([1, 2]), side=["left", "right"]),
    Case("unravel_index", ints((2, 3), (), low=0, high=24), [(24,), (2, 3, 4)]),
    Case("isin", INTEGER[:1] + HOLES, ints((3,), (0,)) + tensors([nan, 1]), invert=KEEP),
    Case(
        "argwhere",
        INTEGER + EDGES + HOLES,
        reads=True,
        reference=lambda torch, x: torch.argwhere(x).int(),
    ),
    Case("bincount", LABELS + ints((0,)), minlength=[OMITTED, 7], reads=True),
    Case("bincount", LABELS, typed("float32 float64", (9,), requires_grad=False), reads=True),
    Case("histc", typed("float32 float64", (30,), (1,), (0,), requires_grad=False), 5, [0, -1], 0),
    Case(
        "unique",
        INTEGER + typed("float32", (2, 3), (), requires_grad=False),
        return_inverse=KEEP,
        return_counts=KEEP,
        reads=True,
        reference=unique_as_int32,
    ),
    Case(
        "unique",
        ints((6, 2), low=0, high=2),
        dim=[0, -1],
        return_inverse=True,
        return_counts=True,
        reads=True,
        reference=unique_as_int32,
    ),
    Case(
        "unique",
        tensors([3, 1, 3, 2], dtype="int64"),
        sorted=False,
        return_inverse=True,
        dtype=DType("int64"),
        reads=True,
        reference=lambda torch, x, **_: (torch.tensor([3, 1, 2]), torch.tensor([0, 1, 0, 2])),
    ),
    Case(
        "unique_consecutive",
        ints((6, 2), low=0, high=2),
        return_inverse=KEEP,
        return_counts=KEEP,
        dim=[OMITTED, 0],
        reads=True,
    ),
    # Bad input.
    Refused(IndexError, r"\(0, 2\)", "mode", floats((0, 2)), 0),
    Refused(RuntimeError, "k=0", "kthvalue", floats((3,)), 0),
    Refused(RuntimeError, r"\[0, 1\]", "quantile", floats((3,)), [1.5, *tensors([0.5, -0.1])]),
    Refused(RuntimeError, "'cubic'", "quantile", floats((3,)), 0.5, interpolation="cubic"),
    Refused(RuntimeError, "int64", "quantile", ints((3,)), 0.5),
    Refused(RuntimeError, r"\(3, 2\).*\(2, 2\)", "searchsorted", floats((2, 2)), floats((3, 2))),
    Refused(RuntimeError, "-1", "bincount", tensors([1, -1], dtype="int64"), reads=True),
    Refused(RuntimeError, "float32", "bincount", floats((3,))),
    Refused(RuntimeError, "from 2 to 1", "histc", floats((3,)), 4, 2, 1),
    Refused(RuntimeError, "not finite", "histc", HOLES),
]
