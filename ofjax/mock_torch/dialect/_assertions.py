"""The assertions that PyTorch's libraries use in the place of `assert`, for their tracers' sake."""

from collections.abc import Callable
from typing import Any

from ofjax._tensor import Tensor
from ofjax.core.dispatch.checks import provided

Message = Callable[[], str] | str | None


def _check_with(error_type: type[Exception], cond: Any, message: Message = None) -> None:
    """Raise unless the condition holds. As with an op's checks, a tensor's error may come later."""
    if isinstance(cond, Tensor) and cond.is_lazy:
        provided(cond, cond, error_type(_text(message)))
    elif not cond:
        raise error_type(_text(message))


def _text(message: Message) -> str:
    return (message() if callable(message) else message) or "a condition does not hold"


def _check(cond: Any, message: Message = None) -> None:
    _check_with(RuntimeError, cond, message)


def _assert(condition: Any, message: str) -> None:
    _check_with(AssertionError, condition, message)


def _check_tensor_all_with(
    error_type: type[Exception], cond: Tensor, message: Message = None
) -> None:
    _check_with(error_type, cond.all(), message)


def _check_tensor_all(cond: Tensor, message: Message = None) -> None:
    _check(cond.all(), message)


_assert_async = _check
