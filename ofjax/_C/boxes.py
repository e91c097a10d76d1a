"""The pieces of YOLOv5's box loss, and its moving average. The engine fuses them by itself.

Two boxes are given by their centres and sizes, `x`, `y`, `w` and `h`, or by their edges: `b1_x1` is
the first one's left edge, and `b2_y2` the second one's lower edge.
"""

import math
from collections.abc import Sequence

from ofjax._tensor import Tensor
from ofjax.core.autodiff.grad_mode import no_grad
from ofjax.core.tensor.base import require_tensors


def fused_get_boundding_boxes_coord(
    x1: Tensor, y1: Tensor, w1: Tensor, h1: Tensor, x2: Tensor, y2: Tensor, w2: Tensor, h2: Tensor
) -> tuple[Tensor, ...]:
    """The left, right, upper and lower edges of the first box, and then those of the second."""
    require_tensors(x1, y1, w1, h1, x2, y2, w2, h2)
    spans = (x1, w1), (y1, h1), (x2, w2), (y2, h2)
    return tuple(edge for mid, size in spans for edge in (mid - size / 2, mid + size / 2))


def fused_get_intersection_area(
    b1_x1: Tensor,
    b1_x2: Tensor,
    b2_x1: Tensor,
    b2_x2: Tensor,
    b1_y1: Tensor,
    b1_y2: Tensor,
    b2_y1: Tensor,
    b2_y2: Tensor,
) -> Tensor:
    """The area that two boxes share."""
    require_tensors(b1_x1, b1_x2, b2_x1, b2_x2, b1_y1, b1_y2, b2_y1, b2_y2)
    width = b1_x2.minimum(b2_x2) - b1_x1.maximum(b2_x1)
    height = b1_y2.minimum(b2_y2) - b1_y1.maximum(b2_y1)
    return width.relu() * height.relu()


def fused_get_iou(
    w1: Tensor, h1: Tensor, w2: Tensor, h2: Tensor, inter: Tensor, eps: float
) -> Tensor:
    """The shared area `inter` over the area that either box covers."""
    require_tensors(w1, h1, w2, h2, inter)
    return inter / (w1 * h1 + w2 * h2 - inter + eps)


def fused_get_convex_diagonal_squared(
    b1_x1: Tensor,
    b1_x2: Tensor,
    b2_x1: Tensor,
    b2_x2: Tensor,
    b1_y1: Tensor,
    b1_y2: Tensor,
    b2_y1: Tensor,
    b2_y2: Tensor,
    eps: float,
) -> Tensor:
    """The squared diagonal of the smallest box around both, plus `eps`."""
    require_tensors(b1_x1, b1_x2, b2_x1, b2_x2, b1_y1, b1_y2, b2_y1, b2_y2)
    width = b1_x2.maximum(b2_x2) - b1_x1.minimum(b2_x1)
    height = b1_y2.maximum(b2_y2) - b1_y1.minimum(b2_y1)
    return width.square() + height.square() + eps


def fused_get_center_dist(
    b1_x1: Tensor,
    b1_x2: Tensor,
    b2_x1: Tensor,
    b2_x2: Tensor,
    b1_y1: Tensor,
    b1_y2: Tensor,
    b2_y1: Tensor,
    b2_y2: Tensor,
) -> Tensor:
    """The squared distance between the centres."""
    require_tensors(b1_x1, b1_x2, b2_x1, b2_x2, b1_y1, b1_y2, b2_y1, b2_y2)
    across, down = b2_x1 + b2_x2 - b1_x1 - b1_x2, b2_y1 + b2_y2 - b1_y1 - b1_y2
    return (across.square() + down.square()) / 4


def fused_get_ciou_diagonal_angle(
    w1: Tensor, h1: Tensor, w2: Tensor, h2: Tensor, eps: float
) -> Tensor:
    """The squared angle between the boxes' diagonals, in right angles."""
    require_tensors(w1, h1, w2, h2)
    angle = (w2 / (h2 + eps)).atan() - (w1 / (h1 + eps)).atan()
    return angle.square() * (4 / math.pi**2)


def fused_get_ciou_result(
    v: Tensor, iou: Tensor, rho2: Tensor, c2: Tensor, eps: float
) -> tuple[Tensor, Tensor]:
    """The complete IoU, and the weight that it gives the angle `v`, which has no gradient."""
    require_tensors(v, iou, rho2, c2)
    alpha = (v / (v - iou + (1 + eps))).detach()
    return iou - (rho2 / c2 + v * alpha), alpha


@no_grad()
def multi_tensor_yolov5_weight_update(
    model: Sequence[Tensor], model_update: Sequence[Tensor], d: float
) -> None:
    """Move each average in `model` towards its tensor in `model_update`, keeping the share `d`."""
    require_tensors(*model, *model_update)
    shapes = [[tensor._shape for tensor in each] for each in (model, model_update)]
    if shapes[0] != shapes[1]:
        raise RuntimeError(f"the averages have the shapes {shapes[0]}, and the tensors {shapes[1]}")
    for average, tensor in zip(model, model_update):
        average.copy_(average * d + (1 - d) * tensor)
