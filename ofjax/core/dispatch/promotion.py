"""Which dtype an op computes in."""

from functools import reduce
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from ofjax.core.dtype import of_numpy
from ofjax.engine.value import Spec
from ofjax_ops.declaration import Cast, Op, Precision

_FLOAT32 = np.dtype(np.float32)
_COMPLEX64 = np.dtype(np.complex64)
_FLOATING, _COMPLEX = 2, 3
_TENSOR, _ZERO_DIM, _SCALAR = range(3)

default_float = _FLOAT32
"""What integers become beside a Python float, or in a division. `plan.promote_to` sets it."""


class Kind(NamedTuple):
    """All that promotion knows of an operand: its dtype, and how much say it has."""

    dtype: np.dtype
    tier: int


def kind_of(spec: Spec) -> Kind:
    """Tensors outrank 0-d tensors, which outrank Python scalars."""
    return Kind(spec.dtype, _SCALAR if spec.place is None else _TENSOR if spec.shape else _ZERO_DIM)


def is_inexact(dtype: np.dtype) -> bool:
    """Whether this is a floating-point or complex dtype: one that has gradients."""
    return bool(jnp.issubdtype(dtype, jnp.inexact))


def category(dtype: np.dtype) -> int:
    """0 for bool, 1 for integers, 2 for floats and 3 for complex numbers."""
    if is_inexact(dtype):
        return _COMPLEX if dtype.kind == "c" else _FLOATING
    return int(dtype.kind != "b")


def under_autocast(op: Op, kind: Kind, half: np.dtype) -> Kind:
    """What an operand is converted to first, by an op that has a `precision`."""
    if category(kind.dtype) != _FLOATING or kind.dtype.itemsize > _FLOAT32.itemsize:
        return kind
    return Kind(half if op.precision is Precision.HALF else _FLOAT32, kind.tier)


def promote(kinds: list[Kind]) -> np.dtype:
    """The operands' common dtype. A lower tier counts only if it is of a higher category."""
    highest = max(category(kind.dtype) for kind in kinds)
    # Floats have a say in the precision of a complex result.
    candidates = [kind for kind in kinds if category(kind.dtype) >= min(highest, _FLOATING)]
    tier = min(kind.tier for kind in candidates)
    common = reduce(jnp.promote_types, [kind.dtype for kind in candidates if kind.tier == tier])
    if tier == _SCALAR and highest >= _FLOATING:
        common = default_float
    return jnp.promote_types(common, _COMPLEX64) if highest == _COMPLEX else common


def choose_dtypes(op: Op, kinds: list[Kind]) -> tuple[np.dtype | None, np.dtype | None]:
    """The dtype that operands are cast to, and the one that floating results are rounded to."""
    if op.cast is Cast.NONE:
        return None, None
    if op.cast is Cast.FIRST:
        return kinds[0].dtype, None
    if op.cast is Cast.MATCH:
        if len({kind.dtype for kind in kinds}) > 1:
            dtypes = " and ".join(str(of_numpy(kind.dtype)) for kind in kinds)
            raise RuntimeError(
                f"{op.name}: the operands must have one dtype, but have {dtypes}. "
                "Convert them with .to(dtype) or .float()."
            )
        return None, None
    common = promote(kinds)
    if not is_inexact(common):
        if op.cast is Cast.COMPARE and any(kind.tier == _SCALAR for kind in kinds):
            return np.dtype(np.int64), None
        if op.cast is not Cast.FLOAT:
            return common, None
        common = default_float
    if op.cast in (Cast.ARITHMETIC, Cast.FLOAT) and common.itemsize < _FLOAT32.itemsize:
        return _FLOAT32, common
    return common, None
