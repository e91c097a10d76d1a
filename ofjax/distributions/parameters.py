"""Reading the parameters of a distribution."""

from ofjax._tensor import Tensor
from ofjax.core.dtype import FloatInfo, get_default_dtype
from ofjax.functions.broadcasting import broadcast_tensors
from ofjax.functions.creation import full


def broadcast_all(*parameters: Tensor | float) -> tuple[Tensor, ...]:
    """Views of one shape. A number takes after the first tensor, but is never an integer."""
    first = next((p for p in parameters if isinstance(p, Tensor)), None)
    dtype = first.dtype if first is not None and first.is_floating_point() else get_default_dtype()
    device = None if first is None else first._place.whole
    return broadcast_tensors(
        *[p if isinstance(p, Tensor) else full((), p, dtype, device) for p in parameters]
    )


def probs_or_logits(probs: Tensor | float | None, logits: Tensor | float | None) -> Tensor:
    """The one of the two that is given."""
    given = [parameter for parameter in (probs, logits) if parameter is not None]
    if len(given) != 1:
        raise ValueError("exactly one of probs and logits must be given")
    return broadcast_all(*given)[0]


def clamp_probs(probs: Tensor) -> Tensor:
    """Keep probabilities off 0 and 1, so that their logits are finite."""
    eps = FloatInfo(probs.dtype).eps
    return probs.clamp(eps, 1 - eps)
