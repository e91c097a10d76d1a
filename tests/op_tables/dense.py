from harness import OMITTED, Case, floats, functional, ints, layer, like, refused, tensors, typed

MODES = ["sum", "mean", "max"]
TABLE = floats((5, 3))
IDS, BAGS = ints((7,), low=0, high=5), ints((3, 2), low=0, high=5)
OFFSETS = tensors([0], [0, 2, 2, 5], [0, 3, 7], dtype="int64")
IMAGES = floats((2, 3, 4, 2))


def bags(*args, **options):
    return functional("embedding_bag", *args, **options, second_order=False)


def loaded_lazily(flow, x, weight, bias):
    module = flow.nn.LazyLinear(len(weight))
    module.load_state_dict({"weight": weight.detach(), "bias": bias.detach()})
    return module(x)


def mean_by_frequency(torch, ids, weight, **options):
    """PyTorch's own bags count the wrong ids on the CPU."""
    return torch.nn.functional.embedding(ids, weight, **options).mean(1)


CASES = [
    functional(
        "bilinear", floats((2, 3)), floats((2, 4)), floats((5, 3, 4)), [OMITTED, *floats((5,))]
    ),
    functional("bilinear", floats((3,), (0, 3), (2, 4, 3)), like(), floats((2, 3, 3))),
    functional("bilinear", typed("float64 float16", (2, 3)), like(), like(shape=(2, 3, 3))),
    *[bags(IDS, TABLE, OFFSETS, mode=mode, padding_idx=[OMITTED, 1, -1]) for mode in MODES],
    bags(BAGS, typed("float32 float64 float16", (5, 3)), mode=MODES),
    bags(IDS, TABLE, OFFSETS[2], mode=MODES, include_last_offset=True),
    bags(IDS, TABLE, OFFSETS, mode="sum", per_sample_weights=floats((7,))),
    bags(ints((0,)), TABLE, OFFSETS[0], mode=MODES),
    bags(tensors([[1, 0]], dtype="int64"), tensors([[1, 2], [1, 3]]), mode="max"),
    bags(BAGS, floats((5, 3), requires_grad=False), max_norm=1.0, norm_type=[1.0, 2.0]),
    bags(BAGS, TABLE, scale_grad_by_freq=True, reference=mean_by_frequency),
    bags(tensors([[4, 1], [0, 4], [4, 3]], dtype="int64"), TABLE, scale_grad_by_freq=True),
    functional("alpha_dropout", IMAGES, [0.0, 1.0], [False, True]),
    layer("Identity", IMAGES),
    layer("Flatten", IMAGES, start_dim=[OMITTED, 0], end_dim=[OMITTED, 2], contiguous=True),
    layer("Unflatten", IMAGES, dim=[2, -2], unflattened_size=[(2, 2), (-1, 1, 2)]),
    layer("Linear", IMAGES, in_features=2, out_features=3, bias=[OMITTED, False]),
    Case(loaded_lazily, IMAGES, floats((3, 2)), floats((3,)), name="nn.LazyLinear", reads=True),
    layer(
        "Bilinear",
        floats((2, 3)),
        floats((2, 4)),
        in1_features=3,
        in2_features=4,
        out_features=2,
        bias=[OMITTED, False],
    ),
    layer(
        "Embedding",
        BAGS,
        num_embeddings=5,
        embedding_dim=3,
        padding_idx=[OMITTED, 1],
        scale_grad_by_freq=[OMITTED, True],
        second_order=False,
    ),
    layer(
        "EmbeddingBag",
        IDS,
        OFFSETS,
        num_embeddings=5,
        embedding_dim=3,
        mode=MODES,
        padding_idx=[OMITTED, 1],
        second_order=False,
    ),
    *[
        layer(name, floats((2, 3, 2, 2, 2)[: rank + 2]), p=0.3, training=False)
        for name, rank in {
            "Dropout": 1,
            "AlphaDropout": 1,
            "Dropout1d": 1,
            "Dropout2d": 2,
            "Dropout3d": 3,
        }.items()
    ],
    # Bad input.
    refused(
        RuntimeError,
        r"weight \(5, 4, 3\)",
        "bilinear",
        floats((2, 3)),
        floats((2, 4)),
        floats((5, 4, 3)),
    ),
    refused(
        RuntimeError,
        "rise from 0",
        "embedding_bag",
        IDS,
        TABLE,
        tensors([1, 2], [0, 3, 2], [0, 8], dtype="int64"),
    ),
    refused(IndexError, "id 5", "embedding_bag", tensors([[5]], dtype="int64"), TABLE),
    refused(ValueError, "offsets", "embedding_bag", IDS, TABLE),
    refused(ValueError, "'min'", "embedding_bag", BAGS, TABLE, mode="min"),
    refused(
        ValueError, "mode 'sum'", "embedding_bag", BAGS, TABLE, per_sample_weights=floats((3, 2))
    ),
]
