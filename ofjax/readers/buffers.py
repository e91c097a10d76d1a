"""Tensor buffers: batches whose samples differ in size, on their way from a reader to a tensor."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any

import numpy as np

from ofjax._tensor import Tensor
from ofjax.core import dtype as dtypes
from ofjax.core.context import context
from ofjax.core.dispatch.dispatcher import read
from ofjax.core.size import Size, new_shape
from ofjax.core.staging.batch_feed import BatchFeed, from_rows
from ofjax.core.tensor.base import require_tensors, wrap
from ofjax.engine.place import CPU, GlobalLayout, Location
from ofjax.engine.value import Shape, Spec, Value
from ofjax.functions.creation import tensor
from ofjax.readers.pipeline import Batch, Output, Sample, Source, Stage

_numbers = itertools.count()


class BufferType(Enum):
    """The `dtype` of a tensor buffer: it holds a reader's records, or arrays."""

    record = "record"
    tensor_buffer = "tensor_buffer"

    def __repr__(self) -> str:
        return f"oneflow.{self.name}"

    __str__ = __repr__


record, tensor_buffer = BufferType


class Draw:
    """One call of a reader: a batch, or in a Graph's build the batch of each call to come.

    Attributes:
        uses: How often each random decoder has been applied, so that two crops differ.
    """

    def __init__(self, origin: Batch | Callable[[], Source], shape: Shape, place: Location) -> None:
        self.shape, self.place = shape, place
        self.uses: Counter[int] = Counter()
        self._source = None if isinstance(origin, Batch) else origin
        self._batch: Batch | None = None
        self._outputs: list[Output] = []
        self._placeholders: list[Value] = []
        if isinstance(origin, Batch):
            self._batch = origin
        elif context.capture is None:
            self._batch = origin().take()
        else:
            self._recording = context.capture.recording
            context.capture.batch_feeds.append(BatchFeed(self._produce, self._placeholders))

    @property
    def batch(self) -> Batch:
        if self._batch is None:
            raise RuntimeError(
                "a tensor buffer from an nn.Graph's build has no values. Decode it to a tensor "
                "there, and return that."
            )
        return self._batch

    def tensor(self, output: Output, is_repeated: bool) -> Tensor:
        """The output. If it `is_repeated`, the next batch will probably be asked for it too."""
        spec = Spec((*self.shape, *output.shape), output.dtype, self.place)
        if self._batch is None and not self._recording.sealed:
            self._outputs.append(output)
            self._placeholders.append(self._recording.placeholder(spec))
            return wrap(self._placeholders[-1])
        self.batch.start(output)
        for later in self._source().peek(1) if self._source and is_repeated else ():
            later.start(output)
        rows = self.batch.array(output)
        return wrap(from_rows(rows if len(self.shape) == 1 else rows.reshape(spec.shape), spec))

    def _produce(self, ahead: int) -> list[np.ndarray]:
        assert self._source is not None
        source = self._source()
        batch = source.take()
        for each, output in itertools.product([batch, *source.peek(ahead)], self._outputs):
            each.start(output)
        return list(map(batch.array, self._outputs))


class TensorBuffer:
    """A batch of records, or of arrays of any sizes. Only decoders and `nn.image` take one."""

    def __init__(
        self,
        draw: Draw,
        stage: Stage | None = None,
        dtype: BufferType = tensor_buffer,
        is_repeated: bool = True,
    ) -> None:
        self._draw, self._stage, self.dtype, self._is_repeated = draw, stage, dtype, is_repeated

    @property
    def shape(self) -> Size:
        """The batch's size. The samples' own sizes are no part of it."""
        return Size(self._draw.shape)

    @property
    def is_global(self) -> bool:
        """Whether its reader has a placement."""
        return isinstance(self._draw.place, GlobalLayout)

    def __len__(self) -> int:
        return self._draw.shape[0]

    def __repr__(self) -> str:
        return f"<{self.dtype} of shape {self._draw.shape}>"

    def numpy(self) -> list[np.ndarray]:
        """A copy of each sample that this rank holds."""
        require_buffer(self, tensor_buffer)
        return list(map(np.array, self._draw.batch.results(self._stage)))

    def _map(self, function: Callable[..., Any], *arguments: Any, **traits: bool) -> TensorBuffer:
        """The buffer of `function(sample, *arguments)`. The arguments must be hashable."""
        stage = Stage(self._stage, function, arguments, **traits)
        return TensorBuffer(self._draw, stage, is_repeated=self._is_repeated)

    def _uses_by(self, decoder: object) -> int:
        """How often a random decoder has been applied to this batch, now included."""
        self._draw.uses[id(decoder)] += 1
        return self._draw.uses[id(decoder)]

    def _map_with(self, function: Callable[..., Any], numbers: Tensor) -> TensorBuffer:
        """As `_map`, with a number of its own for each sample."""
        require_tensors(numbers)
        if numbers._shape != self._draw.shape:
            raise RuntimeError(f"{self} needs a number for each sample, not {numbers._shape}")
        row = tuple(read(numbers, for_every_rank=True).ravel().tolist())
        stage = Stage(self._stage, _with_own_number, (function, row), takes_place=True)
        return TensorBuffer(self._draw, stage, is_repeated=False)

    def _tensor(self, shape: Sequence[int], dtype: dtypes.DType) -> Tensor:
        """The samples, which have this shape, stacked."""
        output = Output(self._stage, new_shape((shape,)), dtype.numpy)
        return self._draw.tensor(output, self._is_repeated)


