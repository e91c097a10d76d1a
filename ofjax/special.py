"""Special functions."""

from ofjax.functions.activation import log_softmax as log_softmax, softmax as softmax
from ofjax.functions.pointwise import (
    exp2 as exp2,
    expm1 as expm1,
    log1p as log1p,
    round as round,
    sigmoid,
)
from ofjax.functions.reduction import logsumexp as logsumexp
from ofjax.functions.special import (
    digamma as digamma,
    erf as erf,
    erfc as erfc,
    erfinv as erfinv,
    lgamma,
    logit as logit,
    sinc as sinc,
    xlogy as xlogy,
    zeta as zeta,
)

expit = sigmoid
gammaln = lgamma
psi = digamma
