"""A row of a table, and the calls that are sampled from it."""

import functools
import random
import zlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

OMITTED = object()
# The usual reason why a refusal is unlike OneFlow.
UNCHECKED = "it does not check this"


@dataclass(frozen=True)
class Array:
    """A tensor argument, drawn from `[low, high)` unless it has `values`."""

    shape: tuple
    dtype: str
    low: float = -2
    high: float = 2
    values: Any = None
    requires_grad: bool = True

    @property
    def is_differentiated(self):
        return self.requires_grad and self.dtype.startswith(("float", "bfloat", "complex"))

    def draw(self, rng):
        if self.values is not None:
            return np.array(self.values, "float64" if "float" in self.dtype else self.dtype)
        if "complex" in self.dtype:
            real, imaginary = rng.uniform(self.low, self.high, (2, *self.shape))
            return np.asarray(real + 1j * imaginary)
        if "float" in self.dtype:
            return rng.uniform(self.low, self.high, self.shape)
        if self.dtype == "bool":
            return np.asarray(rng.random(self.shape) < 0.5)
        low = max(self.low, 0) if self.dtype == "uint8" else self.low
        return rng.integers(low, self.high, self.shape).astype(self.dtype)

    def __repr__(self):
        return f"{self.dtype}{list(self.shape) if self.values is None else self.values}"


@dataclass(frozen=True)
class Like:
    position: int
    changes: dict


@dataclass(frozen=True)
class DType:
    """A dtype argument, by name."""

    name: str


def typed(dtypes, *shapes, **options):
    """A tensor of each of the space-separated dtypes, in each shape."""
    return [Array(shape, dtype, **options) for dtype in dtypes.split() for shape in shapes]


floats = functools.partial(typed, "float32")
ints = functools.partial(typed, "int64")
bools = functools.partial(typed, "bool")


def tensors(*contents, dtype="float32"):
    """A tensor with exactly these elements, for each of the nested lists."""
    return [Array(np.shape(values), dtype, values=values) for values in contents]


def like(position=0, **changes):
    """Another draw like that of an earlier positional argument."""
    return [Like(position, changes)]


class Case:
    """An op, with a list of choices for each argument. Anything but a list is the only choice.

    The op is a dotted name under the framework, or a function that takes the framework first. Where
    OneFlow differs from PyTorch, `reference` is such a function, and computes OneFlow's result.
    Every other call gets non-contiguous tensors, unless the op needs them `contiguous`. `reads`
    marks an op that reads values, and so cannot be in a Graph. `second_order` is off where PyTorch
    has no second derivative. `unlike_oneflow` says why OneFlow 0.9.0's result is not wanted.
    A row that is a function has a `name`, whose first word is the op that it tests.
    """

    error = None

    def __init__(
        self,
        op,
        *args,
        name=None,
        reference=None,
        reads=False,
        second_order=True,
        tolerance=1,
        contiguous=False,
        unlike_oneflow=None,
        **kwargs,
    ):
        self.op, self.name, self.reference = op, name or op, reference or op
        self.reads, self.second_order, self.tolerance = reads, second_order, tolerance
        self.contiguous, self.unlike_oneflow = contiguous, unlike_oneflow
        self._choices = {**dict(enumerate(args)), **kwargs}

    def sample(self, count, salt):
        """Up to `count` calls, in which each choice of each argument comes up in its turn."""
        rng = random.Random(f"{self.name} {salt}")
        columns = {}
        for key, choices in self._choices.items():
            choices = choices if isinstance(choices, list) else [choices]
            columns[key] = [c for _ in range(count) for c in rng.sample(choices, len(choices))]
        calls = {}
        for row in range(count):
            chosen = {}
            for key, column in columns.items():
                choice = column[row]
                if isinstance(choice, Like):
                    choice = replace(chosen[choice.position], **choice.changes)
                if choice is not OMITTED:
                    chosen[key] = choice
            call = Call(self, chosen)
            calls[str(call)] = call
        return list(calls.values())

    @property
    def makes_tensors(self):
        """Whether the op may make tensors of its own, which are then on the CPU and local."""
        return callable(self.op) and not hasattr(self.op, "is_layer")

    def width(self):
        """How many calls it takes for every choice to come up."""
        return max([len(c) for c in self._choices.values() if isinstance(c, list)], default=1)


