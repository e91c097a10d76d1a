from harness import OMITTED, Case, Refused, bools, floats, ints, like, tensors, typed

TABLE = typed("float32 float64 int64", (3, 4), low=1, high=4)
REPEATED = tensors([[0, 0, 2], [0, 1, 2]], dtype="int64")
ROWS = tensors([2, 0], dtype="int64") + tensors([1, 2], dtype="int32")
POINTS = tensors([[2, 1], [0, 3]], [[[1], [0]]], dtype="int64")
REDUCTIONS = ["sum", "prod", "mean", "amax", "amin"]


def at(indices):
    return tuple(indices.long().unbind(-1))


def sliced(x, slices):
    return x[tuple(slice(*item) for item in slices)]


def updated(torch, x, update, slices):
    sliced(x, slices)[...] = update
    return x


def index_put(name):
    return lambda flow, x, rows, values, **options: getattr(x, name)((rows,), values, **options)


CASES = [
    *[
        Case(
            f"Tensor.scatter_reduce{suffix}",
            TABLE,
            [0, -1],
            REPEATED,
            like(shape=(2, 3)),
            REDUCTIONS,
            include_self=[True, False],
            second_order=not suffix,
        )
        for suffix in ("", "_")
    ],
    Case(
        "scatter_reduce",
        floats((3, 4)),
        0,
        REPEATED,
        like(shape=(2, 3)),
        REDUCTIONS,
        include_self=[True, False],
    ),
    Case(
        "scatter",
        typed("float32 int64", (3, 4), requires_grad=False),
        0,
        REPEATED,
        [2, *like()],
        reduce="multiply",
        unlike_oneflow="it multiplies twice",
    ),
    *[
        Case(name, TABLE, 0, tensors([2, 0, 2], dtype="int64"), like(), alpha=[OMITTED, 2])
        for name in ("index_add", "Tensor.index_add_")
    ],
    Case("index_add", TABLE, -1, ROWS, like(shape=(3, 2))),
    *[
        Case(name, TABLE, 1, ROWS[0], like(shape=(3, 2)))
        for name in ("index_copy", "Tensor.index_copy_")
    ],
    *[
        Case(name, TABLE, [0, -1], ROWS[0], [7, *like(shape=())])
        for name in ("index_fill", "Tensor.index_fill_")
    ],
    *[
        Case(
            index_put(name),
            TABLE,
            ROWS,
            like(shape=(4,)),
            accumulate=[OMITTED, True],
            name=f"Tensor.{name}",
        )
        for name in ("index_put", "index_put_")
    ],
    Case(
        index_put("index_put_"),
        floats((3,)),
        ints((6,), low=-3, high=3),
        floats((6,)),
        accumulate=True,
        name="Tensor.index_put_ with repeats",
    ),
    *[
        Case(name, TABLE, bools((3, 4), (4,)), like(shape=(2, 7)))
        for name in ("masked_scatter", "Tensor.masked_scatter_")
    ],
    Case("take", TABLE, ints((2, 2), (), (0,), low=-12, high=12)),
    Case("take_along_dim", TABLE, ints((3, 1), (1, 1), low=0, high=3), [1, -1]),
    Case("take_along_dim", TABLE, ints((3, 1), low=0, high=12), contiguous=True),
    Case("gather_nd", TABLE, POINTS, reference=lambda torch, x, points: x[at(points)]),
    Case(
        "batch_gather",
        typed("float32 int64", (2, 3, 2)),
        REPEATED,
        reference=lambda torch, x, index: x[torch.arange(2)[:, None], index],
    ),
    Case("batch_gather", TABLE, ROWS, reference=lambda torch, x, index: x[index.long()]),
    Case(
        "scatter_nd",
        tensors([[1], [1], [3]], dtype="int64"),
        typed("float32 int32", (3, 2)),
        (5, 2),
        reference=lambda torch, points, x, shape: x.new_zeros(shape).index_put(at(points), x, True),
    ),
    Case(
        "tensor_scatter_nd_update",
        TABLE,
        POINTS[0],
        like(shape=(2,)),
        reference=lambda torch, x, points, new: x.index_put(at(points), new),
    ),
    Case(
        "slice",
        TABLE,
        [((None, None, None), (1, 4, 2)), ((-2, None, 1),)],
        reference=lambda torch, *args: sliced(*args),
    ),
    Case(
        "slice_update",
        TABLE,
        like(shape=(3, 2)),
        ((None, None, None), (1, 4, 2)),
        reference=updated,
    ),
    # Bad input.
    Refused(
        IndexError,
        "index 3 .* size 3",
        "index_add",
        floats((3,)),
        0,
        tensors([3], dtype="int64"),
        floats((1,)),
    ),
    Refused(RuntimeError, r"\(2, 4\).*\(2, 3\)", "index_add", TABLE[0], 0, ROWS, floats((2, 3))),
    Refused(RuntimeError, "int64.*float32", "index_copy", TABLE[0], 0, ROWS, ints((2, 4))),
    Refused(
        IndexError,
        "index 4 .* dimension 1",
        "gather_nd",
        TABLE[0],
        tensors([[0, 4]], dtype="int64"),
    ),
    Refused(RuntimeError, r"\(1, 3\)", "gather_nd", TABLE[0], ints((1, 3), low=0)),
    Refused(RuntimeError, r"\(2,\), not \(3,\)", "scatter_nd", POINTS[0], floats((3,)), (3, 4)),
    Refused(IndexError, "12", "take", TABLE[0], tensors([12], dtype="int64")),
    Refused(
        RuntimeError,
        "more than 1",
        "masked_scatter",
        floats((2,)),
        tensors([1, 1], dtype="bool"),
        floats((1,)),
    ),
    Refused(ValueError, "'median'", "scatter_reduce", TABLE[0], 0, REPEATED, like(), "median"),
    Refused(ValueError, "sparse", "gather", TABLE[0], 0, REPEATED, True),
    Refused(ValueError, "start, stop, step", "slice", TABLE[0], ((0, 1),)),
]
