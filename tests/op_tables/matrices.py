"""Solvers and decompositions. Each call compiles, so few rows ask for a second derivative."""

from functools import partial
from math import inf, nan

from harness import OMITTED, Case, Refused, floats, ints, like, tensors, typed

first_order = partial(Case, second_order=False)
doubles, complexes = partial(typed, "float64"), partial(typed, "complex128")

BATCH = complexes((2, 3, 3))
EMPTY = floats((0, 0))
IDENTITY = tensors([[1, 0], [0, 1]])
POSITIVE_DEFINITE = tensors([[4, 1, 2], [-1, 5, 0], [1, 2, 6]])  # By either triangle.
RANK_ONE = tensors([[1, 2], [2, 4]])
SPREAD = tensors([[8, 0], [0, 1], [0, 0]])


def adjoint(matrices):
    return matrices.transpose(-2, -1).conj()


def cholesky_of_gram(flow, a, **options):
    return flow.linalg.cholesky(a @ adjoint(a), **options)


def eigh_without_signs(flow, a, **options):
    values, vectors = flow.linalg.eigh(a, **options)
    return values, vectors[..., :1] @ adjoint(vectors[..., :1])


def svd_without_signs(flow, a, **options):
    u, s, vh = flow.linalg.svd(a, **options)
    return s, u[..., :1] @ vh[..., :1, :], (adjoint(u) @ u).detach(), (vh @ adjoint(vh)).detach()


def qr_without_signs(flow, a, **options):
    q, r = flow.linalg.qr(a, **options)
    return r.abs(), q.abs()[..., : a.shape[-1]].detach(), q @ r if q.numel() else q.detach()


def values_alone(name):
    field = {"svd": "S", "eigh": "eigenvalues"}[name]
    return lambda flow, a: getattr(getattr(flow.linalg, name)(a), field).sum()


def by_cofactors(torch, a):
    return a[0, 0] * a[1, 1] - a[0, 1] * a[1, 0]


def symmetric_pinv(flow, a):
    return flow.linalg.pinv(a + a.T, hermitian=True)


CASES = [
    Case(
        lambda flow, x: (lambda U, S, V: U * S @ V.mT)(*flow.svd_lowrank(x @ x.mT, 2)),
        typed("float64", (4, 2), requires_grad=False),
        name="svd_lowrank",
    ),
    first_order("linalg.inv", BATCH),
    Case("inverse", POSITIVE_DEFINITE),
    Case("linalg.det", complexes((2, 4, 4))),
    first_order("det", POSITIVE_DEFINITE + EMPTY),
    Case("det", RANK_ONE + tensors([[0, 1], [0, 2]], [[0, 0], [0, 0]]), reference=by_cofactors),
    first_order("linalg.slogdet", BATCH),
    first_order("logdet", POSITIVE_DEFINITE + tensors([[0, 1], [1, 0]]) + BATCH),
    first_order("linalg.solve", doubles((2, 1, 3, 3)), doubles((4, 3, 2))),
    first_order("linalg.solve", BATCH, complexes((3,), (2, 3))),
    first_order("linalg.solve", BATCH, complexes((4, 3)), left=False),
    first_order("linalg.solve_triangular", doubles((3, 3)), doubles((2, 3, 2)), upper=True),
    first_order(
        "linalg.solve_triangular",
        BATCH,
        complexes((3, 3)),
        upper=[True, False],
        left=False,
        unitriangular=[OMITTED, True],
    ),
    first_order("linalg.matrix_power", BATCH, [1, -5]),
    Case("linalg.matrix_power", ints((2, 2, 2)), [0, 3]),
    # Decompositions.
    first_order(cholesky_of_gram, complexes((2, 3, 5)), name="linalg.cholesky of a Gram matrix"),
    Case("linalg.cholesky", POSITIVE_DEFINITE, upper=[OMITTED, True]),
    Case(eigh_without_signs, BATCH, name="linalg.eigh"),
    Case(eigh_without_signs, POSITIVE_DEFINITE, UPLO="U", name="linalg.eigh"),
    Case(eigh_without_signs, tensors([[1e8, 0], [2e7, 3e8]]), name="linalg.eigh"),
    Case("linalg.eigvalsh", POSITIVE_DEFINITE, [OMITTED, "U"]),
    first_order(svd_without_signs, doubles((2, 3, 2)), name="linalg.svd"),
    first_order(svd_without_signs, complexes((2, 3)), full_matrices=False, name="linalg.svd"),
    *[Case(values_alone(n), IDENTITY, name=f"linalg.{n} at equal values") for n in ("svd", "eigh")],
    first_order("linalg.svdvals", floats((2, 3, 4), (0, 2))),
    first_order(qr_without_signs, doubles((2, 3, 2)), name="linalg.qr"),
    first_order(qr_without_signs, complexes((2, 3)), name="linalg.qr"),
    Case(
        qr_without_signs,
        floats((3, 2), requires_grad=False),
        mode=["complete", "r"],
        name="linalg.qr",
    ),
    Case("linalg.pinv", complexes((2, 2, 3))),
    Case("linalg.pinv", RANK_ONE + IDENTITY),
    Case("linalg.pinv", SPREAD, rcond=0.2),
    Case(symmetric_pinv, POSITIVE_DEFINITE, name="linalg.pinv of a symmetric matrix"),
    Case("linalg.matrix_rank", RANK_ONE + BATCH + EMPTY),
    Case("linalg.matrix_rank", tensors([[1, 9], [1, 1]]), hermitian=True),
    Case("linalg.matrix_rank", SPREAD, atol=[0.5, 2], rtol=[OMITTED, 0.2]),
    Case("linalg.matrix_rank", SPREAD, tol=2.0),
    # Bad input.
    Refused(RuntimeError, "inverse: a matrix is singular", "linalg.inv", RANK_ONE),
    Refused(RuntimeError, "solve: a matrix is singular", "linalg.solve", RANK_ONE, floats((2,))),
    Refused(RuntimeError, "not positive-definite", "linalg.cholesky", RANK_ONE),
    Refused(RuntimeError, "NaN or infinity", "linalg.svdvals", tensors([[1, nan], [inf, 1]])),
    *[
        Refused(RuntimeError, r"square matrices.*\(2, 3\)", f"linalg.{name}", floats((2, 3)))
        for name in ("inv", "det", "slogdet", "cholesky", "eigh", "eigvalsh")
    ],
    *[Refused(RuntimeError, r"\(3,\)", f"linalg.{n}", floats((3,))) for n in ("svd", "qr", "pinv")],
    Refused(RuntimeError, "use .float", "det", typed("int64 float16", (2, 2))),
    Refused(RuntimeError, r"shape \(2, 3\)", "linalg.solve", floats((3, 3)), floats((2, 3))),
    Refused(RuntimeError, "one dtype", "linalg.solve", floats((2, 2)), like(dtype="float64")),
    Refused(RuntimeError, "'full'", "linalg.qr", IDENTITY, "full"),
    Refused(RuntimeError, "'X'", "linalg.eigh", IDENTITY, "X"),
    Refused(TypeError, "only one", "linalg.pinv", IDENTITY, 0.1, rtol=0.1),
]
