from contextlib import nullcontext

from harness import (
    OMITTED,
    Case,
    DType,
    Refused,
    floats,
    functional,
    ints,
    layer,
    like,
    refused,
    tensors,
    typed,
)

FLAG = [OMITTED, True]
HEADS = {"embed_dim": 4, "num_heads": 2}
LAYER = {"d_model": 4, "nhead": 2, "dim_feedforward": 5, "dropout": 0.0}
TARGET, SOURCE = floats((3, 2, 4)), floats((5, 2, 4))
JOINT, SQUARE = (floats(shape, low=-0.5, high=0.5) for shape in [(12, 4), (4, 4)])
CAUSAL = tensors([[0, 1, 1], [0, 0, 1], [0, 0, 0]], dtype="bool")
BAND = tensors([[0, 0, 1, 1, 1], [0, 1, 0, 0, 1], [0, 1, 1, 0, 0]], dtype="bool")
TARGET_PADDING = tensors([[0, 0, 1], [0, 0, 0]], dtype="bool")
SOURCE_PADDING = tensors([[0, 0, 0, 1, 1], [0, 0, 0, 0, 1]], dtype="bool")


def twice_differentiable(name, prepare=lambda flow, *inputs, **options: (inputs, options)):
    """The call of `layer`, kept off PyTorch's fused attention, which has no second derivative."""

    def call(flow, *inputs, **options):
        inputs, options = prepare(flow, *inputs, **options)
        kernels = flow.nn.attention if flow.__name__ == "torch" else None
        with kernels.sdpa_kernel(kernels.SDPBackend.MATH) if kernels else nullcontext():
            return layer(name).op(flow, *inputs, **options)

    return call


def block(name, *inputs, **options):
    return Case(twice_differentiable(name), *inputs, name=f"nn.{name}", **options)


def attention(*inputs, **options):
    return block("MultiheadAttention", *inputs, **HEADS, **options)


def on_itself(flow, x, *others, **options):
    return (x, x, x, *others), HEADS | options


def stack(name, *inputs, **options):
    def prepare(flow, *inputs, has_norm):
        inner = getattr(flow.nn, f"Transformer{name}Layer")(**LAYER)
        norm = flow.nn.LayerNorm(4) if has_norm else None
        return inputs, {f"{name.lower()}_layer": inner, "num_layers": 2, "norm": norm}

    call = twice_differentiable(f"Transformer{name}", prepare)
    return Case(call, *inputs, name=f"nn.Transformer{name}", has_norm=[True, False], **options)


def bad_attention(error, pattern, *inputs, **options):
    call = layer("MultiheadAttention").op
    return Refused(error, pattern, call, *inputs, name="nn.MultiheadAttention", **HEADS | options)


def without_a_module(weight, extras=(None, None, False), **options):
    projections = weight, floats((12,))
    out = SQUARE, [None, *floats((4,))]
    return functional(
        "multi_head_attention_forward",
        *(TARGET, SOURCE, SOURCE, 4, 2, *projections, *extras, 0.0, *out),
        **options,
    )


