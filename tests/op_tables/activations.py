from math import inf

from harness import (
    EXTREMES,
    KINKS,
    NON_FINITE,
    OMITTED,
    REAL,
    Case,
    DType,
    floats,
    functional,
    ints,
    layer,
    refused,
    tensors,
    typed,
)

FLAG = [OMITTED, True]
ANY = REAL + KINKS + EXTREMES
X = floats((2, 3, 4), low=-4, high=7)
SPOILT = "OneFlow takes the slope at the overwritten input"
IGNORES_INPLACE = "OneFlow ignores inplace here"


def in_place_if(function):
    """PyTorch's function of the same arguments, with OneFlow's `inplace`."""

    def reference(torch, x, *args, inplace=False, **options):
        result = getattr(torch.nn.functional, function)(x.clone(), *args, *options.values())
        return x.copy_(result) if inplace else result

    return reference


def quick_gelu(torch, x):
    return x * torch.sigmoid(1.702 * x)


def square_relu(torch, x):
    return torch.relu(x) ** 2


def certain_draw(torch, x, **options):
    """Logits this far apart leave the noise no say."""
    return x.softmax(options.get("dim", 1))


FUNCTIONS = [
    functional("celu", ANY + tensors([inf, -inf]), alpha=[OMITTED, 2.0]),
    functional("celu", X, inplace=True, unlike_oneflow=SPOILT),
    functional("celu", KINKS, alpha=-4.0),
    functional("selu", ANY, inplace=[OMITTED, OMITTED, True]),
    *[Case(name, KINKS, reference="selu") for name in ("selu", "Tensor.selu")],
    *[
        Case(name, ANY, reference="nn.functional.softsign")
        for name in ("softsign", "Tensor.softsign", "nn.functional.softsign")
    ],
    *[Case(n, ANY, reference=quick_gelu) for n in ("quick_gelu", "nn.functional.quick_gelu")],
    *[
        Case(name, ANY + NON_FINITE + ints((3,)), reference=square_relu)
        for name in ("square_relu", "nn.functional.square_relu")
    ],
    *[
        Case(name, ANY + NON_FINITE + ints((4,)), threshold=[1, -1], value=[0, 7])
        for name in ("threshold", "nn.functional.threshold")
    ],
    functional("threshold", KINKS, 0.5, -inf, inplace=True),
    functional(
        "hardshrink",
        ANY + NON_FINITE,
        lambd=[OMITTED, 1.0, 0.0],
        inplace=FLAG,
        reference=in_place_if("hardshrink"),
    ),
    *[
        Case(
            name,
            ANY + tensors([inf, -inf]),
            alpha=[OMITTED, 1.0, 0.0],
            inplace=FLAG,
            reference=in_place_if("softshrink"),
        )
        for name in ("softshrink", "nn.functional.softshrink")
    ],
    functional("softshrink", KINKS, lambd=1.5),
    functional("tanhshrink", ANY + ints((3,))),
    functional(
        "glu", typed("float32 float64 float16 bfloat16", (2, 4)) + floats((0, 2)), [OMITTED, 0, 1]
    ),
    functional("softmin", REAL + EXTREMES, [0, -1], dtype=[OMITTED, DType("float64")]),
    functional("rrelu", REAL + KINKS, lower=[OMITTED, 0.0], upper=[OMITTED, 0.9], inplace=FLAG),
    functional("rrelu", floats((2, 3)), 0.3, 0.3, training=True),
    functional("rrelu_", floats((2, 3)), 0.3, 0.3, [False, True]),
    functional(
        "gumbel_softmax",
        tensors([[0, 300], [900, 0]]) + floats((0, 2)),
        tau=[OMITTED, 0.5],
        dim=[OMITTED, 0, -1],
        hard=FLAG,
        reference=certain_draw,
    ),
    functional("leaky_relu", KINKS, negative_slope=0.2),
    functional("prelu", X, weight=floats((3,))),
    functional("prelu", X, alpha=floats((3,)), reference=lambda torch, x, alpha: x.prelu(alpha)),
]

LAYERS = [
    layer("ReLU", X, inplace=FLAG),
    layer("Hardsigmoid", X, second_order=False),
    layer("Hardsigmoid", X, inplace=True, second_order=False, unlike_oneflow=SPOILT),
    *[
        layer(name, X)
        for name in ("Sigmoid", "LogSigmoid", "Tanh", "Tanhshrink", "Softmax2d", "Softsign")
    ],
    *[
        row
        for name in ("ReLU6", "SiLU", "Mish", "Hardswish", "SELU", "ELU", "Hardtanh")
        for row in (layer(name, X), layer(name, X, inplace=True, unlike_oneflow=IGNORES_INPLACE))
    ],
    layer(
        "Softsign",
        X,
        inplace=True,
        reference=in_place_if("softsign"),
        unlike_oneflow=IGNORES_INPLACE,
    ),
    layer("LeakyReLU", X, negative_slope=[OMITTED, 0.3], inplace=FLAG),
    layer("RReLU", X, lower=[OMITTED, 0.2], inplace=FLAG, training=False),
    layer("PReLU", X, num_parameters=[OMITTED, 3]),
    layer("ELU", X, alpha=0.5),
    layer("CELU", X, alpha=[OMITTED, 0.5]),
    layer("CELU", X, inplace=True, unlike_oneflow=SPOILT),
    layer("Hardtanh", X, min_val=-2, max_val=3),
    layer("Hardtanh", X, min_value=-2, max_value=3, reference=in_place_if("hardtanh")),
    layer("GELU", X, approximate=[OMITTED, "tanh"]),
    layer("QuickGELU", X, reference=quick_gelu),
    layer("SquareReLU", X, reference=square_relu),
    layer("GLU", X, dim=[OMITTED, 0]),
    layer("Threshold", X, threshold=0.5, value=9.0, inplace=FLAG),
    *[
        layer(name, X, lambd=[OMITTED, 2.0], inplace=FLAG, reference=in_place_if(name.lower()))
        for name in ("Hardshrink", "Softshrink")
    ],
    layer("Softplus", X, beta=[OMITTED, 2], threshold=[OMITTED, 3]),
    *[layer(name, X, dim=[OMITTED, 1, -1]) for name in ("Softmax", "LogSoftmax", "Softmin")],
]

CASES = [
    *FUNCTIONS,
    *LAYERS,
    refused(TypeError, "multiple values", "leaky_relu", X, [0.01, 0.2], negative_slope=0.1),
    refused(TypeError, "multiple values", "softshrink", X, 0.5, lambd=0.1),
    refused(RuntimeError, "-1", "softshrink", X, alpha=-1.0),
    refused(
        RuntimeError, "must not be 0", "celu", X, alpha=0.0, unlike_oneflow="OneFlow gives NaN"
    ),
    refused(RuntimeError, "cannot halve", "glu", floats((2, 3), ())),
    refused(RuntimeError, "0.5 and 0.1", "rrelu", X, 0.5, 0.1),
    refused(
        TypeError, "hard=True", "gumbel_softmax", X, 1.0, True, unlike_oneflow="it reads dim=1"
    ),
]
