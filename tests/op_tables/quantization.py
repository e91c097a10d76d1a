from harness import OMITTED, Case, Refused, floats, layer, like, tensors, typed

DATA = typed("float32 float64", (3, 4), requires_grad=False) + floats(
    (2, 3, 2), requires_grad=False
)
TIES = [-9, -0.5, 0.5, 1.5, 2.5, 9]
BITS = {"quantization_bit": [OMITTED, 3, 2]}
GOOGLE = {**BITS, "quantization_scheme": [OMITTED, "affine"]}
GRIDS = {**GOOGLE, "quantization_formula": [OMITTED, OMITTED, "cambricon"]}


def fixed(*contents):
    return [floats((len(values),), values=values, requires_grad=False)[0] for values in contents]


def kind_of(quantization_formula="google", quantization_bit=8, quantization_scheme="symmetric"):
    kind = quantization_scheme if quantization_formula == "google" else quantization_formula
    return kind, quantization_bit


def covering(torch, low, high, **grid):
    kind, bits = kind_of(**grid)
    peak = torch.maximum(low.abs(), high.abs())
    if kind == "affine":
        scale = (high - low) / (2**bits - 1)
        return scale, -(low / scale).round()
    scale = peak / (2 ** (bits - 1) - 1) if kind == "symmetric" else peak.log2().floor() + 2 - bits
    return scale, 0 * peak


def observed(torch, x, per_layer_quantization=True, **grid):
    rows = x.detach().reshape(1 if per_layer_quantization else len(x), -1)
    return covering(torch, rows.amin(1), rows.amax(1), **grid)


def rounded(torch, x, scale, zero_point, fake=True, **grid):
    kind, bits = kind_of(**grid)
    scale, zero_point = (t.reshape(-1, *[1] * (x.ndim - 1)) for t in (scale, zero_point))
    scale = 2 ** scale.trunc() if kind == "cambricon" else scale
    zero, low = (zero_point.round(), 0) if kind == "affine" else (0, -(2 ** (bits - 1)))
    levels = (x.detach() / scale + zero).round().clamp(low, low + 2**bits - 1)
    return x - x.detach() + (levels - zero) * scale if fake else levels


def levels_of(torch, *args, **grid):
    return rounded(torch, *args, fake=False, **grid)


def observe_steps(flow, *batches, **options):
    """The third step is past the last update, and the fourth is in eval mode."""
    observer = flow.nn.MovingAverageMinMaxObserver(**options)
    results = [observer(x, flow.tensor([step])) for step, x in enumerate(batches)]
    results.append(observer.eval()(9 * batches[0], flow.tensor([0])))
    return [tuple(result) for result in results], observer.moving_min, observer.moving_max


def averaged_steps(torch, first, second, third, momentum=0.95, **grid):
    def bounds(x):
        pair = [x.min(), x.max()] if kind_of(**grid)[0] == "affine" else [x.abs().max()] * 2
        return torch.stack(pair).unsqueeze(1)

    last = momentum * bounds(first) + (1 - momentum) * bounds(second)
    return [covering(torch, *b, **grid) for b in (bounds(first), last, last, last)], *last


def qat_conv(flow, x, weight, bias, **options):
    conv = getattr(flow.nn, f"QatConv{x.ndim - 2}d")(2, 3, 2, padding=1, **options)
    del conv.weight, conv.bias
    conv.weight, conv.bias = weight, bias
    return conv(x)


def conv_of_rounded(torch, x, weight, bias, weight_quant_per_layer=True, **grid):
    x = rounded(torch, x, *observed(torch, x, **grid), **grid)
    weight = rounded(
        torch, weight, *observed(torch, weight, weight_quant_per_layer, **grid), **grid
    )
    return getattr(torch, f"conv{x.ndim - 2}d")(x, weight, bias, padding=1)


def round_trip(flow, x):
    options = "google", 3, "affine"
    return flow._C.fake_quantization(x, *flow._C.min_max_observer(x, *options, True), *options)


CASES = [
    layer(
        "MinMaxObserver",
        DATA,
        **GOOGLE,
        per_layer_quantization=[OMITTED, False],
        reference=observed,
    ),
    layer(
        "MinMaxObserver",
        DATA + fixed([8192, 1], [0.125, 0]),
        **BITS,
        quantization_formula="cambricon",
        reference=observed,
    ),
    layer("MinMaxObserver", floats((), (2, 3)), reference=observed),
    Case(
        observe_steps,
        DATA[:1],
        like(),
        like(),
        **GRIDS,
        momentum=[OMITTED, 0.5],
        name="nn.MovingAverageMinMaxObserver over steps",
        reference=averaged_steps,
    ),
    layer(
        "FakeQuantization",
        floats((6,)) + tensors(TIES),
        fixed([1], [0.3], [-1.6]),
        fixed([1], [1.6]),
        **GRIDS,
        reference=rounded,
    ),
    layer(
        "FakeQuantization",
        floats((2, 3), (2, 0)),
        fixed([0.1, 0.4]),
        fixed([3, 1]),
        **GOOGLE,
        reference=rounded,
    ),
    layer(
        "Quantization",
        fixed(TIES),
        fixed([1], [0.3]),
        fixed([1], [1.6]),
        **GRIDS,
        reference=levels_of,
    ),
    layer(
        "Quantization",
        floats((2, 3)),
        fixed([0.1, 0.4]),
        fixed([3, 1]),
        **GOOGLE,
        reference=levels_of,
    ),
    Case(
        round_trip,
        tensors([0, 0], [3, 5, 10]),
        name="_C.fake_quantization of levels",
        reference=lambda torch, x: x.clone(),
        unlike_oneflow="zeros give NaN, and a negative zero point wraps around",
    ),
    *[
        Case(
            qat_conv,
            floats((2, 2, *[3] * rank)),
            floats((3, 2, *[2] * rank)),
            floats((3,)),
            **options,
            name=f"nn.QatConv{rank}d with given weights",
            reference=conv_of_rounded,
        )
        for rank, options in ((1, GRIDS), (2, {**GOOGLE, "weight_quant_per_layer": False}), (3, {}))
    ],
    # Bad input.
    *[
        Refused(
            ValueError,
            pattern,
            "nn.Quantization",
            *options,
            unlike_oneflow="it checks late, if at all",
        )
        for pattern, options in (("'tf'", ["tf"]), ("2 to 32, but got 1", ["google", 1]))
    ],
    Refused(
        RuntimeError,
        "needs elements",
        "_C.min_max_observer",
        floats((0,)),
        "google",
        8,
        "affine",
        True,
    ),
    Refused(
        RuntimeError,
        "one for each row",
        "_C.quantization",
        DATA[:1],
        fixed([1, 1]),
        fixed([0]),
        "google",
        8,
        "affine",
    ),
    Refused(
        RuntimeError,
        "one element each",
        "_C.moving_average_min_max_observer",
        DATA[:1],
        like(),
        like(),
        like(),
        True,
        1,
        "google",
        8,
        "affine",
        0.9,
    ),
]
