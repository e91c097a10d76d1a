"""A module's backward hooks: identity ops around its call, which see the gradients pass."""

from collections.abc import Callable, Sequence
from typing import Any

from ofjax._tensor import Tensor
from ofjax.autograd.function import Function


class _Tap(Function):
    @staticmethod
    def forward(ctx: Any, *args: Any) -> Any:
        ctx.listener, *tensors = args
        ctx.set_materialize_grads(False)
        return tuple(tensors)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        return None, *ctx.listener(grads)


def _tapped(items: Sequence[Any], listener: Callable[[tuple], Sequence]) -> tuple | None:
    """The items, with `listener` on their gradients. None if none of them gets a gradient."""
    positions = [
        i for i, item in enumerate(items) if isinstance(item, Tensor) and item.requires_grad
    ]
    if not positions:
        return None
    count = len(items)

    def listen(grads: tuple) -> list:
        by_position = dict(zip(positions, grads))
        changed = listener(tuple(by_position.get(i) for i in range(count)))
        return [changed[i] for i in positions]

    tapped = dict(zip(positions, _Tap.apply(listen, *[items[i] for i in positions])))
    return tuple(tapped.get(i, item) for i, item in enumerate(items))


class BackwardHookCall:
    """The hooks of one call of a module."""

    def __init__(self, module: Any, pre_hooks: list[Callable], hooks: list[Callable]) -> None:
        self._module, self._pre_hooks, self._hooks = module, pre_hooks, hooks
        self._output_grads: tuple = ()
        self._untapped_inputs: tuple | None = None

    def inputs(self, args: tuple) -> tuple:
        tapped = _tapped(args, self._run_hooks)
        if tapped is None:
            self._untapped_inputs = (None,) * len(args)
        return tapped or args

    def outputs(self, result: Any) -> Any:
        if not isinstance(result, tuple):
            return (_tapped((result,), self._note_output_grads) or (result,))[0]
        items = _tapped(result, self._note_output_grads) or result
        return type(result)(*items) if hasattr(result, "_fields") else items

    def _note_output_grads(self, grads: tuple) -> tuple:
        for hook in self._pre_hooks:
            grads = _replaced(grads, hook(self._module, grads))
        self._output_grads = grads
        if self._untapped_inputs is not None:  # No gradient will reach the inputs.
            self._run_hooks(self._untapped_inputs)
        return grads

    def _run_hooks(self, grads: tuple) -> tuple:
        output_grads, self._output_grads = self._output_grads, ()
        for hook in self._hooks:
            grads = _replaced(grads, hook(self._module, grads, output_grads))
        return grads


def _replaced(grads: tuple, changed: Sequence | None) -> tuple:
    if changed is not None and len(changed) != len(grads):
        raise RuntimeError(
            f"a backward hook returned {len(changed)} gradients for {len(grads)} inputs"
        )
    return grads if changed is None else tuple(changed)
