"""`flow._C`'s pieces of the complete IoU, against formulas on whole boxes."""

import math

from harness import Case, like, typed

SIZES = typed("float32 float64", (4, 1), low=0.2)


def box(name, reference, count, *rest):
    others = [like() for _ in range(count - 1)]
    return Case(f"_C.fused_get_{name}", SIZES, *others, *rest, reference=reference)


def corners(torch, x1, y1, w1, h1, x2, y2, w2, h2):
    centres = torch.stack([x1, x1, y1, y1, x2, x2, y2, y2])
    reaches = torch.stack([-w1, w1, -h1, h1, -w2, w2, -h2, h2])
    return (centres + 0.5 * reaches).unbind()


def by_axis(torch, edges):
    """The low and the high edges, each by axis and then by box."""
    return torch.stack(edges).unflatten(0, (2, 2, 2)).unbind(2)


def intersection(torch, *edges):
    low, high = by_axis(torch, edges)
    return (high.amin(1) - low.amax(1)).clamp(min=0).prod(0)


def diagonal(torch, *edges_and_eps):
    low, high = by_axis(torch, edges_and_eps[:-1])
    return (high.amax(1) - low.amin(1)).square().sum(0) + edges_and_eps[-1]


def distance(torch, *edges):
    centres = sum(by_axis(torch, edges)) / 2
    return centres.diff(dim=1).square().sum((0, 1))


def angle(torch, w1, h1, w2, h2, eps):
    return ((torch.atan2(w1, h1 + eps) - torch.atan2(w2, h2 + eps)) / (math.pi / 2)) ** 2


def complete(torch, v, iou, rho2, c2, eps):
    with torch.no_grad():
        alpha = v / (1 + eps - iou + v)
    return iou - rho2 / c2 - alpha * v, alpha


CASES = [
    box("boundding_boxes_coord", corners, 8),
    box("intersection_area", intersection, 8),
    box("convex_diagonal_squared", diagonal, 8, 0.1),
    box("center_dist", distance, 8),
    box("iou", lambda torch, w, h, v, g, both, eps: both / (w * h + v * g + eps - both), 5, 9.0),
    box("ciou_diagonal_angle", angle, 4, 0.1),
    box("ciou_result", complete, 4, 9.0),
]
