from math import inf, nan

from harness import (
    OMITTED,
    Case,
    DType,
    Refused,
    bools,
    floats,
    functional,
    ints,
    like,
    tensors,
    typed,
)

REAL = floats((), (0, 3), (2, 3)) + typed("float64 float16 bfloat16", (2, 3))
INTEGER = typed("int64 int32 uint8", (2, 3), low=-5, high=6)
POSITIVE = typed("float32 float64 float16", (2, 3), low=0.2) + ints((3,), low=1, high=9)
EXTREMES = tensors([0.0, -0.0, 100, -100, 1e-20])
KINKS = tensors([-3, -1, -0.5, 0, 0.5, 1, 1.5, 2.5, 3, 6])
NON_FINITE = tensors([nan, inf, -inf, 0, 1])
LEFT = typed("float32 float64 float16 int64 int32 uint8", (2, 3), low=1, high=6) + floats((2, 1))
RIGHT = [*typed("float32 float64 int64 int8", (3,), (), low=1, high=4), 2, 1.5]


def floor_or_truncate(torch, a, b):
    is_floating = torch.result_type(a, b).is_floating_point
    return torch.div(a, b, rounding_mode="floor" if is_floating else "trunc")


CASES = [
    *[Case(name, REAL + INTEGER) for name in ("exp", "expm1", "sin", "cos", "erf", "square")],
    *[Case(name, REAL + INTEGER + EXTREMES) for name in ("tanh", "sigmoid")],
    *[Case(name, POSITIVE) for name in ("log", "log1p", "log2", "sqrt", "rsqrt", "reciprocal")],
    *[Case(n, REAL + INTEGER + KINKS) for n in ("neg", "abs", "sign", "floor", "ceil", "round")],
    Case("frac", REAL + KINKS + NON_FINITE),
    Case("_C.frac", REAL, reference="frac"),
    Case("frac_", REAL + KINKS),
    Case(lambda flow, x: x.t()[1:].frac_(), floats((2, 3)), name="frac_ through a view"),
    Case("erfinv", floats((2, 3), low=-0.9, high=0.9)),
    *[Case(name, LEFT, RIGHT) for name in ("add", "sub", "mul", "div")],
    Case("div", floats((2, 3)), floats((3,), low=1), rounding_mode=[None, "trunc"]),
    *[Case(name, REAL, like(), alpha=[2, -0.5]) for name in ("add", "sub")],
    *[Case(name, bools((4,)), like()) for name in ("add", "mul")],
    Case("sub", bools((4,)), like(), reference="logical_xor"),
    Case("mul", typed("float16", (3,), low=0, high=0.01), 1e5),
    Case("div", LEFT + ints((5,), low=-9, high=9), [2, -3], rounding_mode=["trunc", "floor"]),
    Case("floor_divide", INTEGER + KINKS, [2, 0.75], reference=floor_or_truncate),
    Case(
        "Tensor.__mod__",
        INTEGER + floats((5,)),
        [2, 0.75, *ints((), low=2, high=4)],
        reference="fmod",
    ),
    Case("Tensor.__rsub__", REAL + INTEGER, [1, 2.5]),
    Case("Tensor.__rtruediv__", POSITIVE, [1, 2.5]),
    Case("Tensor.__rpow__", floats((2, 3)) + ints((3,), low=0, high=5), [2, 0.5]),
    Case("pow", POSITIVE, [0, 1, 2, 2.0, 3, 0.5, -0.5, -1.0, 1.7, *floats((3,))]),
    Case("pow", KINKS, [0, 1, 2, 3, 4.0]),
    Case("pow", ints((5,), low=-2, high=3), ints((5,), low=-2, high=4)),
    *[Case(n, LEFT + floats((0, 3)), typed("float32 int64", (3,))) for n in ("maximum", "minimum")],
    *[Case(n, tensors([1, 2, 3]), tensors([1, 0, 5])) for n in ("maximum", "minimum")],
    Case("clamp", REAL + KINKS, min=[OMITTED, -1, -0.5], max=[1, 1.5]),
    Case("clamp", floats((2, 3)), min=floats((3,), high=0), max=floats((2, 1), low=0)),
    Case("clamp", INTEGER, 0.5, 1.5, reference=lambda torch, x, *_: x.clamp(0, 1)),
    Case("clamp", typed("uint8", (4,)), -1, inf, reference=lambda torch, x, *_: x.clone()),
    *[Case(name, REAL, 0.25) for name in ("clamp_min", "clamp_max")],
    Case("lerp", REAL, like(), [0, 0.3, 1, *like()]),
    *[Case(n, REAL, like(), like(low=0.5), value=[OMITTED, 0.3]) for n in ("addcmul", "addcdiv")],
    *[Case(f"Tensor.{n}_", floats((2, 3), low=1), RIGHT) for n in ("add", "sub", "mul", "div")],
    *[Case(f"Tensor.{name}_", floats((2, 3), low=0.1)) for name in ("exp", "neg", "relu", "zero")],
    Case("Tensor.clamp_", REAL, -0.5, 0.5),
    Case(
        "Tensor.copy_", typed("float32 int32", (2, 3)), typed("float32 float64 int64", (2, 3), (3,))
    ),
    Case("Tensor.fill_", typed("float32 int64 bool", (2, 3)), [0, 2.5, *like(shape=())]),
    Case(
        "Tensor.to",
        REAL + INTEGER + bools((3,)),
        [*map(DType, ["float32", "bool", "int64", "half"])],
    ),
    Case("Tensor.byte", tensors([-1.0, 256, 300.7]) + tensors([-1, 256, 300], dtype="int64")),
    Case("clone", REAL + INTEGER),
    # Comparisons and selection.
    *[Case(name, LEFT, RIGHT) for name in ("eq", "ne", "lt", "le", "gt", "ge")],
    Case("eq", typed("float32 float16", (1,), values=[0.1]), 0.1),
    Case("lt", typed("uint8", (3,), high=200), 256, reference=lambda torch, x, n: x.long() < n),
    *[Case(name, NON_FINITE + INTEGER) for name in ("isnan", "isinf", "isfinite", "logical_not")],
    *[Case(f"logical_{n}", REAL + INTEGER, like(dtype="bool")) for n in ("and", "or", "xor")],
    *[Case(f"bitwise_{n}", INTEGER + bools((4,)), like()) for n in ("and", "or", "xor")],
    Case("bitwise_not", INTEGER + bools((4,))),
    Case("isclose", NON_FINITE + floats((9,)), like(), atol=[OMITTED, 1], equal_nan=[False, True]),
    *[Case(name, KINKS + floats((10,)), KINKS, reads=True) for name in ("equal", "allclose")],
    Case("where", bools((2, 3), (3,), ()), [*LEFT, 0.5], RIGHT),
    Case("Tensor.where", bools((3,)), ints((3,)), like(1), reference="where"),
    Case("Tensor.where", floats((3,)), bools((3,)), like()),
    Case("masked_fill", LEFT[:-1], bools((2, 3), (3,)), [0, 3]),
    Case("masked_fill", floats((2, 3)), bools((3,)), floats(())),
    Case("Tensor.masked_fill_", floats((2, 3)), bools((3,)), -1e9),
    # Activations.
    *[functional(n, REAL + KINKS + EXTREMES, inplace=[OMITTED, True]) for n in ("relu", "relu6")],
    *[functional(n, REAL + KINKS + EXTREMES) for n in ("silu", "mish", "logsigmoid", "hardswish")],
    functional("hardsigmoid", KINKS + EXTREMES),
    functional("hardtanh", REAL + KINKS, -0.5, 1.0),
    functional("leaky_relu", REAL + KINKS, [OMITTED, 0.2]),
    functional("elu", REAL + KINKS + EXTREMES, [OMITTED, 2.0]),
    functional("gelu", REAL + EXTREMES, approximate=[OMITTED, "tanh"]),
    functional("softplus", REAL + EXTREMES, beta=[OMITTED, 2.0], threshold=[OMITTED, 1.0]),
    functional("prelu", floats((2, 3), (2, 3, 4, 2)), floats((1,), (3,))),
    *[functional(n, REAL + EXTREMES, dim=[0, -1]) for n in ("softmax", "log_softmax")],
    functional("softmax", tensors([[0, -inf], [1, 2]]), dim=1, dtype=[OMITTED, DType("float64")]),
    functional("softmax", floats((2, 3, 4)), reference=lambda torch, x: x.softmax(0)),
    # Bad input.
    Refused(RuntimeError, r"\(2, 3\) and \(4,\)", "add", floats((2, 3)), floats((4,))),
    Refused(RuntimeError, r"\(2, 3\).*\(3,\)", "Tensor.add_", floats((3,)), floats((2, 3))),
    Refused(RuntimeError, "float32 can't be cast.*int64", "Tensor.mul_", ints((3,)), 0.5),
    Refused(RuntimeError, "alpha must be an integer", "add", ints((3,)), 1, alpha=0.5),
    Refused(TypeError, "str", "add", floats((3,)), "one"),
    Refused(OverflowError, "does not fit", "add", ints((3,)), 2**70),
    Refused(ZeroDivisionError, "by zero", "fmod", ints((2,)), [0, *tensors([1, 0], dtype="int64")]),
    Refused(RuntimeError, "float32", "bitwise_and", floats((3,)), like()),
    Refused(RuntimeError, "mask.*float32", "masked_fill", floats((3,)), like(), 0),
    Refused(RuntimeError, "at least one", "clamp", floats((3,))),
    Refused(IndexError, r"\[-2, 1\], but got 2", "softmax", floats((2, 3)), 2),
    Refused(RuntimeError, r"\(4,\).*\(2, 3\)", "Tensor.copy_", floats((2, 3)), floats((4,))),
]
