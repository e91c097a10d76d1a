"""Weights that are normalised before each call of their module."""

from typing import Any, TypeVar

from ofjax._tensor import Tensor
from ofjax.core.autodiff.grad_mode import no_grad
from ofjax.core.size import axis_of
from ofjax.nn.functional import normalize
from ofjax.nn.modules.conv import _ConvTransposeNd
from ofjax.nn.modules.module import Module
from ofjax.nn.parameter import Parameter
from ofjax.nn.utils.reparametrization import Reparametrization, as_rows, parameter_named, withdraw

M = TypeVar("M", bound=Module)


def slice_norms(v: Tensor, dim: int | None) -> Tensor:
    """The norm of each slice along `dim`, to broadcast against `v`. For None or -1, of it all."""
    if dim is None or dim == -1:
        return v.norm()
    kept = axis_of(dim, v.ndim)
    shape = [size if axis == kept else 1 for axis, size in enumerate(v._shape)]
    return as_rows(v, kept).norm(2, 1).reshape(shape)


def with_norms(g: Tensor, v: Tensor, dim: int | None) -> Tensor:
    """`v`, scaled so that its `slice_norms` are `g`."""
    return v * (g / slice_norms(v, dim))


def unit(vector: Tensor, eps: float) -> Tensor:
    """The vector over its norm, or over `eps` where that is larger."""
    return normalize(vector, dim=0, eps=eps, use_l2_norm_kernel=False)


def random_directions(matrix: Tensor, eps: float) -> list[Tensor]:
    """A start for `refine_singular_vectors`."""
    return [unit(matrix.new_empty(size).normal_(), eps) for size in matrix.shape]


@no_grad()
def refine_singular_vectors(matrix: Tensor, u: Tensor, v: Tensor, steps: int, eps: float) -> None:
    """Power iteration in place, in which each step sets `v` and then `u`."""
    for _ in range(steps):
        v.copy_(unit(u @ matrix, eps))
        u.copy_(unit(matrix @ v, eps))


def over_singular_value(weight: Tensor, u: Tensor, v: Tensor, dim: int) -> Tensor:
    """The weight, divided by the singular value that `u` and `v` estimate."""
    return weight / u.dot(as_rows(weight, dim) @ v)


def spectral_dim(module: Module, dim: int | None, n_power_iterations: int) -> int:
    """Check the options of a spectral norm, and give the dimension of the matrix's rows."""
    if n_power_iterations < 1:
        raise ValueError(f"n_power_iterations must be positive, not {n_power_iterations}")
    return int(isinstance(module, _ConvTransposeNd)) if dim is None else dim


class WeightNorm(Reparametrization):
    """The hook of `weight_norm`."""

    def __init__(self, name: str, dim: int | None) -> None:
        self._tensor_name, self.dim = name, dim

    def _compute(self, module: Module) -> Tensor:
        return with_norms(self._part(module, "g"), self._part(module, "v"), self.dim)


def weight_norm(module: M, name: str = "weight", dim: int | None = 0) -> M:
    """Train a parameter as `g * v / norm(v)`, with the new parameters `<name>_g` and `<name>_v`.

    Each slice along `dim` has its own norm. With None or -1, the whole tensor has one.

    >>> list(nn.utils.weight_norm(nn.Linear(3, 2)).state_dict())
    ['bias', 'weight_g', 'weight_v']
    """
    hook, weight = WeightNorm(name, dim), parameter_named(module, name).detach()
    module.register_parameter(f"{name}_g", Parameter(slice_norms(weight, dim)))
    module.register_parameter(f"{name}_v", Parameter(weight))
    withdraw(module, name)
    module.register_forward_pre_hook(hook)
    hook(module, ())
    return module


def remove_weight_norm(module: M, name: str = "weight") -> M:
    """Undo `weight_norm`, and keep the weight as it is now."""
    return _make_plain(module, name, WeightNorm, "g", "v")


class SpectralNorm(Reparametrization):
    """The hook of `spectral_norm`."""

    def __init__(self, name: str, n_power_iterations: int, dim: int, eps: float) -> None:
        self._tensor_name, self.n_power_iterations = name, n_power_iterations
        self.dim, self.eps = dim, eps

    def __call__(self, module: Module, inputs: Any) -> None:
        if module.training:
            weight, u, v = self._parts(module)
            matrix = as_rows(weight.detach(), self.dim)
            refine_singular_vectors(matrix, u, v, self.n_power_iterations, self.eps)
        # At first the attribute is an alias of the parameter, which a Graph would take for a carry.
        if getattr(module, self._tensor_name)._storage is self._part(module, "orig")._storage:
            delattr(module, self._tensor_name)
        super().__call__(module, inputs)

    def _parts(self, module: Module) -> tuple[Tensor, Tensor, Tensor]:
        return self._part(module, "orig"), self._part(module, "u"), self._part(module, "v")

    def _compute(self, module: Module) -> Tensor:
        return over_singular_value(*self._parts(module), self.dim)


def spectral_norm(
    module: M,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> M:
    """Divide a parameter, now `<name>_orig`, by an estimate of its largest singular value.

    The rows of the matrix lie along `dim`: by default, the output channels. In training, each call
    refines the singular vectors in the buffers `<name>_u` and `<name>_v`.
    """
    dim = spectral_dim(module, dim, n_power_iterations)
    hook, weight = SpectralNorm(name, n_power_iterations, dim, eps), parameter_named(module, name)
    for suffix, vector in zip("uv", random_directions(as_rows(weight, dim), eps)):
        module.register_buffer(f"{name}_{suffix}", vector)
    withdraw(module, name)
    setattr(module, f"{name}_orig", weight)
    setattr(module, name, weight.detach())  # Until the first call, initialising it still works.
    module.register_forward_pre_hook(hook)
    return module


def remove_spectral_norm(module: M, name: str = "weight") -> M:
    """Undo `spectral_norm`, and keep the weight as it is now."""
    return _make_plain(module, name, SpectralNorm, "orig", "u", "v")


def _make_plain(module: M, name: str, kind: type[Reparametrization], *suffixes: str) -> M:
    setattr(module, name, Parameter(kind._unhook(module, name)._compute(module)))
    withdraw(module, *[f"{name}_{suffix}" for suffix in suffixes])
    return module
