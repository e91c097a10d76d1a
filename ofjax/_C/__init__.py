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
    bias_add,
    cast,
    fast_gelu,
    gather,
    gelu,
    identity,
    layer_norm,
    layer_norm_affine,
    pad,
    relu,
    reshape,
    rms_norm,
    softmax,
    softmax_cross_entropy,
    sparse_softmax_cross_entropy,
    transpose,
)
from ofjax.functions.activation import (
    elu,
    hardsigmoid,
    hardswish,
    hardtanh,
    leaky_relu,
    log_softmax,
    logsigmoid,
    mish,
    prelu,
    silu,
    softplus,
)
from ofjax.functions.creation import eye, from_numpy, tensor
from ofjax.functions.cumulative import cumsum
from ofjax.functions.gathering import index_select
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
    clamp_max,
    clamp_min,
    div,
    exp,
    expm1,
    floor,
    floor_divide,
    fmod,
    frac,
    frac_,
    log,
    log1p,
    log2,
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
)
from ofjax.functions.pointwise import neg as negative
from ofjax.functions.random import (
    bernoulli,
    multinomial,
    normal,
    rand,
    randint,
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
from ofjax.functions.scattering import scatter_add
from ofjax.functions.shape import cat as concat
from ofjax.functions.shape import flip, repeat, repeat_interleave, roll, stack, tile, tril, triu
from ofjax.functions.slicing import chunk, narrow, select, split, unbind
from ofjax.functions.sorting import sort, topk
from ofjax.functions.special import erf, erfinv
from ofjax.functions.trigonometry import cos, sin
from ofjax.functions.views import (
    flatten,
    movedim,
    permute,
    squeeze,
    swapaxes,
    t,
    unsqueeze,
)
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
from ofjax.nn.functional.pooling import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_avg_pool3d,
    avg_pool1d,
    avg_pool2d,
    avg_pool3d,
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

# Without autocast, there is no precision for these two to choose.
amp_black_identity = identity
amp_white_identity = identity

clip = clamp
fused_matmul_bias_add_relu_dropout = fused_mlp
