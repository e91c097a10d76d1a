from math import inf, nan

from harness import (
    INTEGER,
    KINKS,
    NON_FINITE,
    OMITTED,
    POSITIVE,
    REAL,
    Case,
    Refused,
    bools,
    floats,
    ints,
    like,
    tensors,
    typed,
)

ANY = REAL + INTEGER[:1] + NON_FINITE
UNIT = typed("float32 float64", (2, 3), (), low=-0.9, high=0.9) + tensors([-1, 1, 2, nan])
ABOVE_ONE = typed("float32 float64", (2, 3), low=1.1, high=4) + ints((3,), low=2, high=9)
BETWEEN_POLES = floats((2,), low=-0.8, high=-0.2)
PAIRS = [*floats((3,), ()), *ints((3,), low=1, high=4)]
# Inside the domain of every function of one argument but acosh.
SAFE = floats((2, 3), low=0.1, high=0.9)

IN_PLACE = """abs acos asin atan ceil cos cosh erf erfc erfinv exp2 expm1 floor log log10 log1p log2
nan_to_num reciprocal round rsqrt sigmoid sign sin sinh sqrt square tan tanh tril triu trunc"""
IN_PLACE_WITH_ANOTHER = "atan2 clamp_max clamp_min eq ge gt le lt ne pow fmod remainder"

CASES = [
    *[Case(name, ANY) for name in ("atan", "sinh", "cosh", "asinh", "erfc", "exp2", "trunc")],
    *[Case(name, REAL + INTEGER[:1]) for name in ("deg2rad", "rad2deg")],
    *[Case(name, UNIT) for name in ("asin", "acos", "atanh", "tan")],
    Case("acosh", ABOVE_ONE + tensors([0, 1])),
    Case("log10", POSITIVE + tensors([0, -1, inf])),
    Case("lgamma", POSITIVE + BETWEEN_POLES, unlike_oneflow="its gradient is 0"),
    Case("digamma", POSITIVE + BETWEEN_POLES),
    Case("digamma", typed("float32", (4,), values=[0.0, -0.0, -1, inf], requires_grad=False)),
    Case("sinc", REAL[:4] + KINKS),
    Case("logit", SAFE + tensors([0.01, 0.5, 0.99]), [OMITTED, 0.05]),
    Case("special.zeta", [2, *typed("float32", (3,), low=1.5, requires_grad=False)], SAFE),
    Case("xlogy", floats((2, 3)), SAFE),
    Case(
        "xlogy",
        typed("float32", (4,), values=[0] * 4, requires_grad=False),
        typed("float32", (4,), values=[0, -1, inf, nan], requires_grad=False),
    ),
    *[Case(name, REAL[2:4], PAIRS) for name in ("atan2", "copysign")],
    *[Case(name, REAL[1:5], like()) for name in ("hypot", "logaddexp")],
    Case(
        "atan2",
        tensors([0, 0, -0.0, 1]),
        tensors([0, -0.0, -0.0, 0]),
        unlike_oneflow="the slopes at the origin are NaN",
    ),
    Case("logaddexp", tensors([1000, -inf, -1000]), tensors([1000, 1, 0])),
    Case("remainder", INTEGER[:2] + floats((5,), ()), [2, -3, 0.75, *ints((), low=2, high=4)]),
    Case("round", floats((2, 3), low=-99, high=99), decimals=[1, -1]),
    Case("nan_to_num", ANY, [OMITTED, 2.0], posinf=[OMITTED, 9.0], neginf=[OMITTED, -9.0]),
    *[
        Case(f"bitwise_{side}_shift", INTEGER, [1, *like(low=0, high=4)])
        for side in ("left", "right")
    ],
    *[Case(f"Tensor.{name}_", SAFE) for name in IN_PLACE.split()],
    *[Case(f"Tensor.{name}_", SAFE, like(shape=(3,))) for name in IN_PLACE_WITH_ANOTHER.split()],
    *[
        Case(
            f"Tensor.{name}_", typed("float32", (3,), low=low, high=low + 0.9, requires_grad=False)
        )
        for name, low in (("asinh", 0), ("atanh", 0), ("acosh", 1))
    ],
    Case("Tensor.floor_divide_", typed("float32", (3,), requires_grad=False), 0.3),
    *[Case(f"Tensor.{name}_", SAFE, like(), like()) for name in ("addcmul", "addcdiv", "lerp")],
    *[
        Case(f"Tensor.{kind}_{name}_", bools((4,)), like())
        for kind in ("bitwise", "logical")
        for name in ("and", "or", "xor")
    ],
    *[Case(f"Tensor.{kind}_not_", INTEGER) for kind in ("bitwise", "logical")],
    Case(
        lambda flow, *xs: flow.add(xs),
        SAFE,
        [OMITTED, *like()],
        name="add of a list",
        reference=lambda torch, *xs: sum(xs),
    ),
    Refused(RuntimeError, "first argument", "special.zeta", ABOVE_ONE[0], 2),
    Refused(ZeroDivisionError, "by zero", "remainder", ints((2,)), 0),
    Refused(RuntimeError, "float32", "bitwise_left_shift", SAFE, 1),
    Refused(TypeError, "two operands", "add", SAFE),
]
