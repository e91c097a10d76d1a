"""Recurrent cells and layers."""

import warnings
from typing import Any, ClassVar

from ofjax._tensor import Tensor
from ofjax.core.device import DeviceLike
from ofjax.core.dtype import DType
from ofjax.nn import init
from ofjax.nn.functional.dropping import require_probability
from ofjax.nn.functional.recurrent import State, Weights, recurrent_cell, recurrent_layers
from ofjax.nn.modules.layer import Layer
from ofjax.nn.utils.rnn import PackedSequence, Packing
from ofjax_ops.recurrent import CELLS


def _mode_for(nonlinearity: str) -> str:
    if nonlinearity not in ("tanh", "relu"):
        raise ValueError(f"nonlinearity must be 'tanh' or 'relu', not {nonlinearity!r}")
    return f"RNN_{nonlinearity.upper()}"


class _Recurrent(Layer):
    """What cells and layers share. The `repr` lists the options that are not at `_defaults`."""

    _defaults: ClassVar[dict[str, Any]] = {"bias": True}

    def __init__(self, input_size: int, hidden_size: int, bias: bool) -> None:
        super().__init__()
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias

    def reset_parameters(self) -> None:
        """Draw every parameter anew, uniformly within `1 / sqrt(hidden_size)` of zero."""
        bound = max(self.hidden_size, 1) ** -0.5
        for parameter in self.parameters():
            init.uniform_(parameter, -bound, bound)

    def extra_repr(self) -> str:
        changed = [name for name, usual in self._defaults.items() if getattr(self, name) != usual]
        options = "".join(f", {name}={getattr(self, name)}" for name in changed)
        return f"{self.input_size}, {self.hidden_size}{options}"


