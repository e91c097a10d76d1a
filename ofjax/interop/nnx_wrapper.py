"""The class behind `to_nnx`. Importing this file imports Flax."""

from typing import Any

from flax import nnx

from ofjax.interop.pure_modules import State, pure_in_mode
from ofjax.nn.modules.module import Module


class Wrapper(nnx.Module):
    """An ofjax module in Flax. It starts in the module's mode, and follows `eval()`."""

    def __init__(self, module: Module, rngs: nnx.Rngs) -> None:
        self.in_training, state = pure_in_mode(module, training=True)
        self.in_eval, _ = pure_in_mode(module, training=False)
        self.deterministic = not module.training
        self.params = nnx.data({name: nnx.Param(array) for name, array in state["params"].items()})
        self.buffers = nnx.data({name: nnx.BatchStat(x) for name, x in state["buffers"].items()})
        self.rngs = rngs

    def state(self) -> State:
        """The parameters and buffers, in the form that `load_state` takes."""
        variables: State = {"params": self.params, "buffers": self.buffers}
        return {kind: {n: v[...] for n, v in items.items()} for kind, items in variables.items()}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        apply, state = self.in_eval if self.deterministic else self.in_training, self.state()
        outputs, new = apply(state, self.rngs, *args, **kwargs)
        for name, array in new["buffers"].items():
            if array is not state["buffers"][name]:
                self.buffers[name][...] = array
        return outputs
