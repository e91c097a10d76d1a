from harness import OMITTED, UNCHECKED, Case, Refused, bools, floats, ints, like, tensors, typed

CUBE = typed("float32 int64", (3, 4, 5))
ALL = slice(None)
(PAIR,), (GRID,), (NONE,) = (ints(shape, low=-3, high=3) for shape in [(2,), (2, 1), (0,)])
(DISTINCT,), (ONE,) = tensors([2, 0], dtype="int64"), tensors(1, dtype="int64")
(ROWS,), (PLANE,), (LAST,) = bools((3,)), bools((3, 4)), bools((5,))
(PAST_THE_END,) = tensors([0, 3], dtype="int64")

BASIC = [1, -1, ..., None, False, slice(1, 9), slice(2, 1), slice(None, None, 2)]
BASIC += [
    (1, 2, 3),
    (..., -2),
    (None, 0, None, slice(-3, -1)),
    (slice(1, None), ..., slice(1, 5, 3)),
]
DISTINCT_INDICES = [DISTINCT, (ALL, DISTINCT), (DISTINCT, ALL, DISTINCT), (0, ALL, DISTINCT)]
DISTINCT_INDICES += [(ONE, ALL, DISTINCT), (DISTINCT, None, DISTINCT), range(2)]
MASKS = [ROWS, PLANE, (..., LAST), (1, ALL, LAST)]
KEEPS_GRADIENT = "an element that is written over keeps its gradient"
SCATTERED = tensors([[2, 0], [1, 2]], dtype="int64")


def assign(flow, x, key, value):
    x[key] = value
    return x


def add_at(flow, x, key):
    x[key] += 2
    return x


