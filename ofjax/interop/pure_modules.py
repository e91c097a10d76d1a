"""A module as a pure JAX function."""

import copy
import itertools
import weakref
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from ofjax._tensor import Tensor
from ofjax.core.context import context
from ofjax.core.dispatch.promotion import is_inexact
from ofjax.core.tensor.storage import Storage
from ofjax.core.trees import Frame, leaves
from ofjax.engine.place import CPU, GlobalLayout
from ofjax.engine.value import Spec, Zeros
from ofjax.functions.exchange import from_jax, to_jax
from ofjax.interop.taped_function import TapedFunction
from ofjax.interop.wrapping import split
from ofjax.nn.modules.module import Module
from ofjax.nn.modules.state_dicts import as_source_for
from ofjax_ops import checks

State = dict[str, dict[str, Any]]
Originals = weakref.WeakValueDictionary[str, Tensor]


def _state_of(module: Module) -> State:
    return {"params": dict(module.named_parameters()), "buffers": dict(module.named_buffers())}


def _entries(state: Mapping[str, Mapping[str, Any]], model: State) -> list[Any]:
    """The arrays of a state, in the order of another, whose names and shapes it must have."""
    given, wanted = (
        {(kind, name): tuple(x.shape) for kind, items in each.items() for name, x in items.items()}
        for each in (state, model)
    )
    if problems := [
        f"{kind}[{name!r}] is {given.get((kind, name), 'missing')} "
        f"and should be {wanted.get((kind, name), 'absent')}"
        for kind, name in wanted | given
        if given.get((kind, name)) != wanted.get((kind, name))
    ]:
        raise ValueError(f"the state does not fit the module: {'; '.join(problems)}")
    return [state[kind][name] for kind, name in wanted]


def _copy_of(module: Module) -> Module:
    """A deep copy, in which a cached result of earlier ops is off the tape."""
    attributes = [item for each in module.modules() for _, item in leaves(vars(each))]
    results = [item for item in attributes if isinstance(item, Tensor) and not item.is_leaf]
    return copy.deepcopy(module, {id(result): result.detach().clone() for result in results})


class _Recorded:
    """A module at one signature. `changed` names the state that follows its outputs."""

    def __init__(
        self, module: Module, originals: Originals, arguments: Frame, specs: tuple[Spec, ...]
    ) -> None:
        self._originals, self._arguments = originals, arguments
        state = _state_of(module)
        is_trained = [tensor.requires_grad for tensor in _entries(state, state)]
        is_trained += [is_inexact(spec.dtype) for spec in specs[len(is_trained) :]]
        wanted = [position for position, is_wanted in enumerate(is_trained) if is_wanted]
        # Whatever a recording leaves in the module's attributes, it leaves in a copy.
        self.taped = TapedFunction(lambda: partial(self._forward, _copy_of(module)), specs, wanted)

    def _forward(self, module: Module, *inputs: Tensor) -> list[Tensor]:
        state = _state_of(module)
        own = _entries(state, state)
        for tensor, given in zip(own, inputs):
            tensor._storage, tensor._view, tensor._edge = given._storage, None, given._edge
            tensor._leaf = given.grad_fn
        before = [tensor._storage.value for tensor in own]
        args, kwargs = self._arguments.filled(inputs[len(own) :])
        self.outputs, outputs = split(module(*args, **kwargs))
        self._refuse_the_original()
        after, names = _state_of(module), [(kind, name) for kind in state for name in state[kind]]
        self.changed = [
            (k, n) for (k, n), old in zip(names, before) if after[k][n]._storage.value is not old
        ]
        return [*outputs, *[after[kind][name].detach() for kind, name in self.changed]]

    def _refuse_the_original(self) -> None:
        assert context.capture is not None
        for name, tensor in self._originals.items():
            if tensor._storage in context.capture.placeholders:
                raise RuntimeError(
                    f"forward reaches {name!r} through a closure or a global, where the state "
                    "cannot replace it. Reach it through the attributes of self."
                )


