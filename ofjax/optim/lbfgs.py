"""L-BFGS. The values decide its course, so it is a loop in Python, and not a rule."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, ClassVar

from ofjax._tensor import Tensor
from ofjax.core.autodiff.grad_mode import enable_grad, no_grad
from ofjax.core.autodiff.row_gradients import rows_in
from ofjax.functions.creation import zeros_like
from ofjax.functions.shape import cat
from ofjax.optim.line_search import Point, strong_wolfe
from ofjax.optim.optimizer import Optimizer, ParamGroup, Params, require_not_negative

_LEAST_CURVATURE = 1e-10
_MOST_PROBES = 25


class LBFGS(Optimizer):
    """A quasi-Newton method, which learns the curvature from its last `history_size` moves.

    Each `step` makes up to `max_iter` moves and about `max_eval` evaluations, and stops early once
    the gradient is within `tolerance_grad`, or the change within `tolerance_change`. A move is `lr`
    times the Newton step, or with `line_search_fn="strong_wolfe"`, searched for from there. It
    takes one group of parameters, all on one device, and no Graph can use it.

    >>> w = flow.zeros(1, requires_grad=True)
    >>> optimizer = flow.optim.LBFGS([w], lr=1)
    >>> def closure():
    ...     optimizer.zero_grad()
    ...     loss = ((w - 3) ** 2).sum()
    ...     loss.backward()
    ...     return loss
    >>> optimizer.step(closure).item(), round(w.item(), 4)
    (9.0, 3.0)
    """

    _pytorch_options = ("lr", "max_iter", "max_eval", "history_size")
    _pytorch_names: ClassVar = {"old_dirs": "old_diffs", "old_stps": "old_step_size"}
    # The state's lists of moves, of the gradient's changes over them, and of their weights.
    _history: ClassVar[tuple[str, ...]] = ("old_step_size", "old_diffs", "ro")

    def __init__(
        self,
        params: Params,
        lr: float = 0.001,
        max_iter: int = 20,
        max_eval: float | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
        contiguous_params: bool = False,
    ) -> None:
        options: dict[str, Any] = {"lr": lr, "max_iter": max_iter, "history_size": history_size}
        options["max_eval"] = max_iter * 1.25 if max_eval is None else max_eval
        options |= {"tolerance_grad": tolerance_grad, "tolerance_change": tolerance_change}
        options |= {"line_search_fn": line_search_fn, "contiguous_params": contiguous_params}
        super().__init__(params, options)

    def _validate(self, group: ParamGroup) -> None:
        require_not_negative(group, "lr", "max_iter", "max_eval", "history_size")
        if self.param_groups or not group["params"]:
            raise ValueError("LBFGS takes exactly one parameter group, which must not be empty")
        if (name := group["line_search_fn"]) not in (None, "strong_wolfe"):
            raise ValueError(f"line_search_fn must be None or 'strong_wolfe', not {name!r}")
        if any(param.dtype.is_complex for param in group["params"]):
            raise TypeError("LBFGS does not take complex parameters")

    def _translate(self, groups: list[dict[str, Any]], state: dict) -> list[dict[str, Any]]:
        for items in state.values():
            if isinstance(items, dict):
                items.pop("al", None)  # PyTorch's scratch space.
        return super()._translate(groups, state)

    @no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Minimise `closure`, and return its first result.

        It must clear the gradients, compute the loss, call `backward`, and return the loss.
        """
        if closure is None:
            raise TypeError("LBFGS.step needs a closure, because it computes the loss many times")
        (group,) = self.param_groups
        state = self.state[group["params"][0]]
        spent = state.setdefault("func_evals", 0)
        first, grad = self._evaluate(closure)
        loss, tolerance = float(first), group["tolerance_change"]
        for moves_left in reversed(range(group["max_iter"])):
            if _largest(grad) <= group["tolerance_grad"]:
                break
            direction, step = _plan(state, grad, group, self._history)
            start = Point(0, loss, float(grad.dot(direction)), grad)
            if start.slope > -tolerance:
                break
            origin = _joined(group["params"])
            if group["line_search_fn"]:
                probe = partial(self._probe, closure, origin, direction)
                budget = self._most_probes(int(group["max_eval"]) - state["func_evals"] + spent)
                step, loss, _, grad = strong_wolfe(probe, start, step, _largest(direction), budget)
                self._move(origin, step * direction)
            elif moves_left:
                _, loss, _, grad = self._probe(closure, origin, direction, step)
            else:  # The next call evaluates this point, perhaps on another batch.
                self._move(origin, step * direction)
            state.update(t=step, prev_loss=start.loss)
            if (
                state["func_evals"] - spent >= group["max_eval"]
                or abs(loss - start.loss) < tolerance
                or step * _largest(direction) <= tolerance
            ):
                break
        self._count_step()
        return first

    def _most_probes(self, evaluations_left: int) -> int:
        return _MOST_PROBES

    def _evaluate(self, closure: Callable[[], Any]) -> tuple[Any, Tensor]:
        """The loss, and all the gradients as one vector."""
        params = self._all_parameters()
        with enable_grad():
            loss = closure()
        for param in params:
            self._require_rows_taken(rows_in(param.grad))
        self.state[params[0]]["func_evals"] += 1
        return loss, _joined(zeros_like(p) if p.grad is None else p.grad for p in params)

    def _probe(
        self, closure: Callable[[], Any], origin: Tensor, direction: Tensor, step: float
    ) -> Point:
        self._move(origin, step * direction)
        loss, grad = self._evaluate(closure)
        return Point(step, float(loss), float(grad.dot(direction)), grad)

    def _move(self, origin: Tensor, change: Tensor) -> None:
        """Go to `origin + change`. Parameters that share elements each add their own part."""
        params = self._all_parameters()
        sizes = [param.numel() for param in params]
        for param, piece in zip(params, origin.split(sizes)):
            param.copy_(piece.reshape(param.shape))
        for param, piece in zip(params, change.split(sizes)):
            param.add_(piece.reshape(param.shape))