CASES = [
    without_a_module(
        JOINT,
        key_padding_mask=[None, *SOURCE_PADDING],
        attn_mask=[None, *BAND],
        average_attn_weights=[OMITTED, False],
    ),
    without_a_module(JOINT, extras=(floats((1, 1, 4)), floats((1, 1, 4)), [False, True])),
    without_a_module(JOINT, static_k=floats((4, 6, 2)), static_v=floats((4, 6, 2))),
    without_a_module(
        None,
        use_separate_proj_weight=True,
        q_proj_weight=SQUARE,
        k_proj_weight=SQUARE,
        v_proj_weight=SQUARE,
    ),
    functional(
        "scaled_dot_product_attention",
        floats((2, 4, 3, 2)),
        floats((2, 1, 5, 2), (2, 2, 5, 2), (2, 4, 5, 2)),
        like(1),
        is_causal=FLAG,
        enable_gqa=True,
        second_order=False,
    ),
    functional(
        "scaled_dot_product_attention",
        floats((2, 4, 1, 2)),  # One token, as in decoding.
        floats((2, 1, 5, 2), (2, 2, 5, 2), (1, 2, 5, 2)),
        like(1),
        [None, *floats((1, 5), (2, 1, 1, 5), (2, 4, 1, 5), requires_grad=False)],
        enable_gqa=True,
        second_order=False,
    ),
    refused(
        RuntimeError,
        "must divide",
        "scaled_dot_product_attention",
        *(floats((4, 3, 2)), floats((3, 5, 2)), like(1)),
        enable_gqa=True,
    ),
    attention(
        TARGET,
        SOURCE,
        SOURCE,
        [None, *SOURCE_PADDING, *floats((2, 5))],
        [True, True, False],
        [None, *BAND, *floats((3, 5), (4, 3, 5))],
        [True, False],
        bias=[OMITTED, False],
        add_bias_kv=FLAG,
        add_zero_attn=FLAG,
    ),
    attention(
        TARGET, SOURCE, SOURCE, SOURCE_PADDING, True, BAND, add_bias_kv=True, add_zero_attn=True
    ),
    attention(
        floats((2, 3, 4)), floats((2, 5, 3)), floats((2, 5, 1)), kdim=3, vdim=1, batch_first=True
    ),
    attention(
        floats((3, 4)),
        floats((5, 4)),
        like(1),
        [None, *floats((5,))],
        True,
        floats((3, 5), (2, 3, 5)),
        [True, False],
        batch_first=FLAG,
        add_bias_kv=FLAG,
    ),
    attention(floats((0, 2, 4)), SOURCE, SOURCE),
    attention(typed("float64", (3, 2, 4)), like(), like(), dtype=DType("float64")),
    attention(typed("float16", (3, 2, 4)), like(), like(), dtype=DType("float16")),
    attention(TARGET, SOURCE, SOURCE, dropout=1.0, training=[True, False]),
    attention(TARGET, SOURCE, SOURCE, tensors([[1] * 5, [0] * 5], dtype="bool"), False),
    Case(
        twice_differentiable("MultiheadAttention", on_itself),
        TARGET,
        [None, *TARGET_PADDING],
        [True, False],
        CAUSAL,
        True,
        [True, False],
        name="nn.MultiheadAttention on itself",
    ),
    block(
        "TransformerEncoderLayer",
        TARGET,
        CAUSAL + floats((4, 3, 3)),
        [None, *TARGET_PADDING],
        **LAYER,
        activation=[OMITTED, "gelu"],
        layer_norm_eps=[OMITTED, 0.1],
        norm_first=FLAG,
        bias=[OMITTED, False],
    ),
    block("TransformerEncoderLayer", TARGET + floats((3, 4)), **LAYER, batch_first=True),
    block("TransformerEncoderLayer", TARGET, **LAYER | {"dropout": 1.0}, training=[True, False]),
    block(
        "TransformerDecoderLayer",
        *(TARGET, SOURCE, CAUSAL, BAND, TARGET_PADDING, SOURCE_PADDING, [True, False]),
        **LAYER,
        norm_first=FLAG,
    ),
    stack("Encoder", TARGET, CAUSAL, [None, *TARGET_PADDING], [None, True]),
    stack("Decoder", TARGET, SOURCE, CAUSAL, BAND, TARGET_PADDING, SOURCE_PADDING),
    block(
        "Transformer",
        *(SOURCE, TARGET, floats((5, 5)), CAUSAL, BAND),
        *(SOURCE_PADDING, TARGET_PADDING, SOURCE_PADDING),
        **LAYER,
        num_encoder_layers=1,
        num_decoder_layers=1,
        norm_first=FLAG,
        bias=[OMITTED, False],
    ),
    Case("nn.Transformer.generate_square_subsequent_mask", [0, 3], dtype=[None, DType("float64")]),
    # Bad input.
    bad_attention(ValueError, "divisible", num_heads=[0, 3]),
    bad_attention(RuntimeError, "one batch size", TARGET, floats((5, 1, 4), (5, 4)), like(1)),
    bad_attention(RuntimeError, "one length", TARGET, SOURCE, TARGET),
    bad_attention(RuntimeError, r"\(3, 2, 5\)", floats((3, 2, 5)), SOURCE, SOURCE),
    bad_attention(RuntimeError, r"shape \(2, 5\)", TARGET, SOURCE, SOURCE, BAND + ints((2, 5))),
    bad_attention(
        RuntimeError, r"or \(4, 3, 5\)", TARGET, SOURCE, SOURCE, None, True, floats((2, 3, 5))
    ),
    Refused(RuntimeError, "swish", "nn.TransformerEncoderLayer", 4, 2, activation="swish"),
]
