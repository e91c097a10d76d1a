"""OneFlow's native ops, under the names and signatures by which its own libraries call them."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from ofjax._C.attention import (
    fused_multi_head_attention_inference as fused_multi_head_attention_inference,
    fused_multi_head_attention_inference_v2 as fused_multi_head_attention_inference_v2,
    fused_self_attention as fused_self_attention,
)
from ofjax._C.boxes import (
    fused_get_boundding_boxes_coord as fused_get_boundding_boxes_coord,
    fused_get_center_dist as fused_get_center_dist,
    fused_get_ciou_diagonal_angle as fused_get_ciou_diagonal_angle,
    fused_get_ciou_result as fused_get_ciou_result,
    fused_get_convex_diagonal_squared as fused_get_convex_diagonal_squared,
    fused_get_intersection_area as fused_get_intersection_area,
    fused_get_iou as fused_get_iou,
    multi_tensor_yolov5_weight_update as multi_tensor_yolov5_weight_update,
)
from ofjax._C.fused import (
    fused_bias_add_dropout as fused_bias_add_dropout,
    fused_bias_add_gelu as fused_bias_add_gelu,
    fused_bias_add_scale_mask_softmax_dropout as fused_bias_add_scale_mask_softmax_dropout,
    fused_cross_feature_interaction as fused_cross_feature_interaction,
    fused_dot_feature_interaction as fused_dot_feature_interaction,
    fused_fast_gelu_mul as fused_fast_gelu_mul,
    fused_glu as fused_glu,
    fused_scale_mask_softmax as fused_scale_mask_softmax,
    fused_scale_mask_softmax_dropout as fused_scale_mask_softmax_dropout,
    fused_scale_tril as fused_scale_tril,
    fused_scale_tril_softmax_mask_scale as fused_scale_tril_softmax_mask_scale,
)
from ofjax._C.native import (
    amp_black_identity as amp_black_identity,
    amp_white_identity as amp_white_identity,
    arg_sort as arg_sort,
    bias_add as bias_add,
    fast_gelu as fast_gelu,
    fused_matmul_bias as fused_matmul_bias,
    gather as gather,
    gelu_with_approximate as gelu_with_approximate,
    identity as identity,
    layer_norm as layer_norm,
    layer_norm_affine as layer_norm_affine,
    reduce_sum_like as reduce_sum_like,
    reshape_like as reshape_like,
    rms_norm as rms_norm,
    slice_update as slice_update,
    softmax_cross_entropy as softmax_cross_entropy,
    sparse_softmax_cross_entropy as sparse_softmax_cross_entropy,
    trunc_divide as trunc_divide,
)
from ofjax.core.absent import absent_from as _absent_from
from ofjax.functions.activation import (
    celu as celu,
    elu as elu,
    gelu as gelu,
    glu as glu,
    gumbel_softmax as gumbel_softmax,
    hardshrink as hardshrink,
    hardsigmoid as hardsigmoid,
    hardswish as hardswish,
    hardtanh as hardtanh,
    leaky_relu as leaky_relu,
    log_softmax as log_softmax,
    logsigmoid as logsigmoid,
    mish as mish,
    prelu as prelu,
    quick_gelu as quick_gelu,
    relu as relu,
    selu as selu,
    silu as silu,
    softmax as softmax,
    softplus as softplus,
    softshrink as softshrink,
    softsign as softsign,
    square_relu as square_relu,
    threshold as threshold,
)
from ofjax.functions.broadcasting import broadcast_like as broadcast_like
from ofjax.functions.conversion import cast as cast
from ofjax.functions.creation import (
    arange as arange,
    eye as eye,
    from_numpy as from_numpy,
    tensor as tensor,
)
from ofjax.functions.cumulative import cumprod as cumprod, cumsum as cumsum
from ofjax.functions.exchange import from_dlpack as from_dlpack
from ofjax.functions.gathering import (
    batch_gather as batch_gather,
    gather_nd as gather_nd,
    index_select as index_select,
)
from ofjax.functions.linalg import baddbmm as baddbmm, dot as dot, matmul as matmul, mm as mm
from ofjax.functions.logic import (
    allclose as allclose,
    equal as equal,
    ge,
    gt,
    isclose as isclose,
    isfinite as isfinite,
    isinf as isinf,
    isnan as isnan,
    le,
    logical_and as logical_and,
    logical_not as logical_not,
    logical_or as logical_or,
    logical_xor as logical_xor,
    lt,
    masked_fill as masked_fill,
    masked_fill_ as masked_fill_,
    ne,
)
from ofjax.functions.metrics import in_top_k as in_top_k, roc_auc_score as roc_auc_score
from ofjax.functions.pointwise import (
    abs as abs,
    add as add,
    addcdiv as addcdiv,
    addcmul as addcmul,
    ceil as ceil,
    clamp as clamp,
    clamp_ as clamp_,
    clamp_max as clamp_max,
    clamp_max_ as clamp_max_,
    clamp_min as clamp_min,
    clamp_min_ as clamp_min_,
    div as div,
    div_ as div_,
    exp as exp,
    expm1 as expm1,
    floor as floor,
    floor_ as floor_,
    floor_divide as floor_divide,
    fmod as fmod,
    frac as frac,
    frac_ as frac_,
    log as log,
    log1p as log1p,
    log2 as log2,
    log10 as log10,
    logaddexp as logaddexp,
    maximum as maximum,
    minimum as minimum,
    mul as mul,
    neg,
    pow as pow,
    reciprocal as reciprocal,
    round as round,
    rsqrt as rsqrt,
    sigmoid as sigmoid,
    sign as sign,
    sqrt as sqrt,
    square as square,
    sub as sub,
    tanh as tanh,
    trunc as trunc,
)
from ofjax.functions.random import (
    bernoulli as bernoulli,
    multinomial as multinomial,
    normal as normal,
    rand as rand,
    randint as randint,
    randint_like as randint_like,
    randn as randn,
    randn_like as randn_like,
    randperm as randperm,
)
from ofjax.functions.reduction import (
    amax as amax,
    amin as amin,
    argmax as argmax,
    argmin as argmin,
    logsumexp as logsumexp,
    max as max,
    min as min,
    std as std,
    var as var,
)
from ofjax.functions.scattering import (
    index_add as index_add,
    index_add_ as index_add_,
    scatter_add as scatter_add,
)
from ofjax.functions.searching import bincount as bincount, searchsorted as searchsorted
from ofjax.functions.shape import (
    cat,
    column_stack as column_stack,
    diag as diag,
    dstack as dstack,
    flip as flip,
    hstack as hstack,
    repeat as repeat,
    repeat_interleave as repeat_interleave,
    roll as roll,
    stack as stack,
    tile as tile,
    tril as tril,
    triu as triu,
    vstack as vstack,
)
from ofjax.functions.slicing import (
    as_strided as as_strided,
    chunk as chunk,
    diagonal as diagonal,
    hsplit as hsplit,
    narrow as narrow,
    select as select,
    split as split,
    tensor_split as tensor_split,
    unbind as unbind,
    vsplit as vsplit,
)
from ofjax.functions.sorting import (
    median as median,
    quantile as quantile,
    sort as sort,
    topk as topk,
)
from ofjax.functions.special import (
    erf as erf,
    erfc as erfc,
    erfinv as erfinv,
    erfinv_ as erfinv_,
    lgamma as lgamma,
)
from ofjax.functions.trigonometry import (
    acos as acos,
    acosh as acosh,
    asin as asin,
    asinh as asinh,
    atan as atan,
    atan2 as atan2,
    atanh as atanh,
    cos as cos,
    cosh as cosh,
    sin as sin,
    sin_ as sin_,
    sinh as sinh,
    tan as tan,
)
from ofjax.functions.views import (
    atleast_1d as atleast_1d,
    atleast_2d as atleast_2d,
    atleast_3d as atleast_3d,
    contiguous as contiguous,
    flatten as flatten,
    movedim as movedim,
    permute as permute,
    reshape as reshape,
    squeeze as squeeze,
    swapaxes as swapaxes,
    t as t,
    transpose as transpose,
    unsqueeze as unsqueeze,
)
from ofjax.functions.vision import deform_conv2d as deform_conv2d, roi_align as roi_align
from ofjax.nn.functional.blocks import fold as fold, unfold as unfold
from ofjax.nn.functional.convolution import (
    conv1d as conv1d,
    conv2d as conv2d,
    conv3d as conv3d,
    conv_transpose1d,
    conv_transpose2d,
    conv_transpose3d,
)
from ofjax.nn.functional.ctc import ctc_greedy_decoder as ctc_greedy_decoder
from ofjax.nn.functional.dense import one_hot as one_hot
from ofjax.nn.functional.dropping import (
    dropout as dropout,
    dropout1d as dropout1d,
    dropout2d as dropout2d,
    dropout3d as dropout3d,
)
from ofjax.nn.functional.loss import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    cross_entropy as cross_entropy,
    kl_div,
    l1_loss as l1_loss,
    mse_loss as mse_loss,
    nll_loss as nll_loss,
    smooth_l1_loss as smooth_l1_loss,
)
from ofjax.nn.functional.mlp import fused_mlp as fused_mlp
from ofjax.nn.functional.normalization import normalize as normalize
from ofjax.nn.functional.padding import pad as pad
from ofjax.nn.functional.pooling import (
    adaptive_avg_pool1d as adaptive_avg_pool1d,
    adaptive_avg_pool2d as adaptive_avg_pool2d,
    adaptive_avg_pool3d as adaptive_avg_pool3d,
    avg_pool1d as avg_pool1d,
    avg_pool2d as avg_pool2d,
    avg_pool3d as avg_pool3d,
    max_unpool1d as max_unpool1d,
    max_unpool2d as max_unpool2d,
    max_unpool3d as max_unpool3d,
)
from ofjax.nn.functional.quantization import (
    fake_quantization as fake_quantization,
    min_max_observer as min_max_observer,
    moving_average_min_max_observer as moving_average_min_max_observer,
    quantization as quantization,
)
from ofjax.nn.functional.resampling import affine_grid as affine_grid
from ofjax.nn.functional.similarity import (
    combined_margin_loss as combined_margin_loss,
    cosine_similarity as cosine_similarity,
    margin_ranking_loss as margin_ranking_loss,
    pairwise_distance as pairwise_distance,
    triplet_margin_loss as triplet_margin_loss,
)

binary_cross_entropy_loss = binary_cross_entropy
binary_cross_entropy_with_logits_loss = binary_cross_entropy_with_logits
clip = clamp
clip_ = clamp_
concat = cat
deconv1d = conv_transpose1d
deconv2d = conv_transpose2d
deconv3d = conv_transpose3d
fused_matmul_bias_add_relu_dropout = fused_mlp
global_arange = arange
greater = gt
greater_equal = ge
kl_div_loss = kl_div
less = lt
less_equal = le
negative = neg
not_equal = ne
row_stack = vstack
swapdims = swapaxes

if not _TYPE_CHECKING:
    __getattr__ = _absent_from(__name__)
