from harness import OMITTED, UNCHECKED, floats, functional, layer, refused, tensors, typed

LINE, IMAGE, VOLUME = floats((2, 2, 5)), floats((2, 2, 5, 4)), floats((1, 2, 3, 4, 2))
CORNERS = [OMITTED, False, True]
SCALES = [2, 3.0, 1.7, 0.6]
RECOMPUTE = [OMITTED, True]
PADDINGS = ["zeros", "border", "reflection"]
POINTS = floats((2, 3, 2, 2), low=-1.3, high=1.3) + floats((2, 3, 2, 2), low=-6, high=6)


def ties_away_from_zero(torch, x, grid, mode, padding_mode, align_corners):
    """The only tie below zero in these rows is that of -1 without aligned corners."""
    nudge = torch.where(grid > -1, 1e-4, -1e-4)
    return torch.nn.functional.grid_sample(x, grid + nudge, mode, padding_mode, align_corners)


def volume_of_the_same_size(torch, x, scale_factor, mode):
    """PyTorch would copy, so this resizes a volume whose last planes are repeated, and crops."""
    wider = torch.nn.functional.pad(x, (0, 6) * 3, "replicate")
    result = torch.nn.functional.interpolate(wider, None, scale_factor, mode)
    return result[(..., *map(slice, x.shape[2:]))].clone()


def sized_like(torch, x, like, **options):
    return torch.nn.functional.interpolate(x, like.shape[2:], **options)


def by_function(name):
    def reference(torch, *inputs, **options):
        return getattr(torch.nn.functional, name)(*inputs, **options)

    return reference


