"""Where `torch.nn.functional` differs from `oneflow.nn.functional`."""

from ofjax.mock_torch.dialect.nn.functional._layers import (
    cosine_similarity as cosine_similarity,
    gumbel_softmax as gumbel_softmax,
    log_softmax as log_softmax,
    max_pool1d as max_pool1d,
    max_pool2d as max_pool2d,
    max_pool3d as max_pool3d,
    normalize as normalize,
    rms_norm as rms_norm,
    softmax as softmax,
    softmin as softmin,
)
from ofjax.mock_torch.dialect.nn.functional._losses import (
    binary_cross_entropy as binary_cross_entropy,
    binary_cross_entropy_with_logits as binary_cross_entropy_with_logits,
    cosine_embedding_loss as cosine_embedding_loss,
    cross_entropy as cross_entropy,
    hinge_embedding_loss as hinge_embedding_loss,
    kl_div as kl_div,
    l1_loss as l1_loss,
    margin_ranking_loss as margin_ranking_loss,
    mse_loss as mse_loss,
    multilabel_soft_margin_loss as multilabel_soft_margin_loss,
    nll_loss as nll_loss,
    poisson_nll_loss as poisson_nll_loss,
    smooth_l1_loss as smooth_l1_loss,
    soft_margin_loss as soft_margin_loss,
    triplet_margin_loss as triplet_margin_loss,
)
from ofjax.mock_torch.dialect.nn.functional._resampling import (
    grid_sample as grid_sample,
    interpolate as interpolate,
    upsample as upsample,
)
