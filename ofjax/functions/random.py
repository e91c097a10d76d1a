"""Random tensors. Each function takes `generator=`, and otherwise uses the default generator."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ofjax.core import dtype as dtypes
from ofjax.core.device import DeviceLike
from ofjax.core.dispatch.checks import provided
from ofjax.core.dispatch.dispatcher import dispatch, value_of
from ofjax.core.dtype import DType
from ofjax.core.generator import Generator, next_key
from ofjax.core.placement import new_place
from ofjax.core.size import broadcast, new_shape
from ofjax.core.tensor.base import TensorBase, require_tensors, wrap
from ofjax.engine.value import Scalar
from ofjax.functions.conversion import copy_
from ofjax.functions.creation import SizeLike, like, number, shape_argument
from ofjax.functions.gradients import requires_grad_
from ofjax.functions.keywords import factory_keywords, keywords, options_of
from ofjax_ops import random as ops
from ofjax_ops.declaration import Op

if TYPE_CHECKING:
    from ofjax._tensor import Tensor


@factory_keywords
def _draw(
    op: Op,
    parameters: tuple[Scalar, ...],
    shape: tuple[int, ...],
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    generator: Generator | None = None,
    requires_grad: bool = False,
) -> Tensor:
    dtype = dtypes.resolve(
        dtype, dtypes.int64 if op is ops.integers else dtypes.get_default_dtype()
    )
    if op is not ops.integers and not dtype.is_floating_point:
        raise RuntimeError(f"{op.name} draws need a floating-point dtype, not {dtype}")
    place = new_place(device, shape)
    key = next_key(generator, place)
    result = dispatch(op, key, *parameters, shape=shape, dtype=dtype.numpy, place=place)
    return requires_grad_(result, requires_grad)


@options_of(_draw)
def rand(*sizes: SizeLike, size: SizeLike | None = None, **options: Any) -> Tensor:
    """Uniform draws from `[0, 1)`. Options: `dtype`, `device`, `generator` and `requires_grad`.

    >>> flow.rand(2, 3).shape
    oneflow.Size([2, 3])
    """
    return _draw(ops.uniform, (0.0, 1.0), shape_argument(sizes, size), **options)


@options_of(_draw)
def randn(*sizes: SizeLike, size: SizeLike | None = None, **options: Any) -> Tensor:
    """Draws from the standard normal distribution, with the options of `rand`."""
    return _draw(ops.normal, (0.0, 1.0), shape_argument(sizes, size), **options)


@options_of(_draw)
def rand_like(
    input: Tensor, *, dtype: DType | None = None, device: DeviceLike | None = None, **options: Any
) -> Tensor:
    """`rand`, with the input's shape, and its dtype and device by default."""
    return rand(input._shape, **like(input, dtype, device), **options)


@options_of(_draw)
def randn_like(
    input: Tensor, *, dtype: DType | None = None, device: DeviceLike | None = None, **options: Any
) -> Tensor:
    """`randn`, with the input's shape, and its dtype and device by default."""
    return randn(input._shape, **like(input, dtype, device), **options)


@options_of(_draw)
def randint(low: Any = 0, high: Any = None, size: SizeLike | None = None, **options: Any) -> Tensor:
    """Uniform integers from `[low, high)`, int64 by default. `randint(high, size)` starts at 0."""
    if size is None:
        low, high, size = 0, low, high
    elif high is None:
        low, high = 0, low
    low, high = int(number(low)), int(number(high))
    if low >= high:
        raise RuntimeError(f"randint needs low < high, but got low={low} and high={high}")
    return _draw(ops.integers, (low, high), new_shape((size,)), **options)


@options_of(_draw)
def randint_like(
    input: Tensor,
    low: int = 0,
    high: int | None = None,
    *,
    device: DeviceLike | None = None,
    **options: Any,
) -> Tensor:
    """`randint`, with the input's shape and device. As in OneFlow, the default dtype is int64."""
    device = like(input, None, device)["device"]
    return randint(low, high, input._shape, device=device, **options)