def pure(module: Module) -> tuple[Callable[..., tuple[Any, State]], State]:
    """`(apply, state)`: the module as a JAX function, in the train or eval mode that it is in now.

    `state` is `{"params": {name: array}, "buffers": {name: array}}`, and a copy.
    `apply(state, key, *inputs)` returns `(outputs, new_state)`. `key` is a JAX key, or None if the
    module draws nothing.

    >>> import jax
    >>> apply, state = flow.interop.pure(nn.Linear(2, 1))
    >>> def total(params, x):
    ...     return apply(state | {"params": params}, None, x)[0].sum()
    >>> jax.jit(jax.grad(total))(state["params"], np.ones((3, 2), np.float32))["weight"].tolist()
    [[3.0, 3.0]]
    """
    return pure_in_mode(module, module.training)


def pure_in_mode(module: Module, training: bool) -> tuple[Callable[..., tuple[Any, State]], State]:
    """`pure`, after `train(training)` on a copy, unless that is the module's mode already."""
    snapshot = _copy_of(module)
    if training != module.training:
        snapshot.train(training)
    model = _state_of(snapshot)
    places = [tensor._place for tensor in _entries(model, model)]
    if any(isinstance(place, GlobalLayout) and place.addends for place in places):
        raise ValueError("the state of a pure function cannot be a partial sum")
    # A global module's inputs count as broadcast, however the caller has sharded them.
    home = places[0].whole if places else CPU
    start = {kind: {n: to_jax(t) for n, t in items.items()} for kind, items in model.items()}
    # JAX's caches may keep the rules for derivatives, and so these, which must hold no weights.
    originals = Originals(pair for items in _state_of(module).values() for pair in items.items())
    for tensor in _entries(model, model):
        tensor._storage, tensor._view = Storage(Zeros(tensor._spec)), None

    @lru_cache(maxsize=32)
    def recorded(arguments: Frame, specs: tuple[Spec, ...], autocast: tuple) -> _Recorded:
        return _Recorded(snapshot, originals, arguments, specs)

    def apply(state: State, key: Any, /, *inputs: Any, **options: Any) -> tuple[Any, State]:
        arguments, data = split((inputs, options))
        arrays = [
            to_jax(x) if isinstance(x, Tensor) else x for x in (*_entries(state, model), *data)
        ]
        homes = itertools.chain(
            places if isinstance(home, GlobalLayout) else (), itertools.repeat(home)
        )
        specs = tuple(Spec(x.shape, x.dtype, place) for x, place in zip(arrays, homes))
        call = recorded(arguments, specs, context.autocast)
        found = call.taped(arrays, _keys(key, call.taped.key_count))
        results = list(found.outputs)
        for fault in found.fault:
            results = _checked(results, fault, call.taped.error_factories)
        new = {kind: dict(state.get(kind, {})) for kind in model}
        for (kind, name), array in zip(reversed(call.changed), reversed(results)):
            new[kind][name] = array
        return call.outputs.filled(results), new

    return apply, start


def _keys(key: Any, count: int) -> list[Array]:
    if not count:
        return []
    if key is None:
        raise ValueError(
            "the module draws random numbers: pass a key, or call eval() before pure()"
        )
    bits = jax.random.bits(key() if callable(key) else key, (count,), jnp.uint64)
    return list(bits.view(jnp.int64))


def _checked(results: list[Array], fault: Array, error_factories: list[Callable]) -> list[Array]:
    """Raise the error of a failed check. Nothing can be raised under a trace, so there give NaN."""
    if isinstance(fault, jax.core.Tracer):
        return checks.spoiled(results, fault)
    number, culprit = fault.tolist()
    if number >= 0:
        raise error_factories[number](culprit)
    return results


def load_state(module: Module, state: State) -> None:
    """Copy a state from `pure`, or from its `apply`, into the module's parameters and buffers."""
    own = _state_of(module)
    for tensor, source in zip(_entries(own, own), list(map(from_jax, _entries(state, own)))):
        tensor.copy_(as_source_for(tensor, source))
