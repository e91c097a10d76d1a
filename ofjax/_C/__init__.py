"""OneFlow's native ops, under the names and signatures by which its own libraries call them."""

from ofjax._C.attention import (
    fused_multi_head_attention_inference,
    fused_multi_head_attention_inference_v2,
    fused_self_attention,
)
from ofjax._C.fused import (
    fused_bias_add_dropout,
    fused_bias_add_gelu,
    fused_bias_add_scale_mask_softmax_dropout,
    fused_cross_feature_interaction,
    fused_dot_feature_interaction,
    fused_fast_gelu_mul,
    fused_glu,
    fused_scale_mask_softmax,
    fused_scale_mask_softmax_dropout,
    fused_scale_tril,
    fused_scale_tril_softmax_mask_scale,
)
from ofjax._C.native import (
    amp_black_identity,
    amp_white_identity,
    bias_add,
    fast_gelu,
    gather,
    identity,
    layer_norm,
    layer_norm_affine,
    rms_norm,
    softmax_cross_entropy,
    sparse_softmax_cross_entropy,
)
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
    selu,
    silu,
    softmax,
    softplus,
    softshrink,
    softsign,
    square_relu,
    threshold,
)
from ofjax.functions.broadcasting import broadcast_like
from ofjax.functions.conversion import cast
from ofjax.functions.creation import arange, eye, from_numpy, tensor
from ofjax.functions.cumulative import cumprod, cumsum
from ofjax.functions.exchange import from_dlpack
from ofjax.functions.gathering import batch_gather, gather_nd, index_select
from ofjax.functions.linalg import baddbmm, dot, matmul, mm
from ofjax.functions.logic import (
    allclose,
    equal,
    isclose,
    isfinite,
    isinf,
    isnan,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    masked_fill,
    masked_fill_,
)
from ofjax.functions.logic import ge as greater_equal
from ofjax.functions.logic import gt as greater
from ofjax.functions.logic import le as less_equal
from ofjax.functions.logic import lt as less
from ofjax.functions.logic import ne as not_equal
from ofjax.functions.metrics import in_top_k, roc_auc_score
from ofjax.functions.pointwise import (
    abs,
    add,
    addcdiv,
    addcmul,
    ceil,
    clamp,
    clamp_,
    clamp_max,
    clamp_max_,
    clamp_min,
    clamp_min_,
    div,
    div_,
    exp,
    expm1,
    floor,
    floor_,
    floor_divide,
    fmod,
    frac,
    frac_,
    log,
    log1p,
    log2,
    log10,
    logaddexp,
    maximum,
    minimum,
    mul,
    pow,
    reciprocal,
    round,
    rsqrt,
    sigmoid,
    sign,
    sqrt,
    square,
    sub,
    tanh,
    trunc,
)
from ofjax.functions.pointwise import clamp_ as clip_
from ofjax.functions.pointwise import neg as negative
from ofjax.functions.random import (
    bernoulli,
    multinomial,
    normal,
    rand,
    randint,
    randint_like,
    randn,
    randn_like,
    randperm,
)
from ofjax.functions.reduction import (
    amax,
    amin,
    argmax,
    argmin,
    logsumexp,
    max,
    min,
    std,
    var,
)
from ofjax.functions.scattering import index_add, index_add_, scatter_add
from ofjax.functions.searching import bincount, searchsorted
from ofjax.functions.shape import cat as concat
from ofjax.functions.shape import (
    column_stack,
    diag,
    dstack,
    flip,
    hstack,
    repeat,
    repeat_interleave,
    roll,
    stack,
    tile,
    tril,
    triu,
    vstack,
)
from ofjax.functions.shape import vstack as row_stack
from ofjax.functions.slicing import (
    as_strided,
    chunk,
    diagonal,
    hsplit,
    narrow,
    select,
    split,
    tensor_split,
    unbind,
    vsplit,
)
from ofjax.functions.sorting import median, quantile, sort, topk
from ofjax.functions.special import erf, erfc, erfinv, erfinv_, lgamma
from ofjax.functions.trigonometry import (
    acos,
    acosh,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    cos,
    cosh,
    sin,
    sin_,
    sinh,
    tan,
)
from ofjax.functions.views import (
    atleast_1d,
    atleast_2d,
    atleast_3d,
    contiguous,
    flatten,
    movedim,
    permute,
    reshape,
    squeeze,
    swapaxes,
    t,
    transpose,
    unsqueeze,
)
from ofjax.functions.views import swapaxes as swapdims
from ofjax.functions.vision import deform_conv2d, roi_align
from ofjax.nn.functional.blocks import fold, unfold
from ofjax.nn.functional.convolution import conv1d, conv2d, conv3d
from ofjax.nn.functional.convolution import conv_transpose1d as deconv1d
from ofjax.nn.functional.convolution import conv_transpose2d as deconv2d
from ofjax.nn.functional.convolution import conv_transpose3d as deconv3d
from ofjax.nn.functional.ctc import ctc_greedy_decoder
from ofjax.nn.functional.dense import one_hot
from ofjax.nn.functional.dropping import dropout, dropout1d, dropout2d, dropout3d
from ofjax.nn.functional.loss import binary_cross_entropy as binary_cross_entropy_loss
from ofjax.nn.functional.loss import (
    binary_cross_entropy_with_logits as binary_cross_entropy_with_logits_loss,
)
from ofjax.nn.functional.loss import cross_entropy, l1_loss, mse_loss, nll_loss, smooth_l1_loss
from ofjax.nn.functional.loss import kl_div as kl_div_loss
from ofjax.nn.functional.mlp import fused_mlp
from ofjax.nn.functional.normalization import normalize
from ofjax.nn.functional.padding import pad
from ofjax.nn.functional.pooling import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_avg_pool3d,
    avg_pool1d,
    avg_pool2d,
    avg_pool3d,
    max_unpool1d,
    max_unpool2d,
    max_unpool3d,
)
from ofjax.nn.functional.quantization import (
    fake_quantization,
    min_max_observer,
    moving_average_min_max_observer,
    quantization,
)
from ofjax.nn.functional.resampling import affine_grid
from ofjax.nn.functional.similarity import (
    combined_margin_loss,
    cosine_similarity,
    margin_ranking_loss,
    pairwise_distance,
    triplet_margin_loss,
)

clip = clamp
fused_matmul_bias_add_relu_dropout = fused_mlp
global_arange = arange
