from harness import OMITTED, floats, functional, refused, tensors, typed

LINE, IMAGE, VOLUME = floats((2, 2, 5)), floats((2, 2, 5, 4)), floats((1, 2, 3, 4, 2))
CORNERS = [OMITTED, False, True]
SCALES = [2, 3.0, 1.7, 0.6]
RECOMPUTE = [OMITTED, True]
PADDINGS = ["zeros", "border", "reflection"]
POINTS = floats((2, 3, 2, 2), low=-1.3, high=1.3) + floats((2, 3, 2, 2), low=-6, high=6)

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
        ["bilinear", "nearest"],
        PADDINGS,
        True,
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
    refused(RuntimeError, r"sizes \(5, 4\)", "interpolate", IMAGE, None, [0.1, (2, 2, 2)]),
    refused(
        RuntimeError,
        r"theta \(2, 2, 3\)",
        "affine_grid",
        floats((2, 2, 3)),
        [(3, 1, 2, 2), (2, 1, 2, 2, 2)],
    ),
    refused(RuntimeError, r"grid \(1, 3, 2, 2\)", "grid_sample", IMAGE, floats((1, 3, 2, 2))),
    refused(ValueError, "'wrap'", "grid_sample", IMAGE, POINTS, padding_mode="wrap"),
]
