"""Writing to tensors: whole or through a view, on the tape or off it, and the in-place ops."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from ofjax.core.context import context
from ofjax.core.dispatch.checks import guarded
from ofjax.core.dispatch.dispatcher import dispatch, read, run, take_on_host, value_of
from ofjax.core.dispatch.promotion import category
from ofjax.core.spmd.resharding import resharded
from ofjax.core.tensor.base import base_of, edge_of, is_leaf, origin_of, set_edge, wrap
from ofjax.core.tensor.storage import Storage
from ofjax.engine.place import GlobalLayout
from ofjax.engine.queue import LOCK
from ofjax.engine.value import Value
from ofjax_ops import pointwise, views

if TYPE_CHECKING:
    from ofjax._tensor import Tensor

F = TypeVar("F", bound=Callable[..., Any])


def write_storages(writes: Iterable[tuple[Storage, Value]], are_guarded: bool = False) -> None:
    """Replace the values of storages, in such a way that a failure leaves the old ones.

    A global storage keeps its sbp. Values that `are_guarded` are the old ones if a check fails.
    """
    with LOCK:
        queue = context.queue
        suspect = () if queue.check is None or are_guarded else queue.check.suspect
        for storage, new in writes:
            old = storage.value
            if new.queue is not queue:
                new.stored()
            else:
                # Shared memory needs no guard: writing to it runs the queue, and raises first.
                if new.slot in suspect and storage.shared_buffer() is None:
                    new = guarded(new, storage.load())
                queue.note_write(new, old)
            place = old.spec.place
            storage.store(resharded(new, place) if type(place) is GlobalLayout else new)


def write_all(writes: Iterable[tuple[Tensor, Value]]) -> None:
    """`write` for many tensors, such as all that an optimizer updates."""
    whole = []
    for tensor, new in writes:
        if tensor._view is None:
            whole.append((tensor._storage, new))
        else:
            write(tensor, new)
    write_storages(whole)


def write(tensor: Tensor, new: Value) -> None:
    """Replace a tensor's elements with a value of its shape and dtype, off the tape.

    For a view with steps, any shape that broadcasts to the view's will do.
    """
    storage, view = tensor._storage, tensor._view
    if view is not None and view.steps:
        if (buffer := storage.shared_buffer()) is not None:
            part = take_on_host(buffer, view)
            if part.flags.writeable and np.may_share_memory(part, buffer):
                part[...] = read(wrap(new))
                return
        with LOCK:  # Or another thread's write to the rest of the storage would be undone.
            (whole,) = run(views.put, storage.load(), new, *view.starts, steps=view.steps)
            write_storages([(storage, whole)])
    else:
        write_storages([(storage, new)])


def is_trained(tensor: Tensor) -> bool:
    """Whether this is a leaf that requires grad, or a view of one."""
    base = base_of(tensor)
    return base._edge is not None and is_leaf(base)


def assign(target: Tensor, source: Tensor, *, is_constant: bool = False) -> Tensor:
    """Give `target` the elements and the history of `source`, a new tensor like it.

    A write through a view is recorded on the view's base. Only a source that `is_constant`, one
    number everywhere, can be written to a view whose elements overlap.
    """
    if target._view is not None and target._view.overlaps and not is_constant:
        raise RuntimeError(
            f"cannot write to a tensor of shape {target._shape} and strides {target._view.strides}"
            ": several of its elements are one in memory, as after expand(). clone() it first."
        )
    if context.grad_enabled and target._origin is not None and target._origin.is_off_tape:
        raise RuntimeError(
            "this view was made under no_grad, so a write to it would be missing from its base's "
            "history. Make the view and write to it in the same grad mode."
        )
    if not context.grad_enabled or not (edge_of(target) or source._edge):
        write(target, value_of(source))
        return target
    if not target._storage.takes_history:
        raise RuntimeError(
            "a write through a view in another dtype, such as .real, cannot be recorded for "
            "backward. Build a new tensor instead."
        )
    origin, base = origin_of(target), base_of(target)
    if is_trained(target):
        raise RuntimeError(
            f"a {'view of a ' if origin else ''}leaf Tensor that requires grad is being used in an "
            "in-place operation. Do it under flow.no_grad(), or on a clone()."
        )
    with LOCK:
        if origin is not None:
            source = dispatch(views.put, base, source, *origin.view.starts, steps=origin.view.steps)
        write(base, value_of(source))
        if context.capture is not None and base._storage not in context.capture.born:
            context.capture.restore_later(base, "_edge")
        set_edge(base, source._edge)
    return target


def overwrite(target: Tensor, result: Tensor) -> Tensor:
    """Write an op's result over its operand, if it fits."""
    if result._spec is target._spec:
        return assign(target, result)
    if result._shape != target._shape or result._place.whole != target._place.whole:
        raise RuntimeError(
            f"a result of shape {result._shape} on {result._place} cannot be written in place to "
            f"a tensor of shape {target._shape} on {target._place}"
        )
    if category(result.dtype.numpy) > category(target.dtype.numpy):
        raise RuntimeError(
            f"result type {result.dtype} can't be cast to the desired output type {target.dtype}"
        )
    return assign(target, dispatch(pointwise.cast, result, dtype=target.dtype.numpy))


def overwrite_if(inplace: bool, target: Tensor, result: Tensor) -> Tensor:
    """Honour an `inplace=` argument."""
    return overwrite(target, result) if inplace else result


def inplace(function: F) -> F:
    """The form of an op that writes its result over its first argument."""

    def in_place(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        with LOCK:  # A scatter gives all of `input` anew, and must not undo another thread's.
            return overwrite(input, function(input, *args, **kwargs))

    return as_in_place_form(function, in_place)


def as_in_place_form(function: F, in_place: Callable[..., Any]) -> F:
    """Give `in_place` the signature of `function`, and a name and a docstring to match."""
    functools.update_wrapper(in_place, function)
    in_place.__name__ = in_place.__qualname__ = f"{function.__name__}_"
    in_place.__doc__ = f"`{function.__name__}`, in place."
    return cast(F, in_place)
