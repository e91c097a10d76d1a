from harness import COMPLEX, Case, DType, Refused, bools, floats, like, tensors, typed

ANY = COMPLEX + typed("complex64", (), (0, 3))
OTHERS = [*typed("complex64 complex128 float32 float64 int64", (3,), (), low=1, high=3), 2, 1 + 2j]
ORIGIN = tensors([0, 1j, -1], dtype="complex64")


def copied(name):
    """PyTorch's result is a view."""
    return lambda torch, x: getattr(torch, name)(x).clone()


CASES = [
    *[Case(name, ANY, reference=copied(name)) for name in ("real", "imag", "conj")],
    Case("view_as_real", COMPLEX, reference=copied("view_as_real")),
    *[Case(name, floats((2, 3))) for name in ("real", "conj")],
    Case(
        "view_as_complex",
        floats((3, 2), (2,)),
        reference=copied("view_as_complex"),
        contiguous=True,
    ),
    *[Case(name, ANY + ORIGIN + floats((4,))) for name in ("angle", "abs")],
    *[
        Case(n, typed("float32 float64", (2, 3), low=0.1), like(shape=(3,)))
        for n in ("complex", "polar")
    ],
    *[Case(name, COMPLEX + floats((2, 3)), OTHERS) for name in ("add", "sub", "mul", "div", "eq")],
    *[Case(name, COMPLEX) for name in ("exp", "log", "sqrt", "sin", "tanh", "neg", "reciprocal")],
    *[Case(n, COMPLEX, [0, (0, 1)]) for n in ("sum", "mean", "var", "std", "any")],
    *[Case(name, COMPLEX, 1) for name in ("prod", "cumsum")],
    Case("norm", COMPLEX, [1, 2, 3], 1),
    Case("pow", COMPLEX, [2, 0.5, 1.5, 1j]),
    Case("matmul", typed("complex64", (2, 3)), like(shape=(3, 4))),
    Case("where", bools((3,)), COMPLEX, [*like(1), 2]),
    Case("isclose", COMPLEX, like(), atol=2),
    Case(
        "Tensor.to", COMPLEX + floats((3,)), [*map(DType, ["cdouble", "cfloat", "float", "bool"])]
    ),
    Case("tensor", [1j, (1, 2j)]),
    Case("full", (2,), 1j),
    *[Refused(RuntimeError, "no complex", name, COMPLEX) for name in ("relu", "max", "sort")],
    Refused(RuntimeError, "no complex", "lt", floats((2,)), 1j),
    Refused(RuntimeError, "complex64 can't be cast", "Tensor.mul_", floats((2,)), 1j),
    Refused(RuntimeError, "float32 tensor has no", "imag", floats((2,))),
    Refused(RuntimeError, "not oneflow.float16", "complex", typed("float16", (2,)), like()),
    Refused(RuntimeError, r"\(2, 3\)", "view_as_complex", floats((2, 3))),
]
