"""Tensors of a module that other modules compute, each time that they are read."""

import contextlib
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar

from ofjax._tensor import Tensor
from ofjax.core.autodiff.grad_mode import no_grad
from ofjax.nn.modules.container import ModuleDict, ModuleList
from ofjax.nn.modules.module import Module
from ofjax.nn.parameter import Parameter
from ofjax.nn.utils.reparametrization import withdraw

M = TypeVar("M", bound=Module)

_cache: ContextVar[dict[Module, Tensor] | None] = ContextVar("cache", default=None)


@contextlib.contextmanager
def cached() -> Iterator[None]:
    """Within this block, each parametrized tensor is computed only once."""
    outer = _cache.get()
    token = _cache.set({} if outer is None else outer)
    try:
        yield
    finally:
        _cache.reset(token)


class _Parametrizations(ModuleDict):
    _computes_attributes = True


class ParametrizationList(ModuleList):
    """The chain of modules that computes one tensor, and what it starts from.

    That is `original`, or `original0`, `original1` and so on if the first module takes several.
    """

    def __init__(self, modules: Sequence[Module], original: Tensor, unsafe: bool = False) -> None:
        super().__init__(modules)
        self.unsafe = unsafe
        start = self._inverted(original)
        self.is_tensor = isinstance(start, Tensor)
        self.ntensors = 1 if self.is_tensor else len(start)
        if self.is_tensor:
            original.data = start  # The same object, as an optimizer may hold it already.
        for name, part in zip(self._names(), [original] if self.is_tensor else start):
            if not isinstance(original, Parameter):
                self.register_buffer(name, part)
            else:
                setattr(
                    self, name, part if self.is_tensor else Parameter(part, original.requires_grad)
                )

    def _names(self) -> list[str]:
        return ["original"] if self.is_tensor else [f"original{i}" for i in range(self.ntensors)]

    def _originals(self) -> list[Tensor]:
        return [getattr(self, name) for name in self._names()]

    @no_grad()
    def _inverted(self, value: Any, must_invert: bool = False) -> Any:
        for module in reversed(list(self)):
            try:
                if not hasattr(module, "right_inverse"):
                    raise NotImplementedError(f"{module._get_name()} has no right_inverse")
                value = module.right_inverse(value)
            except NotImplementedError:
                if must_invert:
                    raise
        return value

    def right_inverse(self, value: Tensor) -> None:
        """Set the originals so that the chain gives `value`."""
        start, originals = self._inverted(value, must_invert=True), self._originals()
        parts = [start] if isinstance(start, Tensor) else list(start)
        given, wanted = ([tensor.dtype for tensor in each] for each in (parts, originals))
        if given != wanted:
            raise ValueError(f"right_inverse must give tensors of {wanted}, but gave {given}")
        for original, part in zip(originals, parts):
            original.data = part

    def forward(self) -> Tensor:
        cache = _cache.get()
        if cache is not None and self in cache:
            return cache[self]
        first, *others = self
        value = first(*self._originals())
        for module in others:
            value = module(value)
        if cache is not None:
            cache[self] = value
        return value


def register_parametrization(
    module: M, tensor_name: str, parametrization: Module, *, unsafe: bool = False
) -> M:
    """Make reading a parameter or buffer give `parametrization` of it, after any earlier ones.

    The tensor moves to `module.parametrizations[tensor_name]`. If the parametrization has a method
    `right_inverse`, the tensor first goes through that, as does one that is assigned later. Unless
    `unsafe`, the result must have the tensor's shape and dtype.

    >>> layer = nn.utils.parametrize.register_parametrization(nn.Linear(2, 2), "weight", nn.ReLU())
    >>> (layer.weight >= 0).all().item(), list(layer.state_dict())
    (True, ['bias', 'parametrizations.weight.original'])
    """
    parametrization.train(module.training)
    if (chain := module._parametrization_of(tensor_name)) is not None:
        if not unsafe:
            before = chain()
            _require_alike(tensor_name, before, parametrization(before))
        chain.append(parametrization)
        chain.unsafe |= unsafe
        return module
    original = {**module._parameters, **module._buffers}.get(tensor_name)
    if original is None:
        raise ValueError(f"{module._get_name()} has no parameter or buffer {tensor_name!r}")
    before = original.detach()
    chain = ParametrizationList([parametrization], original, unsafe)
    try:
        if not unsafe:
            _require_alike(tensor_name, before, chain())
    except BaseException:
        original.data = before
        raise
    if not is_parametrized(module):
        module.add_module("parametrizations", _Parametrizations())
    withdraw(module, tensor_name)
    module.parametrizations[tensor_name] = chain
    return module


def _require_alike(name: str, old: Tensor, new: Any) -> None:
    if not isinstance(new, Tensor) or (new.shape, new.dtype) != (old.shape, old.dtype):
        got = f"{new.dtype} of shape {new._shape}" if isinstance(new, Tensor) else repr(new)
        raise ValueError(
            f"a parametrization of {name!r} must give {old.dtype} of shape {old._shape}, but gave "
            f"{got}. Pass unsafe=True to allow that."
        )


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    """Whether the module has a parametrization: of that tensor, or of any."""
    table = module._modules.get("parametrizations")
    return isinstance(table, _Parametrizations) and (tensor_name is None or tensor_name in table)


def remove_parametrizations(module: M, tensor_name: str, leave_parametrized: bool = True) -> M:
    """Make a tensor plain again: with its present value, or else with that of its original."""
    if (chain := module._parametrization_of(tensor_name)) is None:
        raise ValueError(f"{tensor_name!r} of {module._get_name()} has no parametrization")
    if not (chain.is_tensor or leave_parametrized):
        raise ValueError(
            f"{tensor_name!r} is computed from {chain.ntensors} tensors, so it has no one original "
            "to go back to. Pass leave_parametrized=True."
        )
    plain = chain._originals()[0]
    if not chain.is_tensor and isinstance(plain, Parameter):
        plain = Parameter(plain, plain.requires_grad)
    if leave_parametrized:
        with no_grad():
            plain.data = chain()
    withdraw(chain, *chain._names())
    del module.parametrizations[tensor_name]
    if not module.parametrizations:
        del module.parametrizations
    if isinstance(plain, Parameter):
        module.register_parameter(tensor_name, plain)
    else:
        module.register_buffer(tensor_name, plain)
    return module


def type_before_parametrizations(module: Module) -> type:
    """The module's class, which parametrizations leave as it is."""
    return type(module)
