from functools import partial
from math import inf, nan

from harness import Case, Refused, floats, ints, tensors, typed

CHANCES = typed("float32 float64", (2, 3), low=0.1, high=0.9)
UNIT, SCORES = floats((4, 1, 3), low=0.1, high=0.9), floats((2, 3))
BITS = tensors([0, 1, 1])


def row(kind, name, fields, value, **parameters):
    """A row for `log_prob(value)` and the space-separated attributes and methods."""

    def observe(flow, value, **parameters):
        distribution = getattr(flow.distributions, name)(**parameters)
        found = [getattr(distribution, field) for field in fields.split()]
        return [distribution.log_prob(value), *[x() if callable(x) else x for x in found]]

    return kind(observe, value, name=f"distributions.{name} {fields}", **parameters)


def cumulative(name):
    def observe(flow, value, *parameters):
        distribution = getattr(flow.distributions, name)(*parameters)
        return distribution.cdf(value), distribution.icdf(value)

    return observe


first_order = partial(Case, second_order=False)
described = partial(row, first_order)
invalid = partial(row, partial(Refused, ValueError, "needs"))
unsupported = partial(row, partial(Refused, ValueError, "outside the support"))

CLASSES = "probs logits mode entropy perplexity enumerate_support"
COIN = "probs logits mean variance entropy enumerate_support"
MOMENTS = "mean variance stddev entropy"

CASES = [
    described("Categorical", CLASSES, ints((), (2,), (4, 1), low=0, high=3), probs=CHANCES),
    described("Categorical", CLASSES, ints((2,), low=0, high=3), logits=[*SCORES, *floats((3,))]),
    described("Categorical", "entropy", ints((), low=0, high=2), logits=tensors([1, 2, -inf])),
    described("Categorical", "entropy", ints((), low=0, high=2), probs=tensors([0, 2, 1])),
    described("Bernoulli", COIN, BITS, probs=[CHANCES[0], 0.3, *tensors([0, 1, 0])]),
    described("Bernoulli", COIN, BITS, logits=SCORES + tensors([-200, 0, 200])),
    described("Normal", f"{MOMENTS} mode", UNIT, loc=[*SCORES, 1], scale=[*CHANCES, 2]),
    described("Uniform", MOMENTS, UNIT, low=[0, *floats((3,), high=0)], high=floats((2, 3), low=1)),
    described("Uniform", "mean", tensors([-1, 0, 1, 2]), low=0, high=1, validate_args=False),
    *[
        first_order(
            cumulative(name), UNIT, floats((3,), high=0), 2, name=f"distributions.{name} cdf"
        )
        for name in ("Normal", "Uniform")
    ],
    # Bad input.
    invalid("Categorical", "", ints((), low=0, high=2), probs=tensors([-1, 2], [0, 0])),
    invalid("Categorical", "", ints((), low=0, high=2), logits=tensors([nan, 2])),
    invalid("Bernoulli", "", BITS, probs=1.5),
    invalid("Normal", "", UNIT, loc=0, scale=0),
    invalid("Uniform", "", UNIT, low=1, high=0),
    unsupported("Categorical", "", tensors(3, -1, 0.5), logits=SCORES),
    unsupported("Bernoulli", "", UNIT, probs=0.5),
    unsupported("Uniform", "", UNIT, low=1, high=2),
    Refused(ValueError, "exactly one", "distributions.Categorical"),
    Refused(ValueError, "exactly one", "distributions.Bernoulli", 0.5, 0.5),
    Refused(ValueError, "scalar", "distributions.Categorical", floats(())),
]
