"""Where `torch.optim.swa_utils` differs from OneFlow's."""

from ofjax.core.device import DeviceLike
from ofjax.mock_torch.dialect.optim._scheduler import Adapted, stored_as
from ofjax.nn.modules.module import Module
from ofjax.optim import swa_utils as _swa


class AveragedModel(_swa.AveragedModel):
    """A copy of a model whose parameters average those that it is shown."""

    def __init__(
        self,
        model: Module,
        device: DeviceLike | None = None,
        avg_fn: _swa.Average | None = None,
        multi_avg_fn: _swa.AverageInPlace | None = None,
        use_buffers: bool = False,
    ) -> None:
        super().__init__(model, device, avg_fn, use_buffers, multi_avg_fn=multi_avg_fn)


class SWALR(Adapted, _swa.SWALR):
    """Brings the rate from wherever it is to `swa_lr` over `anneal_epochs` steps, and holds it."""

    anneal_strategy = stored_as("_anneal_strategy")
    __init__ = _swa.SWALR.__init__

    def _next_rate(self, group: int, current: float) -> float:
        # It anneals from when it was made, whatever `last_epoch` it was given.
        return self._pytorch_rate(group, current, self._step_count - 1)