CASES = [
    Case("Tensor.__getitem__", CUBE, BASIC),
    Case(
        lambda flow, x: x[[[0, 1], [1, 2]]],
        CUBE,
        name="list of lists",
        reference=lambda torch, x: x[[0, 1], [1, 2]],
    ),
    Case(
        "scatter",
        floats((3, 4)),
        0,
        SCATTERED,
        floats((2, 2)),
        reduce="add",
        reference=lambda torch, *args, reduce: torch.scatter_add(*args),
    ),
    Case(lambda flow, x: x[True] * 1, CUBE, name="index by True"),
    Case("Tensor.__getitem__", CUBE, [*DISTINCT_INDICES, NONE, (GRID, PAIR), (..., GRID, PAIR)]),
    Case(
        "Tensor.__getitem__",
        CUBE,
        [(True, ALL, DISTINCT), (ALL, DISTINCT, True)],
        reference=lambda torch, x, key: x[tuple(None if item is True else item for item in key)],
    ),
    Case("Tensor.__getitem__", CUBE, MASKS, reads=True),
    Case("Tensor.__getitem__", CUBE, [ONE, (ALL, ONE)]),
    Case(lambda flow, x: (x[[0, 2]], x[[True, False, True]]), CUBE, name="lists"),
    Case(
        assign,
        CUBE,
        BASIC + DISTINCT_INDICES + MASKS,
        [7, -1.5, *like(shape=())],
        name="set one value",
        unlike_oneflow=KEEPS_GRADIENT,
    ),
    Case(
        assign,
        floats((3, 4, 5)),
        [0, (ALL, slice(1, 4, 2)), DISTINCT],
        floats((5,), (1, 1, 1, 5)),
        name="set",
    ),
    Case(
        assign,
        floats((3, 4, 5)),
        (DISTINCT, ALL, DISTINCT),
        floats((2, 4), (4,)),
        name="set apart",
        unlike_oneflow=KEEPS_GRADIENT,
    ),
    Case(assign, floats((3, 4, 5)), [ROWS, PLANE], floats((5,)), name="set by mask", reads=True),
    Case(add_at, CUBE, [1, (..., slice(1, None, 2)), DISTINCT], name="add at"),
    Case("gather", typed("float32 int32", (3, 4)), [0, -1], ints((2, 3), (0, 2), low=0, high=3)),
    *[
        Case(n, floats((3, 4)), [0, 1], SCATTERED, [*floats((2, 2)), 1.5])
        for n in ("scatter", "Tensor.scatter_")
    ],
    *[
        Case(n, floats((3, 4)), [0, 1], ints((3, 3), low=0, high=3), floats((3, 3)))
        for n in ("scatter_add", "Tensor.scatter_add_")
    ],
    Case("index_select", CUBE, [0, -1], ints((4,), (0,), low=0, high=3)),
    Case("index_select", CUBE, 1, ONE, reference=lambda torch, x, dim, i: x.select(dim, i).clone()),
    Case("masked_select", floats((3, 4)), bools((3, 4), (4,)), reads=True),
    Case("nonzero", typed("int64 bool", (3, 4), (4,), ()), as_tuple=[OMITTED, True], reads=True),
    Case("where", bools((3, 4)), reads=True),
    Case(
        "nn.functional.embedding",
        ints((2, 4), (), low=0, high=5),
        floats((5, 3)),
        padding_idx=[OMITTED, 0, -1],
    ),
    Case(
        "nn.functional.embedding",
        tensors([1, 1, 0], dtype="int64"),
        floats((3, 2)),
        scale_grad_by_freq=True,
    ),
    Case(
        "nn.functional.embedding",
        ints((4,), low=0, high=5),
        floats((5, 3), requires_grad=False),
        max_norm=1.5,
        norm_type=[1.0, 2.0],
        unlike_oneflow="it reads a strided table wrongly",
    ),
    Case("nn.functional.one_hot", ints((2, 3), (), low=0, high=4), 4),
    Case("nn.functional.one_hot", ints((5,), low=0, high=4), reads=True),
    # Bad input. In a Graph the indices are not at hand, so the check runs in the program.
    Refused(
        IndexError,
        "Index -?[34] is out of bounds for dimension 0 with size 3",
        "Tensor.__getitem__",
        CUBE,
        [3, -4, PAST_THE_END],
    ),
    Refused(IndexError, "Index 3 is out of bounds", assign, CUBE, [3, PAST_THE_END], 0, name="set"),
    Refused(IndexError, "Too many indices", "Tensor.__getitem__", CUBE, (0, 0, 0, 0)),
    Refused(IndexError, "an index must be", "Tensor.__getitem__", CUBE, [0.5, "a", *floats((2,))]),
    Refused(IndexError, r"mask of shape \(5,\)", "Tensor.__getitem__", CUBE, LAST),
    Refused(IndexError, "broadcast", "Tensor.__getitem__", CUBE, (PAIR, *ints((3,), low=0))),
    Refused(
        RuntimeError,
        "Step must be greater than zero",
        "Tensor.__getitem__",
        CUBE,
        slice(None, None, -1),
    ),
    Refused(RuntimeError, r"shape \(3,\)", assign, CUBE, [0, DISTINCT], floats((3,)), name="set"),
    Refused(IndexError, "index 3 is out of bounds", "gather", floats((3,)), 0, PAST_THE_END),
    Refused(IndexError, "index 3 is out of bounds", "scatter", floats((3,)), 0, PAST_THE_END, 1),
    Refused(
        IndexError, "index -1 is out", "index_select", floats((3,)), 0, tensors([-1], dtype="int64")
    ),
    Refused(RuntimeError, "does not fit", "gather", floats((3, 1)), 0, SCATTERED),
    Refused(
        IndexError,
        "id 3 is out of range for 3",
        "nn.functional.embedding",
        PAST_THE_END,
        floats((3, 2)),
        unlike_oneflow=UNCHECKED,
    ),
    Refused(
        RuntimeError, "must be integers", "nn.functional.embedding", floats((2,)), floats((3, 2))
    ),
    Refused(IndexError, "label 3", "nn.functional.one_hot", PAST_THE_END, 3),
]
