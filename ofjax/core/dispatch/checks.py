"""Checks on a tensor's values, such as that its indices are in range.

A value that is materialized on the host is checked at the call. Otherwise the check joins the
queue, every write that depends on it is guarded, and the error is raised when the queue runs.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ofjax.core.context import context
from ofjax.core.dispatch.dispatcher import dispatch, is_materialized, run, value_of
from ofjax.core.spmd.resharding import replicated_to
from ofjax.core.tensor.base import TensorBase
from ofjax.engine.diagnostics.user_line import users_line
from ofjax.engine.pending_check import PendingCheck
from ofjax.engine.queue import LOCK
from ofjax.engine.value import Value, Zeros
from ofjax_ops import checks

if TYPE_CHECKING:
    from ofjax._tensor import Tensor

ErrorFactory = Callable[[int], Exception]

_FEW = 64  # Python checks this many integers sooner than NumPy starts its few ops.


def checked(
    integers: TensorBase, make_error: ErrorFactory, valid: checks.Predicate, *parameters: int
) -> Value:
    """The operand to use for `integers`, each of which must be `valid(x, *parameters)`."""
    value = value_of(integers)
    if 0 in value.spec.shape:
        return value
    if is_materialized(value):
        array = value.to_numpy().astype(np.int64, copy=False).ravel()
        suspects = array if array.size <= _FEW else array[~valid(array, *parameters)][:1]
        for element in dict.fromkeys(suspects.tolist()):
            if not valid(element, *parameters):
                raise make_error(element)
        return value
    where = users_line()

    def make_deferred_error(culprit: int) -> Exception:
        error = make_error(culprit)
        error.add_note(f"The op was called at {where}. No write that depended on it was made.")
        return error

    with LOCK:
        value, fault = run(checks.check, value, *parameters, valid=valid)
        add_check(fault, [make_deferred_error], [value])
    return value


def checked_indices(
    indices: TensorBase, low: int, high: int, message: str, exempt: int | None = None
) -> Value:
    """The operand to use for indices in `[low, high)`. `message` has `{}` for the bad index."""

    def make_error(culprit: int) -> Exception:
        return IndexError(message.format(culprit))

    if high <= low and exempt is None and 0 not in indices._shape:
        raise IndexError(message.format("any"))
    return checked(
        indices, make_error, checks.in_range, low, high, low if exempt is None else exempt
    )


def provided(condition: Tensor, tensor: Tensor, error: Exception) -> Tensor:
    """The tensor, made to depend on the check that a condition holds for all its elements."""
    holds = checked(condition, lambda _: copy.copy(error), checks.is_not_zero)
    return dispatch(checks.guard, tensor, 0, holds)


def add_check(
    fault: Value, error_factories: Sequence[ErrorFactory], suspects: Sequence[Value]
) -> None:
    """Make a pending fault part of the queue's check. The caller holds `LOCK`."""
    queue = context.queue
    if fault.queue is None:  # It is of global values, so it is known by now, on their ranks.
        if fault.data is not None:
            PendingCheck(fault, list(error_factories)).settle()
        return
    if (check := queue.check) is None:
        check = queue.start_check(fault)
    else:
        earlier = replicated_to(check.fault, fault.spec.place)
        (check.fault,) = run(checks.first_fault, earlier, fault, len(check.error_factories))
        check.clear = None
    check.error_factories += error_factories
    slots = [value.slot for value in suspects]
    check.starts += [min([fault.slot, *slots])] * len(error_factories)
    check.suspect.update(slots)
    check.restored.add(check.fault.slot)


def is_suspect(value: Value) -> bool:
    """Whether a value depends on a check that is still to run."""
    check = context.queue.check
    return check is not None and value.queue is context.queue and value.slot in check.suspect


def guarded(new: Value, old: Value) -> Value:
    """A suspect value that is `old` instead if a check fails. The caller holds `LOCK`."""
    check = context.queue.check
    assert check is not None
    if check.clear is None:
        (check.clear,) = run(checks.is_clear, check.fault)
    clear = replicated_to(check.clear, new.spec.place)
    (result,) = run(checks.guard, new, 0 if isinstance(old, Zeros) else old, clear)
    note_restored(result, old)
    return result


def note_restored(new: Value, old: Value) -> None:
    """Say that `new` equals `old` if a check fails. It then stays readable, if `old` does."""
    check = context.queue.check
    if (
        check is not None
        and is_suspect(new)
        and (not is_suspect(old) or old.slot in check.restored)
    ):
        check.restored.add(new.slot)
