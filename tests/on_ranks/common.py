"""Names for the tests that run on several ranks."""

import numpy as np

import oneflow as flow

RANK, ALL = flow.env.get_rank(), flow.placement.all("cpu")
FIRST, SECOND = flow.placement("cpu", [0]), flow.placement("cpu", [1])
B, P = flow.sbp.broadcast, flow.sbp.partial_sum
S0, S1, S2, S3 = map(flow.sbp.split, range(4))


def normal(*shape, seed=0):
    return flow.tensor(np.random.default_rng([seed, *shape]).standard_normal(shape, "f4"))


def spread(local, sbp, placement=ALL):
    """A global leaf with these elements. A partial sum has something on each rank."""
    result = flow.tensor(local.detach().numpy(), placement=placement, sbp=sbp)
    if P in result.sbp and result.is_floating_point():
        noise = flow.full_like(result.to_local(), RANK + 1).to_global(placement, sbp)
        result = result + noise - noise.to_global(sbp=[B] * len(result.sbp)).to_global(sbp=sbp)
    return result.requires_grad_(local.requires_grad)


def whole(tensor):
    """The elements as a local tensor, on every rank."""
    return tensor.detach().to_global(ALL, B).to_local() if tensor.is_global else tensor.detach()