def _with_own_number(sample: Any, function: Callable[..., Any], row: tuple, place: tuple) -> Any:
    return function(sample, row[place[1]])


def require_buffer(input: Any, dtype: BufferType) -> TensorBuffer:
    """Refuse anything but a buffer of this type."""
    if not isinstance(input, TensorBuffer) or input.dtype is not dtype:
        found = getattr(input, "dtype", type(input).__name__)
        raise TypeError(f"expected a batch of {dtype}, as readers and decoders give, not {found}")
    return input


def _buffer_of(arrays: Sequence[np.ndarray], shape: Shape) -> TensorBuffer:
    samples = [Sample(array, f"sample {number}") for number, array in enumerate(arrays)]
    return TensorBuffer(
        Draw(Batch(lambda: samples, next(_numbers), range(len(samples))), shape, CPU)
    )


def tensor_to_tensor_buffer(x: Tensor, instance_dims: int) -> TensorBuffer:
    """A buffer whose samples are the last `instance_dims` dimensions of a local tensor.

    >>> buffer = flow.tensor_to_tensor_buffer(flow.ones(2, 3), 1)
    >>> buffer.shape, flow.tensor_buffer_to_tensor(buffer, flow.float32, (3,)).shape
    (oneflow.Size([2]), oneflow.Size([2, 3]))
    """
    require_tensors(x)
    if not 0 < instance_dims < x.ndim or x.is_global:
        raise RuntimeError(
            f"a local tensor of more than {instance_dims} dimensions is needed, for an "
            f"instance_dims of at least 1, but got {x._spec} on {x._place}"
        )
    outer, inner = x._shape[:-instance_dims], x._shape[-instance_dims:]
    return _buffer_of(list(np.array(read(x)).reshape(math.prod(outer), *inner)), outer)


def tensor_buffer_to_tensor(
    x: TensorBuffer, dtype: dtypes.DType, instance_shape: Sequence[int]
) -> Tensor:
    """The samples of a buffer, stacked. Each must have that shape."""
    return require_buffer(x, tensor_buffer)._tensor(instance_shape, dtype)


def tensor_buffer_to_list_of_tensors(
    tensor: TensorBuffer, out_shapes: Sequence[Sequence[int]], out_dtypes: Sequence[dtypes.DType]
) -> list[Tensor]:
    """Each sample as a tensor of its own. They must have the given shapes."""
    return _as_tensors(require_buffer(tensor, tensor_buffer).numpy(), out_shapes, out_dtypes)


def _as_tensors(
    arrays: list[np.ndarray], shapes: Sequence[Sequence[int]], types: Sequence[dtypes.DType]
) -> list[Tensor]:
    found = [array.shape for array in arrays]
    if found != list(map(tuple, shapes)) or len(types) != len(found):
        raise RuntimeError(f"samples of shapes {found} are no tensors of {shapes} and {types}")
    return list(map(tensor, arrays, types))


def gen_tensor_buffer(
    shape: Sequence[int],
    shape_list: Sequence[Sequence[int]],
    value_list: Sequence[float],
    data_type: dtypes.DType = dtypes.float32,
    dynamic_out: bool = False,
) -> TensorBuffer:
    """A buffer whose samples have these shapes, and are each full of one value.

    >>> flow.gen_tensor_buffer((2,), [(1,), (2,)], [5, 7]).numpy()
    [array([5.], dtype=float32), array([7., 7.], dtype=float32)]
    """
    if not math.prod(shape) == len(shape_list) == len(value_list):
        raise RuntimeError(
            f"a buffer of shape {tuple(shape)} cannot have {len(shape_list)} shapes and "
            f"{len(value_list)} values"
        )
    arrays = [np.full(*pair, data_type.numpy) for pair in zip(shape_list, value_list)]
    return _buffer_of(arrays, tuple(shape))
