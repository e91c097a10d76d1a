"""`flow._C`: its own signatures, and the fused ops."""

from math import inf

from harness import OMITTED, REAL, Case, DType, Refused, bools, floats, ints, like, tensors, typed

X = floats((2, 3, 4))
EACH_DTYPE = typed("float32 float64 float16", (2, 3, 4))
MASK = bools((2, 1, 4), (2, 3, 4)) + typed("int8", (4,), low=0)
SOFTMAX = {"fill_value": [OMITTED, -1e4], "scale": [OMITTED, 2.5]}
ACTIVATIONS = [OMITTED, "sigmoid", "relu", "gelu", "fast_gelu", "silu"]
WEIGHTS, BIASES = (*floats((5, 4), (3, 5)),), (*floats((5,), (3,)),)
FEATURES = (*floats((2, 1, 3), (2, 3, 3)),)


def native(name, reference, *args, **kwargs):
    return Case(f"_C.{name}", *args, reference=reference, **kwargs)


def refused(error, pattern, name, *args, **kwargs):
    return Refused(error, pattern, f"_C.{name}", *args, **kwargs)


def fast_gelu(torch, x):
    return torch.nn.functional.gelu(x, approximate="tanh")


def bias_add(torch, x, b, axis=1):
    return (x.movedim(axis, -1) + b).movedim(-1, axis)


def slice_update(torch, x, value, *bounds):
    x = x.clone()
    x[tuple(map(slice, *bounds))] = value
    return x


def layer_norm(torch, x, begin_norm_axis, begin_params_axis, epsilon):
    return torch.layer_norm(x, x.shape[begin_norm_axis:], eps=epsilon)


def cross_entropy(torch, logits, label):
    label = label.movedim(-1, 1) if label.is_floating_point() else label
    return torch.nn.functional.cross_entropy(logits.movedim(-1, 1), label, reduction="none")


def scale_tril(torch, x, diagonal=0, fill_value=0, scale=1):
    return (x * scale).tril(diagonal) + torch.full_like(x, fill_value).triu(diagonal + 1)


def masked_softmax(torch, x, mask, fill_value=0.0, scale=1.0):
    return (x * scale).masked_fill(mask == 0, fill_value).softmax(-1)


def with_dropout(torch, x, mask, p=0.5, training=True, **options):
    weights = masked_softmax(torch, x, mask, **options)
    return torch.dropout(weights, p, training), weights.clone()


def tril_softmax(torch, x, p, diagonal, tril_scale_value, tril_fill_value=0.0):
    weights = scale_tril(torch, x, diagonal, tril_fill_value, tril_scale_value).softmax(-1)
    return weights * (1 - p), weights


def glu(torch, x, w, b=None, v=None, c=None, activation="none"):
    F = torch.nn.functional
    gates = {"none": torch.clone, "fast_gelu": lambda gate: fast_gelu(torch, gate)}
    halves = F.linear(x, w, b).chunk(2, -1) if v is None else (F.linear(x, w, b), F.linear(x, v, c))
    return halves[0] * (gates.get(activation) or getattr(F, activation))(halves[1])


def pair_products(torch, features, output_concat=None, self_interaction=False, output_padding=0):
    rows = torch.cat(features, 1).unbind(1)
    pairs = [(a, b) for i, a in enumerate(rows) for b in rows[: i + self_interaction]]
    products = torch.stack([(a * b).sum(1) for a, b in pairs], 1)
    parts = [output_concat, products, torch.zeros(len(products), output_padding)]
    return torch.cat([part for part in parts if part is not None], 1)


def mlp(torch, x, weights, biases, skip_final_activation=False):
    x = (x @ weights[0].T + biases[0]).relu() @ weights[1].T + biases[1]
    return x if skip_final_activation else x.relu()


def mlp_layer(flow, x, weights, biases, **options):
    module = flow.nn.FusedMLP(4, [5], 3, [0.5], 0.5, **options).eval()
    for name, tensor in zip(("weight_0", "weight_1", "bias_0", "bias_1"), weights + biases):
        delattr(module, name)
        setattr(module, name, tensor)
    return module(x)