class RNNCellBase(_Recurrent):
    """The parameters of a cell whose weights have `num_chunks` blocks of `hidden_size` rows."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool,
        num_chunks: int,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        rows = num_chunks * hidden_size
        self._add_parameter("weight_ih", (rows, input_size), device, dtype)
        self._add_parameter("weight_hh", (rows, hidden_size), device, dtype)
        self._add_parameter("bias_ih", rows, device, dtype, present=bias)
        self._add_parameter("bias_hh", rows, device, dtype, present=bias)
        self.reset_parameters()

    def _weights(self) -> Weights:
        return Weights(self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh)


class RNNCell(RNNCellBase):
    """One step of an `RNN`: from an input of `([batch,] input_size)` and a state to the next state.

    >>> nn.RNNCell(4, 3)(flow.ones(2, 4)).shape
    oneflow.Size([2, 3])
    """

    _defaults: ClassVar = {"bias": True, "nonlinearity": "tanh"}

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        gates = CELLS[_mode_for(nonlinearity)].gates
        super().__init__(input_size, hidden_size, bias, gates, device, dtype)
        self.nonlinearity = nonlinearity

    def forward(self, input: Tensor, hx: Tensor | None = None) -> State:
        return recurrent_cell(_mode_for(self.nonlinearity), input, hx, self._weights())


class _GatedCell(RNNCellBase):
    _mode: ClassVar[str]

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, CELLS[self._mode].gates, device, dtype)

    def forward(self, input: Tensor, hx: State | None = None) -> State:
        return recurrent_cell(self._mode, input, hx, self._weights())


class GRUCell(_GatedCell):
    """One step of a `GRU`. It is called like an `RNNCell`."""

    _mode = "GRU"


class LSTMCell(_GatedCell):
    """One step of an `LSTM`. It is called like an `RNNCell`, but the state is a pair `(h, c)`."""

    _mode = "LSTM"


class RNNBase(_Recurrent):
    """A stack of recurrent layers, whose `mode` is "RNN_TANH", "RNN_RELU", "GRU" or "LSTM".

    The input is `(time, batch, input_size)`, with the first two swapped if `batch_first`; or
    `(time, input_size)`; or a `PackedSequence`. The state is `(layers * directions, [batch,] size)`
    and starts as zeros by default. A call returns the top layer's output at each step, with the
    directions side by side, and the last state. `dropout` acts between layers.
    """

    _defaults: ClassVar = {
        "proj_size": 0,
        "num_layers": 1,
        "bias": True,
        "batch_first": False,
        "dropout": 0,
        "bidirectional": False,
    }

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        self.mode, self.num_layers, self.batch_first = mode, num_layers, batch_first
        self.bidirectional, self.proj_size = bidirectional, proj_size
        if isinstance(dropout, bool):
            raise ValueError(f"dropout must be a probability, not {dropout}")
        self.dropout = float(require_probability(dropout))
        self._check_options()

        rows, width = CELLS[mode].gates * hidden_size, proj_size or hidden_size
        directions = ("", "_reverse") if bidirectional else ("",)
        # For each direction of each layer, the parameter that fills each field of `Weights`.
        self._names: list[dict[str, str]] = []
        for layer in range(num_layers):
            features = width * len(directions) if layer else input_size
            shapes: dict[str, tuple[int, ...]] = {
                "weight_ih": (rows, features),
                "weight_hh": (rows, width),
                **({"bias_ih": (rows,), "bias_hh": (rows,)} if bias else {}),
                **({"weight_hr": (proj_size, hidden_size)} if proj_size else {}),
            }
            for direction in directions:
                names = {field: f"{field}_l{layer}{direction}" for field in shapes}
                self._names.append(names)
                for field, shape in shapes.items():
                    self._add_parameter(names[field], shape, device, dtype)
        self.reset_parameters()

    def _check_options(self) -> None:
        if self.mode not in CELLS:
            raise ValueError(f"mode must be one of {list(CELLS)}, not {self.mode!r}")
        if self.num_layers < 1 or self.hidden_size < 1:
            raise ValueError(
                f"num_layers={self.num_layers} and hidden_size={self.hidden_size} must be positive"
            )
        if self.proj_size and (self.mode != "LSTM" or not 0 < self.proj_size < self.hidden_size):
            raise ValueError(
                f"proj_size={self.proj_size} needs an LSTM, and must lie between 0 and "
                f"hidden_size={self.hidden_size}"
            )
        if self.dropout and self.num_layers == 1:
            message = f"dropout={self.dropout} acts between layers, so it needs num_layers above 1"
            warnings.warn(message, stacklevel=4)

    @property
    def all_weights(self) -> list[list[Tensor]]:
        """The parameters of each direction of each layer."""
        return [[getattr(self, name) for name in names.values()] for names in self._names]

    @property
    def _flat_weights(self) -> list[Tensor]:
        """`all_weights` in one list, which libraries read."""
        return [weight for weights in self.all_weights for weight in weights]

    @property
    def _flat_weights_names(self) -> list[str]:
        return [name for names in self._names for name in names.values()]

    def flatten_parameters(self) -> None:
        """Do nothing: no kernel here needs the weights in one block of memory."""

    def forward(
        self, input: Tensor | PackedSequence, hx: State | None = None
    ) -> tuple[Tensor | PackedSequence, State]:
        weights = [Weights(**dict(zip(*pair))) for pair in zip(self._names, self.all_weights)]
        count = 2 if self.bidirectional else 1
        layers = [weights[start : start + count] for start in range(0, len(weights), count)]
        dropout = self.dropout if self.training else 0.0
        if not isinstance(input, PackedSequence):
            return recurrent_layers(self.mode, input, hx, layers, dropout, self.batch_first)
        if input.data.ndim != 2:
            raise RuntimeError(f"packed data must be (items, features), not {input.data._shape}")
        # Once padded, the lengths are data: only the longest selects a program for the layers.
        packing = Packing.of(input)
        lengths = input.data.new_tensor(packing.lengths, dtype=input.batch_sizes.dtype)
        padded = packing.pad(input.data)
        output, last = recurrent_layers(self.mode, padded, hx, layers, dropout, lengths=lengths)
        return input._replace(data=packing.pack(output)), last


class RNN(RNNBase):
    """Elman layers: `h = nonlinearity(W_ih x + b_ih + W_hh h + b_hh)`, with "tanh" or "relu".

    The other arguments, and the call, are those of `RNNBase`.
    """

    def __init__(self, *args: Any, nonlinearity: str = "tanh", **kwargs: Any) -> None:
        if len(args) > 3 and isinstance(args[3], str):  # Where PyTorch has it, and OneFlow `bias`.
            nonlinearity, args = args[3], args[:3] + args[4:]
        super().__init__(_mode_for(nonlinearity), *args, **kwargs)
        self.nonlinearity = nonlinearity


class GRU(RNNBase):
    """Gated recurrent units. The rows of a weight are the reset gate, update gate and candidate.

    The arguments, and the call, are those of `RNNBase`.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("GRU", *args, **kwargs)


class LSTM(RNNBase):
    """Long short-term memory. The rows of a weight are the input, forget, cell and output gates.

    The arguments, and the call, are those of `RNNBase`. The state is a pair `(h, c)`, and with
    `proj_size`, `h` is projected down to that size.

    >>> output, (h, c) = nn.LSTM(4, 3, num_layers=2, bidirectional=True)(flow.ones(7, 5, 4))
    >>> output.shape, h.shape
    (oneflow.Size([7, 5, 6]), oneflow.Size([4, 5, 3]))
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("LSTM", *args, **kwargs)
