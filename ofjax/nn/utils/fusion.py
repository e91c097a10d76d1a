"""Folding a BatchNorm into the convolution before it, for evaluation."""

import copy
from typing import TypeVar

from ofjax.core.autodiff.grad_mode import no_grad
from ofjax.nn.modules.batchnorm import _BatchNorm
from ofjax.nn.modules.conv import _ConvNd
from ofjax.nn.parameter import Parameter

C = TypeVar("C", bound=_ConvNd)


@no_grad()
def fuse_conv_bn_eval(conv: C, bn: _BatchNorm, transpose: bool = False) -> C:
    """A new convolution that gives `bn(conv(x))`. `transpose` says that it is a transposed one.

    >>> conv, bn = nn.Conv1d(2, 3, 1).eval(), nn.BatchNorm1d(3).eval()
    >>> x = flow.ones(1, 2, 4)
    >>> flow.allclose(nn.utils.fuse_conv_bn_eval(conv, bn)(x), bn(conv(x)), atol=1e-6)
    True
    """
    if conv.training or bn.training or bn.running_mean is None:
        raise ValueError(
            f"{conv} and {bn} can be fused only in eval mode, and with running statistics"
        )
    scale = (bn.running_var + bn.eps).rsqrt() * (1 if bn.weight is None else bn.weight)
    shift = ((0 if conv.bias is None else conv.bias) - bn.running_mean) * scale
    shift = shift if bn.bias is None else shift + bn.bias
    per_filter = scale.reshape(-1, *(1,) * (conv.weight.ndim - (2 if transpose else 1)))
    fused, dtype, is_trained = copy.deepcopy(conv), conv.weight.dtype, conv.weight.requires_grad
    fused.weight = Parameter((conv.weight * per_filter).to(dtype), is_trained)
    fused.bias = Parameter(shift.to(dtype), is_trained)
    return fused