CASES = [
    *[
        native(name, "clone", REAL)
        for name in ("identity", "amp_white_identity", "amp_black_identity")
    ],
    native(
        "cast", lambda torch, x, dtype: x.to(dtype), x=X, dtype=[DType("float64"), DType("int32")]
    ),
    native(
        "reshape", lambda torch, x, shape: x.reshape(shape), x=X, shape=(-1, 2), contiguous=True
    ),
    native("transpose", lambda torch, x, perm: x.permute(perm), X, perm=(2, 0, 1)),
    native("transpose", "transpose", X, dim0=0, dim1=-1),
    native(
        "gather",
        lambda torch, x, indices, axis: x[(slice(None),) * (axis % 3) + (indices.long(),)].clone(),
        X + ints((2, 3, 4)),
        typed("int32 int64", (), (0,), (2, 3), low=0),
        axis=[0, 1, -1],
    ),
    native(
        "pad", "nn.functional.pad", X, pad=(1, 2), mode=[OMITTED, "constant"], value=[OMITTED, 2.0]
    ),
    native("relu", "nn.functional.relu", X, inplace=[OMITTED, True]),
    native("gelu", "nn.functional.gelu", X),
    native("fast_gelu", fast_gelu, X),
    native("softmax", "softmax", X, dim=[0, -1]),
    native("trunc_divide", lambda torch, x, y: x.div(y, rounding_mode="trunc"), X, [0.3, *like()]),
    native("gelu_with_approximate", lambda torch, x, _: fast_gelu(torch, x), X, "tanh"),
    native("reshape_like", "Tensor.reshape_as", X, floats((6, 4))),
    native(
        "reduce_sum_like",
        lambda torch, x, like, axis: x.sum(axis).reshape_as(like),
        X,
        floats((3,), (1, 3, 1)),
        (0, 2),
    ),
    native("slice_update", slice_update, X, floats((1, 3, 2)), (1, 0, 1), (2, 3, 4), (1, 1, 2)),
    native(
        "arg_sort",
        lambda torch, x, way: x.argsort(descending=way == "DESCENDING", stable=True).int(),
        X,
        ["ASCENDING", "DESCENDING"],
    ),
    native(
        "fused_matmul_bias",
        lambda torch, x, w, b, more, alpha=1, beta=1: alpha * x @ w.T + b + beta * more,
        X,
        floats((5, 4)),
        floats((5,)),
        floats((2, 3, 5)),
        alpha=[OMITTED, 0.5],
        beta=[OMITTED, -2.0],
    ),
    native("bias_add", bias_add, X, floats((3,)), axis=[OMITTED, -2]),
    native("layer_norm", layer_norm, X, [1, 2, -1], 2, 0.1),
    native(
        "layer_norm_affine",
        lambda torch, x, gamma, beta, *rest: layer_norm(torch, x, *rest) * gamma + beta,
        X,
        floats((4,)),
        like(1),
        [1, 2],
        [2, -1],
        0.1,
    ),
    native(
        "rms_norm",
        lambda torch, x, weight, shape, epsilon=1e-6: torch.rms_norm(x, shape, weight, epsilon),
        X,
        [None, *floats((4,))],
        (4,),
        epsilon=[OMITTED, 0.1],
    ),
    native("sparse_softmax_cross_entropy", cross_entropy, X, ints((2, 3), low=0, high=4)),
    native(
        "softmax_cross_entropy",
        cross_entropy,
        floats((2, 2)),
        floats((2, 2), values=[[0.3, 0.7], [0, 1]], requires_grad=False),
    ),
    native("softmax_cross_entropy", cross_entropy, EACH_DTYPE, like(low=0, high=1)),
    # Fused ops. Dropout is certain at the rates 0 and 1.
    native(
        "fused_bias_add_gelu",
        lambda torch, *args, axis: torch.nn.functional.gelu(bias_add(torch, *args, axis)),
        EACH_DTYPE,
        like(shape=(4,)),
        axis=[2, -1],
    ),
    native(
        "fused_bias_add_dropout",
        lambda torch, *args, p, axis: bias_add(torch, *args, axis) * (1 - p),
        EACH_DTYPE,
        like(shape=(2,)),
        p=[0.0, 1.0],
        axis=0,
    ),
    native("fused_fast_gelu_mul", lambda torch, x, y: fast_gelu(torch, x) * y, REAL, like()),
    native("fused_glu", glu, X, floats((6, 4)), b=[OMITTED, *floats((6,))], activation=ACTIVATIONS),
    native("fused_glu", glu, X, floats((3, 4)), floats((3,)), like(1), [None, *like(2)], "silu"),
    native(
        "fused_scale_tril",
        scale_tril,
        EACH_DTYPE + ints((3, 3), (0, 2)),
        diagonal=[OMITTED, -1, 2],
        fill_value=[OMITTED, -7],
        scale=[OMITTED, 3],
    ),
    native("fused_scale_mask_softmax", masked_softmax, EACH_DTYPE, MASK, **SOFTMAX),
    native(
        "fused_scale_mask_softmax",
        masked_softmax,
        tensors([inf, 1, 2]),
        tensors([0, 1, 1], dtype="bool"),
        fill_value=-inf,
    ),
    native(
        "fused_scale_mask_softmax_dropout",
        with_dropout,
        X,
        MASK,
        **SOFTMAX,
        p=[0.0, 1.0],
        training=[OMITTED, False],
    ),
    native(
        "fused_bias_add_scale_mask_softmax_dropout",
        lambda torch, x, bias, mask, **options: with_dropout(torch, x + bias, mask, **options),
        X,
        floats((1, 3, 4), (4,)),
        MASK,
        **SOFTMAX,
        training=False,
    ),
    native(
        "fused_scale_tril_softmax_mask_scale",
        tril_softmax,
        EACH_DTYPE,
        p=[0.0, 1.0],
        diagonal=[0, 1, -1],
        tril_scale_value=2.0,
        tril_fill_value=[OMITTED, -1e4],
    ),
    native(
        "fused_cross_feature_interaction",
        lambda torch, x, weight, x_0, bias, _: x @ weight.T * x_0 + bias + x,
        floats((2, 4)),
        floats((1, 4)),
        like(),
        floats((4,)),
        "vector",
    ),
    native(
        "fused_cross_feature_interaction",
        lambda torch, x, weight, x_0, bias, _: (x @ weight.T + bias) * x_0 + x,
        floats((2, 4)),
        floats((4, 4)),
        like(),
        floats((4,)),
        "matrix",
    ),
    native(
        "fused_dot_feature_interaction",
        pair_products,
        FEATURES,
        output_concat=[OMITTED, *floats((2, 3))],
        self_interaction=[OMITTED, True],
        output_padding=[OMITTED, 2],
    ),
    native(
        "fused_dot_feature_interaction",
        lambda torch, features, pooling: pair_products(torch, features).sum(1, keepdim=True),
        FEATURES,
        pooling="sum",
    ),
    native("fused_mlp", mlp, floats((2, 4)), WEIGHTS, BIASES, [False, True]),
    native(
        "fused_mlp",
        mlp,
        floats((0, 4)),
        WEIGHTS,
        BIASES,
        False,
        unlike_oneflow="it leaves the gradients for an empty batch unset",
    ),
    Case(
        mlp_layer,
        floats((2, 4)),
        WEIGHTS,
        BIASES,
        skip_final_activation=[OMITTED, True],
        name="nn.FusedMLP in eval mode",
        reference=mlp,
    ),
    # Bad input.
    refused(
        IndexError,
        "index 3 is out of bounds for axis 1",
        "gather",
        X,
        tensors([3], dtype="int64"),
        1,
        unlike_oneflow="it gives zeros",
    ),
    refused(
        RuntimeError, r"\(4,\) does not fit axis 1", "fused_bias_add_gelu", X, floats((4,)), axis=1
    ),
    refused(
        RuntimeError, r"must be \(3, 4\)", "layer_norm_affine", X, floats((4,)), like(1), 1, 1, 0.1
    ),
    refused(RuntimeError, "normalized_shape", "rms_norm", X),
    refused(RuntimeError, r"\(2, 3, 4\) and \(4,\)", "softmax_cross_entropy", X, floats((4,))),
    refused(ValueError, "'tanh'", "fused_glu", X, floats((6, 4)), activation="tanh"),
    refused(RuntimeError, "even number of rows", "fused_glu", X, floats((5, 4))),
    refused(RuntimeError, r"mask of shape \(3,\)", "fused_scale_mask_softmax", X, bools((3,))),
    refused(
        RuntimeError,
        "'vector', but got",
        "fused_cross_feature_interaction",
        floats((4, 4)),
        like(),
        like(),
        floats((4,)),
        "vector",
    ),
    refused(
        ValueError,
        "no other option",
        "fused_dot_feature_interaction",
        FEATURES,
        self_interaction=True,
        pooling="sum",
    ),
    refused(RuntimeError, "2, 1 and 2", "fused_mlp", floats((2, 4)), WEIGHTS, BIASES[:1], False),
    Refused(ValueError, "a dropout rate each", "nn.FusedMLP", 4, (5, 5), 3, (0.5,)),
]
