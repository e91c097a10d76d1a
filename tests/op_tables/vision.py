import itertools
import math

from harness import OMITTED, Case, Refused, floats, functional, like, refused, tensors, typed

IMAGES = floats((2, 4, 5, 4))
ROIS = tensors(
    [[0, 0.3, 0.2, 3.1, 4.4], [1, 1, 1, 1.2, 1.1], [1, 2.6, 3.3, 0.4, 0.1], [0, 2, 2, 2, 2]],
    [[1, -3.3, -2.2, 7.4, 9.1], [0, -60.3, -41.2, 50.4, 33.7], [1, 20, 20, 31, 32]],
) + floats((0, 5))
WRONG_GRADIENT = "OneFlow's gradients do not fit its own results, as with several filters"
BOXES = tensors(
    [
        [0, 0, 4, 4],
        [1, 0, 5, 4],
        [2, 0, 6, 4],
        [0, 0, 4, 2],
        [7, 7, 9, 9],
        [3, 3, 3, 3],
        [3, 3, 3, 3],
    ]
)


def deform(
    torch, x, offset, weight, bias=None, stride=(1, 1), padding=(0, 0), dilation=(1, 1), mask=None
):
    """Each tap weighs every pixel by a tent around the point that it reads."""
    taps = list(itertools.product(*map(range, weight.shape[2:])))
    shared = x.shape[1] // (offset.shape[1] // (2 * len(taps)))
    columns = []
    for channel, (number, tap) in itertools.product(range(x.shape[1]), enumerate(taps)):
        slot, tents = channel // shared * len(taps) + number, []
        for axis, place in enumerate(
            torch.meshgrid(*map(torch.arange, offset.shape[2:]), indexing="ij")
        ):
            start = place * stride[axis] - padding[axis] + tap[axis] * dilation[axis]
            distance = (start + offset[:, 2 * slot + axis])[..., None] - torch.arange(
                x.shape[2 + axis]
            )
            # At a whole pixel, the slope is the one towards the next.
            tents.append(
                (1 + distance) * ((distance >= -1) & (distance < 0))
                + (1 - distance) * ((distance >= 0) & (distance < 1))
            )
        column = torch.einsum("npqh,nhw,npqw->npq", tents[0], x[:, channel], tents[1])
        columns.append(column if mask is None else column * mask[:, slot])
    filters, groups = weight.flatten(1)[..., None, None], x.shape[1] // weight.shape[1]
    return torch.nn.functional.conv2d(torch.stack(columns, 1), filters, bias, groups=groups)


def native_deform(torch, x, weight, offset, mask, bias, *options):
    return deform(
        torch,
        x,
        offset,
        weight,
        bias,
        options[:2],
        options[2:4],
        options[4:6],
        mask if options[-1] else None,
    )


def bin_weights(low, high, length, bins, ratio, aligned):
    size = (high - low if aligned else max(high - low, 1)) / bins
    count = ratio if ratio > 0 else math.ceil(size)
    weights = [[0.0] * length for _ in range(bins)]
    for number, sample, pixel in itertools.product(range(bins), range(count), range(length)):
        point = low - aligned / 2 + size * (number + (sample + 0.5) / count)
        if -1 <= point <= length:
            weights[number][pixel] += (
                max(1 - abs(min(max(point, 0), length - 1) - pixel), 0) / count
            )
    return weights


def roi_align(torch, x, rois, scale, height, width, *options):
    results = [x[:0, :, :1, :1].expand(-1, -1, height, width)]
    for image, *box in rois.tolist():
        x1, y1, x2, y2 = (scale * coordinate for coordinate in box)
        rows = x.new_tensor(bin_weights(y1, y2, x.shape[2], height, *options))
        columns = x.new_tensor(bin_weights(x1, x2, x.shape[3], width, *options))
        results.append(rows @ x[None, int(image)] @ columns.T)
    return torch.cat(results)


