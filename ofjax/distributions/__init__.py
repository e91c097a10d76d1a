"""Probability distributions, to draw from and to score values under."""

from ofjax.distributions.bernoulli import Bernoulli
from ofjax.distributions.categorical import Categorical
from ofjax.distributions.distribution import Distribution
from ofjax.distributions.normal import Normal
from ofjax.distributions.uniform import Uniform
