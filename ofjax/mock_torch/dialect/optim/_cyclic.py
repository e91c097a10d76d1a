"""ofjax's cycles, which have PyTorch's signatures already, with states that PyTorch loads."""

from typing import Any

from ofjax.mock_torch.dialect.optim._scheduler import Adapted
from ofjax.optim.lr_scheduler import cyclic

# For the rate and for the momentum, the groups' options at which a phase may start or end.
_LOW, _HIGH = ("initial_lr", "max_momentum"), ("max_lr", "base_momentum")
_END = ("min_lr", "max_momentum")


class _Cycle(Adapted):
    def state_dict(self) -> dict[str, Any]:
        """The position and the settings, as PyTorch's class of this name loads them."""
        return super().state_dict() | {"use_beta1": "betas" in self.optimizer.defaults}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Go on from a state saved here or by PyTorch."""
        settings = dict(state_dict)
        self._translate(settings)
        del settings["last_step"], settings["follows_pytorch"]
        super().load_state_dict(state_dict | settings)


class CyclicLR(_Cycle, cyclic.CyclicLR):
    """Moves the rate in straight lines from `base_lr` up to `max_lr` and back, again and again."""

    __init__ = cyclic.CyclicLR.__init__

    def state_dict(self) -> dict[str, Any]:
        """The position and the settings, as PyTorch's class of this name loads them."""
        state, total = super().state_dict(), float(self.step_size_up + self.step_size_down)
        state["_scale_fn_custom"] = next(iter(state.pop("_scale_fns")), None)
        return state | {"total_size": total, "step_ratio": self.step_size_up / total}


class OneCycleLR(_Cycle, cyclic.OneCycleLR):
    """Raises the rate to `max_lr` over the fraction `pct_start` of training, and then lowers it."""

    __init__ = cyclic.OneCycleLR.__init__

    def state_dict(self) -> dict[str, Any]:
        """The position and the settings, as PyTorch's class of this name loads them."""
        back = [(2 * self.peak_step, _LOW)] if self.three_phase else []
        ends = [(self.peak_step, _HIGH), *back, (self.total_steps - 1, _END)]
        phases = [
            {"end_step": step, "start_lr": start[0], "end_lr": end[0]}
            | {"start_momentum": start[1], "end_momentum": end[1]}
            for (_, start), (step, end) in zip([(0, _LOW), *ends], ends)
        ]
        own = {"_schedule_phases": phases, "_anneal_func_type": self.anneal_strategy}
        return super().state_dict() | own
