"""What a Graph does with its gradients, and the state that it keeps for that."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ofjax._tensor import Tensor
from ofjax.amp.grad_scaler import GradScaler, StaticGradScaler
from ofjax.core.autodiff.row_gradients import RowGradient
from ofjax.core.dispatch.dispatcher import read, run, value_of
from ofjax.core.spmd.resharding import replicated_to
from ofjax.core.tensor.mutation import write_all
from ofjax.engine.place import CPU
from ofjax.functions.creation import as_tensor, tensor
from ofjax.nn.graph.trainer import Trainer
from ofjax.nn.graph.zero import Zero
from ofjax.nn.modules.state_dicts import as_source_for
from ofjax.optim.optimizer import Writes
from ofjax_ops import checks

_STEP = "System-Train-TrainStep"
_SCALER = "System-Train-DynamicLossScale"
# The names that OneFlow's Graphs have for an optimizer's state.
_SHORT_NAMES = {
    "momentum_buf": "momentum",
    "exp_avg": "m",
    "exp_avg_sq": "v",
    "max_exp_avg_sq": "max_v",
    "square_avg": "mean_square",
    "grad_avg": "mean_gradient",
}


class Training:
    """The optimizers and the loss scale of one Graph. `names` are the parameters' paths in it."""

    def __init__(
        self,
        trainers: Sequence[Trainer],
        scaler: GradScaler | None,
        names: Mapping[Tensor, str],
        zero: Zero,
    ) -> None:
        self._trainers, self._steps, self.zero = trainers, 0, zero
        self.parameters = list(dict.fromkeys(p for trainer in trainers for p in trainer.parameters))
        self.sparse_parameters = {p for each in trainers if each.is_sparse for p in each.parameters}
        self._names = {p: names.get(p, f"parameter_{i}") for i, p in enumerate(self.parameters)}
        self._model_parameters = {*names, *self.parameters}
        self._scaler = (
            scaler if scaler is not None and scaler.is_enabled() and self.parameters else None
        )
        # With a scaler: whether the last call made its update.
        self._did_update: Tensor | None = None
        self._is_uncounted = False
        if self._scaler is not None:
            self._scaler._move_to(self.parameters[0]._place)
            self._did_update = tensor(True, device=self._scaler._scale._place)

    @property
    def loss_scale(self) -> Tensor | None:
        return None if self._scaler is None else self._scaler._scale

    def prepare(self) -> None:
        """Before a recording: state must exist by then to outlive a call, and be split by then."""
        self._require_separate_arrays()
        users = Counter(parameter._storage for parameter in self._model_parameters)
        for parameter in self.parameters:
            if users[parameter._storage] == 1:  # A split would untie it from the others.
                self.zero.shard_parameter(parameter)
        self._allocated_state()

    def _require_separate_arrays(self) -> None:
        """A call writes each storage back whole, so one array must not be behind two of them."""
        arrays = [(p, a) for p in self.parameters if (a := p._storage.shared_buffer()) is not None]
        for (first, one), (second, other) in itertools.combinations(arrays, 2):
            if first._storage is not second._storage and np.shares_memory(one, other):
                raise RuntimeError(
                    f"a Graph cannot train {self._names[first]} and {self._names[second]}, which "
                    "share elements through NumPy. Call from_numpy once, and take both from that."
                )

    def _allocated_state(self) -> dict[str, Tensor]:
        """The optimizers' state by name, made and split if it is not yet."""
        state: dict[str, Tensor] = {}
        for number, trainer in enumerate(self._trainers):
            for parameter, name, item in trainer.state():
                item.data = self.zero.shard(item, stage=1)
                key = f"{self._names[parameter]}-{_SHORT_NAMES.get(name, name)}"
                state[f"{key}-{number}" if key in state else key] = item
        return state

    def record_update(self) -> None:
        """Record clipping and the updates. With a scaler, an overflow undoes them."""
        if self._scaler is None or self._did_update is None:
            for trainer in self._trainers:
                trainer.record_update(write_all)
            return
        is_finite = self._scaler._all_finite(p.grad for p in self.parameters if p.grad is not None)
        for trainer in self._trainers:
            trainer.record_update(partial(_write_if, is_finite))
        self._did_update.copy_(is_finite)
        self._scaler._adjust(is_finite)

    def update_tables(self, gradients: Mapping[Tensor, RowGradient]) -> None:
        """After a call, apply the gradients that it gave for external tables, unless it skipped."""
        if gradients and (self._did_update is None or self._did_update):
            for trainer in self._trainers:
                trainer.update_tables(gradients)

    def note_call(self) -> None:
        """Say that a call has been launched. Nothing waits here for whether it overflowed."""
        self._is_uncounted = True

    def catch_up(self) -> None:
        """Count the last call and move the schedules on: as in OneFlow, unless it was skipped."""
        is_due, self._is_uncounted = self._is_uncounted, False
        if is_due and (self._did_update is None or self._did_update):
            self._steps += 1
            for trainer in self._trainers:
                trainer.advance()

    def _counters(self, graph_name: str) -> dict[str, Tensor]:
        """The scaler's state, as views of the shape that OneFlow gives it."""
        if self._scaler is None or isinstance(self._scaler, StaticGradScaler):
            return {}
        return {
            f"{_SCALER}-{graph_name}-GoodStepCounter": self._scaler._good_steps.view(1),
            f"{_SCALER}-{graph_name}-LossScale": self._scaler._scale.view(1),
        }

    def state_dict(self, graph_name: str) -> dict[str, Tensor]:
        self.catch_up()
        step = {_STEP: tensor([self._steps], device=CPU)} if self._trainers else {}
        return self._allocated_state() | step | self._counters(graph_name)

    def checked(self, saved: Mapping[str, Any], graph_name: str, strict: bool) -> dict[str, Tensor]:
        """A copy of the entries of a saved state that are this one's, under the names here."""
        own = self.state_dict(graph_name)
        # A scaler's entries are named after the Graph that saved them.
        keys = {
            k: f"{_SCALER}-{graph_name}-{k.rpartition('-')[2]}" if k.startswith(_SCALER) else k
            for k in saved
        }
        found = {
            keys[key]: as_tensor(item).detach().clone()
            for key, item in saved.items()
            if keys[key] in own
        }
        problems = [
            f"{key} has shape {item._shape} instead of {own[key]._shape}"
            for key, item in found.items()
            if item._shape != own[key]._shape
        ]
        # As in OneFlow, a Graph for inference takes just the modules of one that trained.
        if strict and saved and self._trainers:
            unknown = [key for key in saved if keys[key] not in own]
            problems += [f"{key} is unexpected" for key in unknown if not key.startswith("System-")]
            # OneFlow keeps no state for a parameter that gets no gradient, so only a part is amiss.
            owners = {key.rpartition("-")[0] for key in (*found, _STEP)}
            absent = [key for key in own if key not in found and key.rpartition("-")[0] in owners]
            problems += [f"{key} is missing" for key in absent]
        if problems:
            raise RuntimeError(
                "Error(s) in loading a Graph's state_dict:\n\t" + "\n\t".join(problems)
            )
        return found

    def load(self, state: Mapping[str, Tensor], graph_name: str) -> None:
        """Take over what `checked` gave. With a step, any state that it lacks starts afresh."""
        own = self.state_dict(graph_name)
        if _STEP in state:
            self._steps = read(state[_STEP], for_every_rank=True).item()
            for trainer in self._trainers:
                trainer.reset_state()
                trainer.go_to(self._steps)
        for key in filter(state.__contains__, own):  # In an order that all ranks share.
            own[key].copy_(as_source_for(own[key], state[key]))


def _write_if(condition: Tensor, writes: Writes) -> None:
    guarded = []
    for target, new in writes:
        flag = replicated_to(value_of(condition), target._place)
        guarded.append((target, run(checks.guard, new, value_of(target), flag)[0]))
    write_all(guarded)