class Refused(Case):
    """Arguments that must raise this error, with a message that matches the pattern."""

    def __init__(self, error, pattern, op, *args, **kwargs):
        super().__init__(op, *args, **kwargs)
        self.error, self.pattern = error, pattern


def functional(name, *args, **kwargs):
    """A `Case` for a name in `nn.functional`."""
    return Case(f"nn.functional.{name}", *args, **kwargs)


def refused(error, pattern, name, *args, **kwargs):
    """A `Refused` for a name in `nn.functional`."""
    return Refused(error, pattern, f"nn.functional.{name}", *args, **kwargs)


@dataclass
class WithParameters:
    """A result, and the leaves beyond the arguments whose gradients are compared."""

    result: Any
    parameters: list


def layer(name, *inputs, **options):
    """A `Case` for a class in `nn`, which is built from the keywords and called on the inputs.

    Its parameters get fixed values, and their gradients and its buffers are compared too.
    `training=False` puts it in eval mode.
    """

    def call(flow, *inputs, training=True, **options):
        module = getattr(flow.nn, name)(**options).train(training)
        parameters = [parameter for _, parameter in sorted(module.named_parameters())]
        with flow.no_grad():
            for phase, parameter in enumerate(parameters):
                wave = 0.6 * np.sin(1.3 * np.arange(parameter.numel()) + phase)
                parameter.copy_(flow.tensor(wave.reshape(tuple(parameter.shape))).float())
        if getattr(inputs[0], "is_global", False):
            placement = inputs[0].placement
            module.to_global(placement, [flow.sbp.broadcast] * placement.ranks.ndim)
        elif getattr(inputs[0], "is_cuda", False):
            module.cuda()
        result = module(*inputs)
        return WithParameters([result, [b for _, b in sorted(module.named_buffers())]], parameters)

    call.is_layer = True
    return Case(call, *inputs, name=f"nn.{name}", **options)


@dataclass
class Call:
    """One sample. Its text is the test's id, and seeds its data."""

    case: Case
    arguments: dict

    def __str__(self):
        texts = [f"{k}={v!r}" if isinstance(k, str) else repr(v) for k, v in self.arguments.items()]
        return f"{self.case.name}({','.join(texts)})".replace(" ", "")

    @property
    def is_strided(self):
        return not self.case.contiguous and zlib.crc32(str(self).encode()) % 2 == 1

    def arrays(self):
        """Each tensor argument, with its data."""
        rng = np.random.default_rng(zlib.crc32(str(self).encode()))
        groups = [v if isinstance(v, tuple) else (v,) for v in self.arguments.values()]
        return [(a, a.draw(rng)) for group in groups for a in group if isinstance(a, Array)]

    def run(self, op, flow, tensors):
        """Call `op` in a framework, with these tensors for the arrays."""
        remaining = iter(tensors)

        def build(value):
            if isinstance(value, tuple):
                return tuple(map(build, value))
            if isinstance(value, DType):
                return getattr(flow, value.name)
            return next(remaining) if isinstance(value, Array) else value

        built = {key: build(value) for key, value in self.arguments.items()}
        args = [value for key, value in built.items() if isinstance(key, int)]
        kwargs = {key: value for key, value in built.items() if isinstance(key, str)}
        return resolved(op, flow)(*args, **kwargs)


def resolved(op, flow):
    """An op, which is a dotted name or a function of the framework, in one framework."""
    if callable(op):
        return functools.partial(op, flow)
    return functools.reduce(getattr, op.split("."), flow)