@factory_keywords
def randperm(
    n: int,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """The integers below `n` in a random order."""
    (size,) = new_shape((n,))
    place = new_place(device, (size,))
    numpy_dtype = dtypes.resolve(dtype, dtypes.int64).numpy
    result = dispatch(
        ops.permutation, next_key(generator, place), length=size, dtype=numpy_dtype, place=place
    )
    return requires_grad_(result, requires_grad)


@keywords()
def normal(
    mean: Tensor | float = 0.0,
    std: Tensor | float = 1.0,
    size: SizeLike | None = None,
    *,
    requires_grad: bool = False,
    **options: Any,
) -> Tensor:
    """Normal draws: one for each element of `mean` and `std`, or `size` of them for two numbers."""
    if not isinstance(std, TensorBase) and std < 0:
        raise RuntimeError(f"normal needs std >= 0, but got {std}")
    tensors = [p for p in (mean, std) if isinstance(p, TensorBase)]
    if bool(tensors) == (size is not None):
        raise TypeError("normal needs either a size, or a tensor for mean or std, but not both")
    if not tensors:
        noise = randn(size=size, **options)
    else:
        options = {"dtype": tensors[0].dtype, "device": tensors[0]._place.whole, **options}
        noise = randn(broadcast(*[p._shape for p in tensors]), **options)
    return requires_grad_(wrap(value_of(noise * std + mean)), requires_grad)


@keywords()
def bernoulli(
    input: Tensor,
    p: float | None = None,
    *,
    dtype: DType | None = None,
    generator: Generator | None = None,
) -> Tensor:
    """Ones and zeros. The chance of a one is each element of `input`, or else `p`."""
    if p is not None and not 0 <= p <= 1:
        raise RuntimeError(f"bernoulli needs 0 <= p <= 1, but got {p}")
    chances = value_of(input) if p is None else float(p)
    static = {"shape": input._shape, "dtype": dtypes.resolve(dtype, dtypes.float32).numpy}
    key = next_key(generator, input._place)
    return dispatch(ops.bernoulli, chances, key, place=input._place, **static)


@keywords()
def multinomial(
    input: Tensor, num_samples: int, replacement: bool = False, generator: Generator | None = None
) -> Tensor:
    """For each row of weights, indices drawn in proportion to them."""
    require_tensors(input)
    needed = 1 if replacement else num_samples
    if input.ndim not in (1, 2) or num_samples < 1 or needed > input._shape[-1]:
        raise RuntimeError(
            f"multinomial cannot draw {num_samples} samples from weights of shape {input._shape}: "
            "it needs one or two dimensions, and without replacement a weight for each sample"
        )
    usable = ((input >= 0) & input.isfinite()).all(-1) & ((input > 0).sum(-1) >= needed)
    problem = RuntimeError(
        "multinomial needs weights that are finite and not negative, "
        f"with at least {needed} above zero in each row"
    )
    weights = provided(usable.unsqueeze(-1), input.detach(), problem)
    key = next_key(generator, input._place)
    return dispatch(ops.multinomial, weights, key, count=num_samples, replacement=replacement)


def _fill(
    input: Tensor, op: Op, parameters: tuple[float, ...], generator: Generator | None
) -> Tensor:
    options = like(input, None, None)
    return copy_(input, _draw(op, parameters, input._shape, **options, generator=generator))


def uniform_(
    input: Tensor, a: float = 0, b: float = 1, *, generator: Generator | None = None
) -> Tensor:
    """Fill with uniform draws from `[a, b)`."""
    if a > b:
        raise RuntimeError(f"uniform_ needs a <= b, but got a={a} and b={b}")
    return _fill(input, ops.uniform, (float(a), float(b)), generator)


def normal_(
    input: Tensor, mean: float = 0, std: float = 1, *, generator: Generator | None = None
) -> Tensor:
    """Fill with normal draws."""
    if std < 0:
        raise RuntimeError(f"normal_ needs std >= 0, but got {std}")
    return _fill(input, ops.normal, (float(mean), float(std)), generator)


def bernoulli_(
    input: Tensor, p: Tensor | float = 0.5, *, generator: Generator | None = None
) -> Tensor:
    """Fill with ones, each with chance `p`, and zeros."""
    if isinstance(p, TensorBase):
        return copy_(input, bernoulli(p.expand_as(input), generator=generator))
    return copy_(input, bernoulli(input, p, generator=generator))


def exponential_(input: Tensor, lambd: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Fill with draws from the exponential distribution of rate `lambd`."""
    if lambd <= 0:
        raise RuntimeError(f"exponential_ needs lambd > 0, but got {lambd}")
    return _fill(input, ops.exponential, (float(lambd),), generator)


def random_(
    input: Tensor,
    low: int | None = None,
    high: int | None = None,
    *,
    generator: Generator | None = None,
) -> Tensor:
    """Fill with uniform integers from `[low, high)`. One bound alone is the upper one.

    Without bounds, they go from 0 as far as the dtype holds every integer.
    """
    if low is None and high is None:
        dtype = input.dtype
        exact = 2 / dtypes.FloatInfo(dtype).eps if dtype.is_inexact else 1
        high = min(int(dtypes.IntInfo(dtype).max if dtype.is_integer else exact) + 1, 2**63 - 1)
    return copy_(input, randint_like(input, low or 0, high, generator=generator))
