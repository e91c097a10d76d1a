"""Ready-made parametrizations. `parametrize.remove_parametrizations` undoes each."""

import functools
from typing import Any, TypeVar

from ofjax._tensor import Tensor
from ofjax.nn.modules.module import Module
from ofjax.nn.utils import normalization
from ofjax.nn.utils.orthogonal import Orthogonal
from ofjax.nn.utils.parametrize import register_parametrization
from ofjax.nn.utils.reparametrization import as_rows

M = TypeVar("M", bound=Module)

# Enough for a usable estimate in a model that is only ever evaluated.
_FIRST_POWER_ITERATIONS = 15


def _tensor_named(module: Module, name: str) -> Tensor:
    if not isinstance(tensor := getattr(module, name, None), Tensor):
        raise ValueError(f"{module._get_name()} has no parameter or buffer {name!r}")
    return tensor.detach()


class _WeightNorm(Module):
    def __init__(self, dim: int | None) -> None:
        super().__init__()
        self.dim = -1 if dim is None else dim

    def forward(self, weight_g: Tensor, weight_v: Tensor) -> Tensor:
        return normalization.with_norms(weight_g, weight_v, self.dim)

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return normalization.slice_norms(weight, self.dim), weight


def _rename_older_keys(name: str, state: dict[str, Any], prefix: str, *unused: Any) -> None:
    older = [f"{prefix}{name}_{suffix}" for suffix in "gv"]
    if all(key in state for key in older):
        for number, key in enumerate(older):
            state[f"{prefix}parametrizations.{name}.original{number}"] = state.pop(key)


def weight_norm(module: M, name: str = "weight", dim: int | None = 0) -> M:
    """`nn.utils.weight_norm` as a parametrization. It loads the state dicts of either.

    >>> list(nn.utils.parametrizations.weight_norm(nn.Linear(3, 2, bias=False)).state_dict())
    ['parametrizations.weight.original0', 'parametrizations.weight.original1']
    """
    register_parametrization(module, name, _WeightNorm(dim), unsafe=True)
    module._register_load_state_dict_pre_hook(functools.partial(_rename_older_keys, name))
    return module


class _SpectralNorm(Module):
    def __init__(self, weight: Tensor, n_power_iterations: int, dim: int, eps: float) -> None:
        super().__init__()
        self.n_power_iterations, self.dim, self.eps = n_power_iterations, dim, eps
        if weight.ndim > 1:
            u, v = normalization.random_directions(as_rows(weight, dim), eps)
            self.register_buffer("_u", u)
            self.register_buffer("_v", v)
            self._refine(weight, _FIRST_POWER_ITERATIONS)

    def _refine(self, weight: Tensor, steps: int) -> None:
        # Transposed, since this form sets `u` first.
        matrix = as_rows(weight.detach(), self.dim).T
        normalization.refine_singular_vectors(matrix, self._v, self._u, steps, self.eps)

    def forward(self, weight: Tensor) -> Tensor:
        if weight.ndim == 1:
            return normalization.unit(weight, self.eps)
        if self.training:
            self._refine(weight, self.n_power_iterations)
        return normalization.over_singular_value(weight, self._u, self._v, self.dim)

    def right_inverse(self, value: Tensor) -> Tensor:
        return value


def spectral_norm(
    module: M,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> M:
    """`nn.utils.spectral_norm` as a parametrization. In training, each read refines the estimate.

    >>> layer = nn.utils.parametrizations.spectral_norm(nn.Linear(3, 1))
    >>> round(layer.weight.norm().item(), 4)
    1.0
    """
    dim = normalization.spectral_dim(module, dim, n_power_iterations)
    norm = _SpectralNorm(_tensor_named(module, name), n_power_iterations, dim, eps)
    return register_parametrization(module, name, norm)


def orthogonal(
    module: M,
    name: str = "weight",
    orthogonal_map: str | None = None,
    *,
    use_trivialization: bool = True,
) -> M:
    """Keep the columns of a matrix, or the rows of a wide one, orthonormal while it trains.

    The map is "matrix_exp", which is the default for square matrices, "cayley" or "householder".
    With `use_trivialization`, it moves away from a stored matrix, so that any can be assigned.

    >>> weight = nn.utils.parametrizations.orthogonal(nn.Linear(2, 3)).weight
    >>> flow.allclose(weight.T @ weight, flow.eye(2), atol=1e-5)
    True
    """
    shape = _tensor_named(module, name)._shape
    if len(shape) < 2:
        raise ValueError(f"orthogonal needs matrices, but {name!r} has shape {shape}")
    orthogonal_map = orthogonal_map or ("matrix_exp" if shape[-1] == shape[-2] else "householder")
    parametrization = Orthogonal(shape, orthogonal_map, use_trivialization)
    return register_parametrization(module, name, parametrization, unsafe=True)
