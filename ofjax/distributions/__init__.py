"""Probability distributions, to draw from and to score values under."""

from ofjax.distributions.bernoulli import Bernoulli as Bernoulli
from ofjax.distributions.categorical import Categorical as Categorical
from ofjax.distributions.distribution import Distribution as Distribution
from ofjax.distributions.multivariate_normal import MultivariateNormal as MultivariateNormal
from ofjax.distributions.normal import Normal as Normal
from ofjax.distributions.uniform import Uniform as Uniform
