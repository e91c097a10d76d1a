"""A module's parameters and buffers as arguments."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from ofjax._tensor import Tensor
from ofjax.functions.shape import stack
from ofjax.nn.modules.module import Module

Named = dict[str, Tensor]

_ABSENT = object()


def functional_call(
    module: Module,
    parameter_and_buffer_dicts: Named | Sequence[Named],
    args: Any = None,
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """Call a module with other tensors in the place of those that the dicts name.

    What the module writes in place goes to those tensors, and a tensor that it assigns instead
    goes into the dict, if there is only one. With `tie_weights`, a name also stands for the others
    that share its tensor. With `strict`, the names must be exactly the module's.

    >>> layer, weights = nn.Linear(2, 1, bias=False), {"weight": flow.tensor([[1.0, 10.0]])}
    >>> flow.func.functional_call(layer, weights, flow.tensor([2.0, 3.0])).tolist()
    [32.0]
    """
    given = _merged(parameter_and_buffer_dicts)
    own: Named = dict(module.named_parameters(remove_duplicate=False))
    own.update(module.named_buffers(remove_duplicate=False))
    tensors = _with_ties(given, own) if tie_weights else dict(given)
    if strict and tensors.keys() != own.keys():
        raise RuntimeError(
            f"functional_call with strict=True: Missing key(s): {sorted(own.keys() - tensors)}. "
            f"Unexpected key(s): {sorted(tensors.keys() - own)}."
        )
    homes = {name: _home(module, name) for name in tensors}
    # All are noted before any is replaced, as two names may lead to one submodule.
    originals = [(home, key, home.get(key, _ABSENT)) for home, key in homes.values()]
    try:
        for name, (home, key) in homes.items():
            home[key] = tensors[name]
        args = args if isinstance(args, tuple) else () if args is None else (args,)
        result = module(*args, **(kwargs or {}))
        given.update({name: home[key] for name, (home, key) in homes.items() if name in given})
        return result
    finally:
        for home, key, original in originals:
            if original is _ABSENT:
                home.pop(key, None)
            else:
                home[key] = original


def _merged(dicts: Any) -> Named:
    """The one dict that was given, or a new one with the entries of several."""
    several = dicts if isinstance(dicts, list | tuple) else [dicts]
    if not all(isinstance(each, dict) for each in several):
        kinds = ", ".join(type(each).__name__ for each in several)
        raise ValueError(f"functional_call takes a dict, or a tuple of dicts, but got {kinds}")
    counts = Counter(name for each in several for name in each)
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise ValueError(f"functional_call: {repeated} are in more than one of the dicts")
    merged = {name: tensor for each in several for name, tensor in each.items()}
    for name, tensor in merged.items():
        if tensor is not None and not isinstance(tensor, Tensor):
            raise TypeError(f"functional_call: {name!r} is a {type(tensor).__name__}, not a tensor")
    return dicts if isinstance(dicts, dict) else merged


def _with_ties(given: Named, own: Mapping[str, Tensor]) -> Named:
    """The given tensors, under all the names of those that they replace."""
    first: dict[int, str] = {}
    for name in filter(own.__contains__, given):
        if given[other := first.setdefault(id(own[name]), name)] is not given[name]:
            raise ValueError(
                f"functional_call: {other!r} and {name!r} are tied, but were given different "
                "tensors. Give one of them, or pass tie_weights=False."
            )
    return given | {name: given[first[id(x)]] for name, x in own.items() if id(x) in first}


def _home(module: Module, name: str) -> tuple[dict[str, Any], str]:
    """The dict that holds a tensor, and its key there. Assignment would insist on a Parameter."""
    path, _, key = name.rpartition(".")
    owner = module.get_submodule(path)
    if not isinstance(old := getattr(owner, key, None), Tensor | None):
        raise TypeError(f"functional_call: the module's {name!r} is a {type(old).__name__}")
    registries: list[dict[str, Any]] = [owner._parameters, owner._buffers]
    return next((each for each in registries if key in each), vars(owner)), key


def stack_module_state(models: Sequence[Module]) -> tuple[Named, Named]:
    """The parameters, and the buffers, of modules of one kind, stacked for `vmap` to map over.

    The stacks are copies, and leaves that an optimizer can take.

    >>> parameters, buffers = flow.func.stack_module_state([nn.Linear(2, 3) for _ in range(5)])
    >>> parameters["weight"].shape
    oneflow.Size([5, 3, 2])
    """
    if len({(type(model), model.training) for model in models}) != 1:
        found = [(type(model).__name__, "train" if model.training else "eval") for model in models]
        raise RuntimeError(f"stack_module_state needs modules of one class and mode, not {found}")
    parameters = _stacked([dict(model.named_parameters()) for model in models])
    return parameters, _stacked([dict(model.named_buffers()) for model in models])


def _stacked(states: list[Named]) -> Named:
    if names := {name for state in states for name in state.keys() ^ states[0].keys()}:
        raise RuntimeError(f"stack_module_state: only some of the modules have {sorted(names)}")
    stacks = {}
    for name in states[0]:
        tensors = [state[name] for state in states]
        if len({tensor.requires_grad for tensor in tensors}) > 1:
            raise RuntimeError(f"stack_module_state: only some of the {name!r} require grad")
        whole = stack([tensor.detach() for tensor in tensors])
        stacks[name] = whole.requires_grad_(tensors[0].requires_grad)
    return stacks