def nms(torch, boxes, scores, threshold):
    def overlap(a, b):
        shared = (torch.minimum(a[2:], b[2:]) - torch.maximum(a[:2], b[:2])).clamp(min=0).prod()
        return shared / ((a[2:] - a[:2]).prod() + (b[2:] - b[:2]).prod() - shared)

    kept = []
    for index in scores.argsort(descending=True, stable=True).tolist():
        if not any(overlap(boxes[index], boxes[other]) > threshold for other in kept):
            kept.append(index)
    return torch.tensor(kept, dtype=torch.int32)


def deformed(*args, unlike=WRONG_GRADIENT, second_order=False, **options):
    return functional(
        "deform_conv2d",
        *args,
        **options,
        reference=deform,
        second_order=second_order,
        unlike_oneflow=unlike,
    )


STILL = tensors([[[[0] * 3] * 3] * 8])
OFFSET, WEIGHT = floats((2, 8, 4, 3)), floats((2, 4, 2, 2))
CASES = [
    deformed(
        IMAGES, OFFSET, floats((3, 4, 2, 2), (4, 2, 2, 2)), mask=[OMITTED, *floats((2, 4, 4, 3))]
    ),
    deformed(
        floats((1, 4, 5, 4)),
        floats((1, 16, 3, 2)),
        floats((4, 1, 2, 2)),
        floats((4,)),
        (2, 1),
        (1, 0),
        (1, 2),
        [None, *floats((1, 8, 3, 2))],
        unlike=None,
    ),
    deformed(
        typed("float64", (1, 2, 3, 3)),
        like(shape=(1, 4, 3, 2)),
        like(shape=(1, 2, 1, 2)),
        second_order=True,
    ),
    deformed(floats((1, 1, 2, 2)), STILL, floats((1, 1, 2, 2)), padding=(1, 1), unlike=None),
    deformed(IMAGES, floats((2, 16, 4, 3)), WEIGHT, floats((2,))),
    deformed(floats((0, 4, 5, 4)), floats((0, 8, 4, 3)), WEIGHT),
    Case(
        "deform_conv2d",
        IMAGES,
        WEIGHT,
        OFFSET,
        floats((2, 4, 4, 3)),
        floats((2,)),
        1,
        1,
        0,
        0,
        1,
        1,
        1,
        1,
        True,
        reference=native_deform,
        second_order=False,
        unlike_oneflow=WRONG_GRADIENT,
    ),
    *[
        Case(
            "roi_align",
            IMAGES,
            ROIS,
            [1.0, 0.7],
            [1, 3],
            2,
            ratio,
            aligned,
            reference=roi_align,
            second_order=aligned,
        )
        for ratio in ([1, 2], [0, -1])
        for aligned in (False, True)
    ],
    Case(
        "roi_align",
        typed("float64 float16", (1, 2, 3, 3)),
        like(shape=(1, 5), values=[[0, 0, 1, 3, 2]]),
        1.0,
        2,
        2,
        2,
        True,
        reference=roi_align,
    ),
    *[
        Case(
            name, BOXES, floats((7,)) + tensors([1] * 7), [0.0, 0.5, 0.7], reference=nms, reads=True
        )
        for name in ("nms", "Tensor.nms")
    ],
    Case("nms", floats((0, 4)), floats((0,)), 0.5, reference=nms, reads=True),
    # Bad input.
    refused(
        RuntimeError,
        r"offset to have shape \(2, 8, 4, 3\)",
        "deform_conv2d",
        IMAGES,
        floats((2, 8, 5, 4), (2, 9, 4, 3)),
        WEIGHT,
    ),
    refused(RuntimeError, "mask to have", "deform_conv2d", IMAGES, OFFSET, WEIGHT, mask=OFFSET),
    refused(RuntimeError, "does not fit", "deform_conv2d", IMAGES, OFFSET, floats((2, 3, 2, 2))),
    Refused(
        IndexError, "image 2", "roi_align", IMAGES, tensors([[2, 0, 0, 1, 1]]), 1.0, 1, 1, 2, True
    ),
    Refused(
        RuntimeError, r"rois \(3, 4\)", "roi_align", IMAGES, floats((3, 4)), 1.0, 1, 1, 2, True
    ),
    Refused(RuntimeError, r"\(7, 4\) and \(6,\)", "nms", BOXES, floats((6,)), 0.5),
]
