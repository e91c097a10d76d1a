"""What a framework must know about an op, beyond its function."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any


class Family(Enum):
    """How an op relates the axes of its operands to those of its results."""

    POINTWISE = auto()
    """Operands broadcast, and each result element depends on one element of each."""
    ALONG_AXES = auto()
    """Works along the axes that it is given, and treats the others as a batch."""
    MATMUL = auto()
    SPATIAL = auto()
    """The first operand, and every result of its rank, is `(batch, *space, channels)`."""
    OTHER = auto()


class Cast(Enum):
    """Which dtypes an op's operands are given before its function sees them."""

    NONE = auto()
    FIRST = auto()
    """The first operand's."""
    MATCH = auto()
    """None, and operands that differ are refused."""
    COMMON = auto()
    """The promoted dtype."""
    COMPARE = auto()
    """As COMMON, but integers meet a Python int as int64, so that it cannot wrap."""
    ARITHMETIC = auto()
    """As COMMON, but half precision is computed in float32 and rounded once."""
    FLOAT = auto()
    """As ARITHMETIC, but integers become float32."""


class Precision(Enum):
    """What autocast does to an op's floating operands, unless they are float64."""

    HALF = auto()
    """The default for a MATMUL."""
    FULL = auto()


@dataclass(frozen=True, eq=False)
class Op:
    """A pure function with its traits. Operands at the positions `uncast` escape the cast.

    Complex operands are refused unless `complex` says that the function is right for them.
    An op that `wraps` other ops, or a user's function, leaves their precision to them.
    """

    function: Callable[..., Any]
    family: Family
    cast: Cast
    uncast: tuple[int, ...] = ()
    complex: bool = False
    precision: Precision | None = None
    wraps: bool = False

    def __call__(self, *operands: Any, **static: Any) -> Any:
        return self.function(*operands, **static)

    @property
    def name(self) -> str:
        return self.function.__name__


def op(
    family: Family = Family.OTHER,
    cast: Cast = Cast.NONE,
    uncast: tuple[int, ...] = (),
    complex: bool = False,
    precision: Precision | None = None,
) -> Callable[[Callable[..., Any]], Op]:
    """Declare a function as an op."""
    precision = precision or (Precision.HALF if family is Family.MATMUL else None)
    return lambda function: Op(function, family, cast, uncast, complex, precision)


def pointwise(
    cast: Cast,
    uncast: tuple[int, ...] = (),
    complex: bool = False,
    precision: Precision | None = None,
) -> Callable[[Callable[..., Any]], Op]:
    """Declare a pointwise op. Its function must not look at shapes."""
    return op(Family.POINTWISE, cast, uncast, complex, precision)