CASES = [
    functional("interpolate", LINE + IMAGE + VOLUME, size=[1, 3, 7], mode=["nearest", "area"]),
    functional(
        "interpolate",
        LINE + IMAGE + VOLUME,
        scale_factor=[2, 3.0, 1.7],
        recompute_scale_factor=RECOMPUTE,
    ),
    functional("interpolate", floats((0, 2, 3, 3)) + typed("uint8 float16", (1, 1, 2, 3)), (4, 5)),
    *[
        functional("interpolate", input, mode=mode, align_corners=CORNERS, **options)
        for mode, input in (
            ("linear", LINE),
            ("bilinear", IMAGE),
            ("bicubic", IMAGE),
            ("trilinear", VOLUME),
        )
        for options in (
            {"size": [1, 3, 7]},
            {"scale_factor": SCALES, "recompute_scale_factor": RECOMPUTE},
        )
    ],
    functional("interpolate", LINE + IMAGE + VOLUME, size=[1, 3, 7, 10], mode="nearest-exact"),
    functional("interpolate", LINE + IMAGE, scale_factor=[2, 1.7, 0.6], mode="nearest-exact"),
    *[
        functional(
            "interpolate",
            floats((2, 2, 9, 7)),
            mode=["bilinear", "bicubic"],
            align_corners=CORNERS,
            antialias=True,
            **options,
        )
        for options in ({"size": [(2, 3), (4, 11), (9, 3)]}, {"scale_factor": [0.4, 1.7]})
    ],
    functional("interpolate", floats((1, 2, 9, 7)), [(4, 11), 3], mode="lanczos", antialias=True),
    refused(ValueError, "antialias=True", "interpolate", IMAGE, 2, antialias=True),
    refused(ValueError, "antialias=False", "interpolate", IMAGE, 2, mode="lanczos"),
    functional(
        "upsample",
        typed("float32 float64", (1, 2, 3, 4)),
        None,
        (2, 1.5),
        "bilinear",
        [False, True],
        reference="nn.functional.interpolate",
    ),
    functional(
        "affine_grid", typed("float32 float64", (2, 2, 3)), [(2, 1, 3, 4), (2, 3, 1, 2)], CORNERS
    ),
    functional("affine_grid", floats((1, 3, 4)), (1, 1, 2, 3, 4), CORNERS),
    *[
        functional(
            "grid_sample",
            IMAGE + floats((2, 2, 1, 3)),
            POINTS,
            mode,
            PADDINGS,
            [False, True],
            second_order=False,
        )
        for mode in ("bilinear", "nearest", "bicubic")
    ],
    functional(
        "grid_sample",
        VOLUME,
        floats((1, 2, 2, 3, 3)),
        ["bilinear", "nearest"],
        PADDINGS,
        [False, True],
        second_order=False,
    ),
    functional(
        "grid_sample",
        floats((1, 1, 3, 3)),
        tensors([[[[-1, 1], [0, 0], [0.5, -0.5]]]]),
        "bilinear",
        PADDINGS,
        True,
    ),
    *[
        functional(
            "grid_sample",
            floats((1, 1, 3, 3)),
            tensors([[[[-1, 0], [0, 0], [0.5, -0.5]]]]),
            "nearest",
            PADDINGS,
            corners,
            reference=ties_away_from_zero,
        )
        for corners in (False, True)
    ],
    functional(
        "interpolate",
        VOLUME,
        scale_factor=1.2,
        mode=["nearest", "trilinear"],
        reference=volume_of_the_same_size,
    ),
    functional(
        "interpolate_like",
        IMAGE,
        floats((1, 1, 7, 3)),
        mode=[OMITTED, "bilinear", "area"],
        reference=sized_like,
    ),
    functional(
        "interpolate_like",
        LINE,
        floats((1, 1, 8)),
        mode="linear",
        align_corners=CORNERS,
        reference=sized_like,
    ),
    layer("Upsample", IMAGE, scale_factor=[2, 1.5], mode=["nearest", "bicubic"]),
    *[
        layer(name, IMAGE, **options)
        for name in ("UpsamplingNearest2d", "UpsamplingBilinear2d")
        for options in ({"size": (7, 6)}, {"scale_factor": 2})
    ],
    layer(
        "Interpolate",
        LINE,
        scale_factor=1.7,
        mode="linear",
        recompute_scale_factor=RECOMPUTE,
        reference=by_function("interpolate"),
    ),
    layer(
        "AffineGrid",
        floats((2, 2, 3)),
        size=(2, 1, 3, 4),
        align_corners=[False, True],
        reference=by_function("affine_grid"),
    ),
    layer(
        "GridSample",
        IMAGE,
        POINTS,
        mode="bicubic",
        padding_mode=PADDINGS,
        align_corners=True,
        reference=by_function("grid_sample"),
        second_order=False,
    ),
    functional(
        "interpolate",
        IMAGE,
        None,
        1.1,
        ["nearest", "bicubic"],
        reference=lambda torch, x, *_: x.clone(),
    ),
    # Bad input.
    refused(
        ValueError,
        "either size",
        "interpolate",
        IMAGE,
        [None, 2],
        [None],
        recompute_scale_factor=True,
    ),
    refused(ValueError, "size=2 and scale_factor=2", "interpolate", IMAGE, 2, 2),
    refused(ValueError, "'cubic'", "interpolate", IMAGE, 2, mode="cubic"),
    refused(ValueError, "align_corners", "interpolate", IMAGE, 2, align_corners=True),
    refused(RuntimeError, r"'bilinear'.*\(2, 2, 5\)", "interpolate", LINE, 2, mode="bilinear"),
    refused(
        RuntimeError,
        r"sizes \(5, 4\)",
        "interpolate",
        IMAGE,
        None,
        [0.1, (2, 2, 2)],
        unlike_oneflow=UNCHECKED,
    ),
    refused(
        RuntimeError,
        r"theta \(2, 2, 3\)",
        "affine_grid",
        floats((2, 2, 3)),
        [(3, 1, 2, 2), (2, 1, 2, 2, 2)],
    ),
    refused(
        RuntimeError,
        r"grid \(1, 3, 2, 2\)",
        "grid_sample",
        IMAGE,
        floats((1, 3, 2, 2)),
        unlike_oneflow=UNCHECKED,
    ),
    refused(
        ValueError,
        "'wrap'",
        "grid_sample",
        IMAGE,
        POINTS,
        padding_mode="wrap",
        unlike_oneflow=UNCHECKED,
    ),
    refused(RuntimeError, "differ in rank", "interpolate_like", IMAGE, LINE),
]
