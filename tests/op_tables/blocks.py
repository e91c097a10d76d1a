from harness import OMITTED, UNCHECKED, Case, floats, functional, ints, layer, refused, typed

INPUTS = {1: floats((2, 2, 4)), 2: floats((2, 2, 4, 3)), 3: floats((1, 2, 3, 3, 4))}
IMAGES = floats((2, 2, 5, 4))
WINDOW = {
    "dilation": [OMITTED, (2, 1)],
    "padding": [OMITTED, 1, (0, 2)],
    "stride": [OMITTED, 2, (1, 3)],
}
MISREAD = "OneFlow misreads this layout"


def fold_what_unfold_gives(flow, x, kernel_size, **window):
    F = flow.nn.functional
    return F.fold(F.unfold(x, kernel_size, **window), tuple(x.shape[-2:]), kernel_size, **window)


def shuffle(torch, x, h_upscale_factor, w_upscale_factor):
    a, b = h_upscale_factor, w_upscale_factor
    result = x.new_zeros(len(x), x.shape[1] // (a * b), x.shape[2] * a, x.shape[3] * b)
    for i in range(a * b):
        result[:, :, i // b :: a, i % b :: b] = x[:, i :: a * b]
    return result


def paddings(rank, x):
    widths = [1, (2, 0, 1, 2, 0, 1)[: 2 * rank]]
    return [
        layer(f"ConstantPad{rank}d", x, padding=[*widths, (-1, 2) * rank], value=[0, 2.5]),
        layer(f"ReflectionPad{rank}d", x, padding=widths),
        layer(f"ReplicationPad{rank}d", x, padding=widths),
    ]


CASES = [
    *[row for rank, x in INPUTS.items() for row in paddings(rank, x)],
    layer("ZeroPad1d", INPUTS[1], padding=[2, (1, -1)]),
    layer("ZeroPad3d", INPUTS[3], padding=[1, (1, 0, 2, -1, 0, 1)]),
    layer("ZeroPad2d", INPUTS[2] + ints((3, 2)), padding=[2, (1, 0, 2, -1)]),
    Case("pad", INPUTS[2], (1, 2, 0, 1), ["constant", "reflect"], reference="nn.functional.pad"),
    functional("unfold", IMAGES + floats((2, 5, 4), (0, 2, 5, 4)), [1, 2, (3, 2)], **WINDOW),
    functional(
        "unfold", typed("float64 float16 bfloat16 complex64", (1, 2, 4, 4)), 2, stride=[1, 2]
    ),
    functional(
        "fold",
        typed("float32 float64 float16 complex64", (2, 8, 6)) + floats((8, 6), (0, 4, 6)),
        (3, 4),
        2,
    ),
    Case(
        fold_what_unfold_gives,
        IMAGES,
        [1, 2, (3, 2)],
        **WINDOW,
        name="nn.functional.fold of unfold",
    ),
    functional(
        "unfold",
        IMAGES,
        2,
        data_format="channels_last",
        unlike_oneflow=MISREAD,
        reference=lambda torch, x, size, **_: torch.nn.functional.unfold(x.movedim(-1, 1), size),
    ),
    functional(
        "fold",
        floats((1, 8, 6)),
        (3, 4),
        2,
        data_format="channels_last",
        unlike_oneflow=MISREAD,
        reference=lambda torch, *args, **_: torch.nn.functional.fold(*args).movedim(1, -1),
    ),
    layer("Unfold", IMAGES, kernel_size=(2, 3), **WINDOW),
    layer(
        "Fold",
        floats((2, 8, 6)),
        output_size=(3, 5),
        kernel_size=2,
        dilation=(2, 1),
        padding=1,
        stride=2,
    ),
    functional(
        "pixel_shuffle",
        floats((2, 8, 2, 3), (4, 1, 2), (2, 1, 4, 1, 2)) + ints((4, 2, 2)),
        [1, 2],
    ),
    functional(
        "pixel_unshuffle",
        floats((2, 3, 2, 4), (1, 4, 2), (2, 1, 1, 2, 2)) + ints((1, 2, 2)),
        [1, 2],
    ),
    layer("PixelShuffle", floats((2, 8, 2, 3)), upscale_factor=2),
    layer(
        "PixelShuffle",
        floats((2, 12, 2, 3)),
        h_upscale_factor=[1, 2],
        w_upscale_factor=3,
        reference=shuffle,
    ),
    layer("PixelUnshuffle", floats((2, 2, 6, 3)), downscale_factor=3),
    # Bad input.
    refused(
        RuntimeError,
        "does not fit",
        "unfold",
        IMAGES,
        9,
        unlike_oneflow=UNCHECKED,
    ),
    refused(
        RuntimeError, r"\(2, 3\) positions", "fold", floats((1, 8, 5), (1, 7, 6), (6,)), (3, 4), 2
    ),
    refused(RuntimeError, "int64", "fold", ints((1, 4, 1)), 2, 2),
    refused(RuntimeError, r"blocks of \(2, 2\)", "pixel_shuffle", IMAGES + floats((4, 4)), 2),
    refused(RuntimeError, r"blocks of \(2, 2\)", "pixel_unshuffle", IMAGES, 2),
]
