"""Special functions."""

from ofjax.functions.activation import log_softmax, softmax
from ofjax.functions.pointwise import exp2, expm1, log1p, round
from ofjax.functions.pointwise import sigmoid as expit
from ofjax.functions.reduction import logsumexp
from ofjax.functions.special import digamma, erf, erfc, erfinv, logit, sinc, xlogy, zeta
from ofjax.functions.special import digamma as psi
from ofjax.functions.special import lgamma as gammaln
