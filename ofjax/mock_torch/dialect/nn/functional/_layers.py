"""Functionals whose arguments or defaults are other in PyTorch."""

from collections.abc import Callable, Sequence
from typing import Any

from ofjax._tensor import Tensor
from ofjax.core.dtype import DType
from ofjax.core.size import Dims
from ofjax.functions.keywords import keywords
from ofjax.nn import functional as F
from ofjax.nn.functional import pooling
from ofjax.nn.functional.similarity import cosine
from ofjax.nn.functional.spatial import PerAxis, with_rank


def _with_stacklevel(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def form(
        input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: DType | None = None
    ) -> Tensor:
        return function(input, dim, dtype)

    form.__name__ = form.__qualname__ = function.__name__
    form.__doc__ = function.__doc__
    return form


softmax = _with_stacklevel(F.softmax)
log_softmax = _with_stacklevel(F.log_softmax)
softmin = _with_stacklevel(F.softmin)


def gumbel_softmax(
    logits: Tensor, tau: float = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1
) -> Tensor:
    """A softened draw from the classes along `dim`. As in PyTorch, `eps` has no effect."""
    return F.gumbel_softmax(logits, tau, dim, hard)


@keywords()
def normalize(input: Tensor, p: float = 2.0, dim: Dims = 1, eps: float = 1e-12) -> Tensor:
    """Divide by the p-norm along `dim`, or by `eps` where that is larger."""
    return F.normalize(input, p, dim, eps, use_l2_norm_kernel=False)


def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine between the vectors along `dim`. Each norm counts as no less than `eps`."""
    return cosine(x1, x2, dim, eps, floors_each=True)


def rms_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    """Divide by the root mean square, then scale. The default `eps` is the machine's."""
    return F.rms_norm(input, normalized_shape, weight, eps)


def max_pool(
    rank: int,
    input: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The maximum of each window. `ceil_mode` comes before `return_indices`."""
    window = kernel_size, stride, padding, dilation
    return pooling.max_pool(rank, input, *window, return_indices, ceil_mode)


max_pool1d = with_rank(max_pool, 1)
max_pool2d = with_rank(max_pool, 2)
max_pool3d = with_rank(max_pool, 3)
