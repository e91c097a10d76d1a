"""Maps from any matrix to one with orthonormal columns. A wide matrix counts as its transpose."""

import numpy as np

from ofjax._tensor import Tensor
from ofjax.core.size import Shape
from ofjax.functions.creation import eye
from ofjax.functions.decomposition import qr
from ofjax.functions.shape import cat
from ofjax.functions.solving import solve
from ofjax.nn.functional import pad
from ofjax.nn.modules.module import Module

# Fixed, so that no value is read. In float64, they serve for norms up to several thousand.
_SQUARINGS, _TERMS = 16, 8


def _identity(like: Tensor) -> Tensor:
    return eye(*like.shape[-2:], dtype=like.dtype, device=like._place.whole)


def _skew(x: Tensor) -> Tensor:
    rows, columns = x.shape[-2:]
    lower = pad(x.tril(), (0, rows - columns))
    return lower - lower.transpose(-1, -2)


def _by_exponential(x: Tensor) -> Tensor:
    small = _skew(x).double() / 2**_SQUARINGS
    result = identity = _identity(small)
    for term in range(_TERMS, 0, -1):
        result = identity + small @ result / term
    for _ in range(_SQUARINGS):
        result = result @ result
    return result[..., : x.shape[-1]].to(x.dtype)


def _by_cayley(x: Tensor) -> Tensor:
    half = _skew(x) / 2
    return solve(_identity(half) - half, _identity(half) + half)[..., : x.shape[-1]]


def _by_reflections(x: Tensor) -> Tensor:
    """Below the diagonal lie the normals of the mirrors, and on it the signs of the columns."""
    result = _identity(x)
    for normal in reversed((x.tril(-1) + result).split(1, -1)):
        along = normal.transpose(-1, -2) @ result
        result = result - normal * along * (2 / normal.square().sum(-2, keepdim=True))
    return result * x.detach().diagonal(0, -2, -1).trunc().unsqueeze(-2)


def _as_reflections(q: Tensor) -> Tensor:
    """What `_by_reflections` turns into `q`."""
    packed, factors = np.linalg.qr(q.double().numpy(), mode="raw")
    # LAPACK skips a mirror that is not needed, and here each one flips a column.
    signs = np.sign(packed.diagonal(0, -2, -1)) * np.where(factors == 0, -1, 1)
    return q.new_tensor(packed.swapaxes(-1, -2)).tril(-1) + _identity(q) * q.new_tensor(
        signs[..., None, :]
    )


_MAPS = {"matrix_exp": _by_exponential, "cayley": _by_cayley, "householder": _by_reflections}


class Orthogonal(Module):
    """The parametrization of `parametrizations.orthogonal`."""

    def __init__(self, shape: Shape, orthogonal_map: str, use_trivialization: bool) -> None:
        super().__init__()
        if orthogonal_map not in _MAPS:
            raise ValueError(f"orthogonal_map must be one of {list(_MAPS)}, not {orthogonal_map!r}")
        self.shape, self.orthogonal_map = shape, orthogonal_map
        if use_trivialization:
            self.register_buffer("base", None)

    def _flipped_if_wide(self, x: Tensor) -> Tensor:
        return x.transpose(-1, -2) if self.shape[-2] < self.shape[-1] else x

    def forward(self, x: Tensor) -> Tensor:
        q = _MAPS[self.orthogonal_map](self._flipped_if_wide(x))
        return self._flipped_if_wide(self.base @ q if "base" in self._buffers else q)

    def right_inverse(self, value: Tensor) -> Tensor:
        """What gives `value`, once its columns have been made orthonormal from left to right."""
        if value._shape != self.shape:
            raise ValueError(f"expected a tensor of shape {self.shape}, but got {value._shape}")
        tall = self._flipped_if_wide(value)
        if "base" in self._buffers:
            *batch, rows, columns = tall.shape
            q, r = qr(cat([tall, tall.new_empty((*batch, rows, rows - columns)).normal_()], -1))
            self.base = q * (1 - 2 * (r.diagonal(0, -2, -1) < 0).to(q.dtype)).unsqueeze(-2)
            return value.new_zeros(value.shape) - _identity(value)  # Each map gives 1 for this.
        if self.orthogonal_map != "householder":
            raise NotImplementedError(
                f"the map {self.orthogonal_map!r} has an inverse only with use_trivialization"
            )
        return self._flipped_if_wide(_as_reflections(tall))
