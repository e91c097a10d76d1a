from functools import partial
from math import inf, nan

from harness import OMITTED, Case, Refused, bools, floats, ints, like, tensors, typed

first_order = partial(Case, second_order=False)

NUMBERS = "float32 complex128 int64"
CUBE, MATRIX, VECTOR = floats((2, 3, 4)), floats((3, 4)), floats((4,))


def copied(torch, *arguments):
    """PyTorch's result is a view where nothing is summed."""
    return torch.einsum(*arguments).clone()


def sublists(flow, a, b):
    return flow.einsum(a, [..., 30, 1], b, [1, 0], [0, ..., 30]), flow.einsum(b, [30, 1])


def into(flow, a, out):
    return flow.tensordot(a.detach(), a.detach(), ([1], [1]), out=out)


def scaled_integers(torch, a, b, alpha):
    return (a @ b * alpha).long()


CASES = [
    Case("mv", typed(NUMBERS, (2, 3)), like(shape=(3,))),
    Case("linalg.matmul", CUBE, floats((4, 2))),
    first_order("matmul", ints((2, 3)), ints((3, 2)), alpha=2.5, reference=scaled_integers),
    first_order(
        "matmul", MATRIX, VECTOR, transpose_b=True, reference=lambda torch, a, b, **_: a @ b
    ),
    first_order("matmul", typed("int32 int8 uint8 complex128", (2, 2, 3)), like(shape=(3,))),
    first_order("matmul", floats((2, 0), (1, 2, 0)), floats((0, 3), (4, 0, 3))),
    first_order("addmv", floats((), (3,)), MATRIX, VECTOR, alpha=[1, 2], beta=[OMITTED, 0, 0.5]),
    first_order("addmv", tensors([nan, inf, 0]), MATRIX, VECTOR, beta=0),
    first_order(
        "inner", typed(NUMBERS, (3,), (2, 3)), [*like(), *like(shape=(4, 2, 3)), *like(shape=())]
    ),
    first_order(
        "kron",
        typed("float32 float16 complex64 int64", (2, 3)) + floats((), (0, 2)),
        floats((), (2,), (2, 1, 3)),
        contiguous=True,
    ),
    first_order("kron", bools((3,)), like()),
    Case("trace", typed("float32 complex64 int32", (3, 3)) + floats((2, 4), (0, 3))),
    first_order("cross", typed(NUMBERS, (3,), (2, 3, 3)), like(), dim=[OMITTED, -1]),
    first_order("linalg.cross", floats((3, 3), (1, 3)), floats((3, 3))),
    first_order("linalg.cross", floats((3, 2)), floats((3, 1)), dim=[0, -2]),
    first_order(
        "cross",
        floats((2, 3)),
        floats((3,)),
        reference=lambda torch, a, b: torch.linalg.cross(a, b[None]),
    ),
    Case("linalg.diagonal", CUBE, offset=[OMITTED, 1, -1]),
    # Contractions.
    first_order("tensordot", CUBE, floats((3, 4, 2)), [OMITTED, 0, ([0, -1], [2, 1]), ([], [])]),
    first_order("tensordot", typed(NUMBERS + " int32", (2, 3)), like(shape=(3, 2)), 1),
    first_order("tensordot", floats((2, 3), (2, 0)), floats((1, 2)), 1),
    first_order("tensordot", floats(()), like(), 0),
    first_order("tensordot", MATRIX, like(), tensors([2], [[1], [1]], dtype="int64"), reads=True),
    Case(into, MATRIX, floats((3, 3), requires_grad=False), name="tensordot out"),
    first_order(
        "linalg.multi_dot",
        [
            (*floats(first), *MATRIX, *floats(last))
            for first in [(3,), (2, 3)]
            for last in [(4,), (4, 2)]
        ],
    ),
    first_order(
        "einsum",
        [" b i j -> j b ", "...j->j", "b...", "aBc", "a...c->c...", "ijk->"],
        CUBE,
        reference=copied,
    ),
    first_order(
        "einsum",
        ["iij", "iij->ji", "iii->i", "i...i", "...ii->...i"],
        floats((3, 3, 3)),
        reference=copied,
        unlike_oneflow="its gradient for a diagonal of later dimensions is wrong",
    ),
    Case("einsum", "ii", tensors([[1, nan], [inf, 2]])),
    first_order(
        "einsum", ["ij,ij->i", "ij,ij", "ij,ij->ji", "ij,kl"], MATRIX, floats((3, 1), (1, 4))
    ),
    first_order("einsum", ["...j,...j->...", "...j,...j->j"], floats((2, 1, 4)), MATRIX + VECTOR),
    Case("einsum", "ij,jk,k", floats((2, 3), (0, 3)), MATRIX, VECTOR),
    Case("einsum", "ij,jk", floats((2, 0), (2, 1)), floats((0, 3))),
    first_order("einsum", [",i", "...,i->"], floats(()), VECTOR),
    Case("einsum", "ij,j", (*MATRIX, *VECTOR)),
    Case("einsum", "ij,kj", typed("float16 bfloat16 complex64 int32 uint8", (2, 3)), like(1)),
    Case("einsum", "ij,j->ij", MATRIX, typed("float64 int64", (4,))),
    *[Case("einsum", e, typed("int32 bool", (3, 3))) for e in ("ij->i", "ii")],
    Case(sublists, CUBE, floats((4, 2)), name="einsum with sublists"),
    # Bad input.
    Refused(RuntimeError, "booleans", "matmul", bools((2, 2)), like()),
    Refused(RuntimeError, r"\(3, 4\) and \(3, 4\)", "mv", MATRIX, MATRIX),
    Refused(RuntimeError, r"\(3, 4\) and \(1,\)", "inner", MATRIX, floats((1,))),
    Refused(RuntimeError, r"\(2, 3, 4\)", "trace", CUBE),
    Refused(RuntimeError, "size 3", "cross", floats((2, 4), ()), like()),
    Refused(RuntimeError, "dim=-1", "linalg.cross", MATRIX, like()),
    Refused(RuntimeError, "float32 and.*float64", "cross", floats((3,)), like(dtype="float64")),
    Refused(RuntimeError, "dims=", "tensordot", MATRIX, like(), [-1, 3, ([0], [0, 1]), ([0],)]),
    Refused(RuntimeError, "sizes 4 and 3", "tensordot", MATRIX, like(), 1),
    Refused(RuntimeError, "twice", "tensordot", MATRIX, like(), ([0, 0], [0, 1])),
    Refused(RuntimeError, "no chain", "linalg.multi_dot", [(*MATRIX,), (*MATRIX, *floats((1, 2)))]),
    Refused(RuntimeError, "a letter for each", "einsum", ["i", "ijk", "ij,j", "i...jk"], MATRIX),
    Refused(RuntimeError, "must be letters", "einsum", ["i1", "i..", "......", "ij->i->"], MATRIX),
    Refused(RuntimeError, "the output", "einsum", ["ij->ii", "ij->k"], MATRIX),
    Refused(RuntimeError, "'i' has the sizes", "einsum", "ii", floats((1, 3), (3, 1))),
    Refused(ValueError, "0 to 51", "einsum", VECTOR, (52,)),
    Refused(TypeError, "at least one", "einsum", ""),
]