def _joined(tensors: Iterable[Tensor]) -> Tensor:
    return cat([tensor.reshape(-1) for tensor in tensors])


def _largest(vector: Tensor) -> float:
    return float(vector.abs().amax())


def _plan(
    state: dict[str, Any], grad: Tensor, group: ParamGroup, history: Sequence[str]
) -> tuple[Tensor, float]:
    """Learn from the last move, and return the direction of the next, and a first step along it."""
    step = group["lr"]
    if state.setdefault("n_iter", 0):
        _remember(
            state,
            state["d"] * state["t"],
            grad - state["prev_flat_grad"],
            history,
            group["history_size"],
        )
    else:
        state.update({name: [] for name in history}, H_diag=1.0)
        step /= max(float(grad.abs().sum()), 1)
    direction = _times_inverse_hessian(state, history, -grad)
    state.update(n_iter=state["n_iter"] + 1, d=direction, t=step, prev_flat_grad=grad)
    return direction, step


def _remember(
    state: dict[str, Any], move: Tensor, change: Tensor, history: Sequence[str], history_size: int
) -> None:
    """Keep a move and the change of the gradient over it, if they show a positive curvature."""
    curvature = change.dot(move)
    if float(curvature) > _LEAST_CURVATURE:
        for name, newest in zip(history, (move, change, 1 / curvature)):
            state[name] = [*state[name], newest][-history_size:] if history_size else []
        state["H_diag"] = curvature / change.dot(change)


def _times_inverse_hessian(state: dict[str, Any], history: Sequence[str], vector: Tensor) -> Tensor:
    """The two-loop recursion."""
    entries = list(zip(*(state[name] for name in history)))
    shares = []
    for move, change, weight in reversed(entries):
        shares.append(move.dot(vector) * weight)
        vector = vector - shares[-1] * change
    vector = vector * state["H_diag"]
    for move, change, weight in entries:
        vector = vector + (shares.pop() - change.dot(vector) * weight) * move
    return vector
