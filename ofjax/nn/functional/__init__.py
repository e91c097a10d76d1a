"""The work of the layers in `nn`, as functions without state."""

from ofjax.functions.activation import (
    celu,
    elu,
    gelu,
    glu,
    gumbel_softmax,
    hardshrink,
    hardsigmoid,
    hardswish,
    hardtanh,
    leaky_relu,
    log_softmax,
    logsigmoid,
    mish,
    prelu,
    quick_gelu,
    relu,
    relu6,
    relu_,
    rrelu,
    rrelu_,
    selu,
    silu,
    softmax,
    softmin,
    softplus,
    softshrink,
    softsign,
    square_relu,
    tanhshrink,
    threshold,
)
from ofjax.functions.pointwise import sigmoid, tanh
from ofjax.nn.functional.attention import scaled_dot_product_attention
from ofjax.nn.functional.blocks import fold, pixel_shuffle, pixel_unshuffle, unfold
from ofjax.nn.functional.convolution import (
    conv1d,
    conv2d,
    conv3d,
    conv_transpose1d,
    conv_transpose2d,
    conv_transpose3d,
    deform_conv2d,
)
from ofjax.nn.functional.ctc import ctc_greedy_decoder, ctc_loss
from ofjax.nn.functional.dense import bilinear, embedding, embedding_bag, linear, one_hot
from ofjax.nn.functional.dropping import alpha_dropout, dropout, dropout1d, dropout2d, dropout3d
from ofjax.nn.functional.loss import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    cross_entropy,
    huber_loss,
    kl_div,
    l1_loss,
    mse_loss,
    multilabel_soft_margin_loss,
    nll_loss,
    poisson_nll_loss,
    smooth_l1_loss,
    sparse_softmax_cross_entropy,
)
from ofjax.nn.functional.normalization import (
    batch_norm,
    group_norm,
    instance_norm,
    layer_norm,
    local_response_norm,
    normalize,
    rms_norm,
)
from ofjax.nn.functional.padding import pad
from ofjax.nn.functional.pooling import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_avg_pool3d,
    adaptive_max_pool1d,
    adaptive_max_pool2d,
    adaptive_max_pool3d,
    avg_pool1d,
    avg_pool2d,
    avg_pool3d,
    lp_pool1d,
    lp_pool2d,
    lp_pool3d,
    max_pool1d,
    max_pool2d,
    max_pool3d,
    max_unpool1d,
    max_unpool2d,
    max_unpool3d,
)
from ofjax.nn.functional.resampling import (
    affine_grid,
    grid_sample,
    interpolate,
    interpolate_like,
    upsample,
)
from ofjax.nn.functional.similarity import (
    cosine_embedding_loss,
    cosine_similarity,
    hinge_embedding_loss,
    margin_ranking_loss,
    pairwise_distance,
    soft_margin_loss,
    triplet_margin_loss,
)
