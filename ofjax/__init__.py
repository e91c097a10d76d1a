"""OneFlow's Python API, running on JAX. `import oneflow as flow` gives this very module."""

from math import e, inf, nan, pi

from ofjax import (
    _C,
    _oneflow_internal,
    amp,
    asyncs,
    autograd,
    backends,
    boxing,
    comm,
    cuda,
    distributed,
    distributions,
    engine,
    env,
    fft,
    framework,
    hub,
    interop,
    jit,
    linalg,
    nn,
    optim,
    profiler,
    sbp,
    special,
    testing,
    utils,
)
from ofjax._spectrogram import hamming_window, hann_window, stft
from ofjax._tensor import (
    BoolTensor,
    ByteTensor,
    CharTensor,
    ComplexDoubleTensor,
    ComplexFloatTensor,
    DoubleTensor,
    FloatTensor,
    HalfTensor,
    IntTensor,
    LongTensor,
    ShortTensor,
    Tensor,
    is_complex,
    is_floating_point,
    is_tensor,
)
from ofjax.core.autocast import (
    autocast,
    get_autocast_cpu_dtype,
    get_autocast_dtype,
    get_autocast_gpu_dtype,
    is_autocast_enabled,
)
from ofjax.core.device import Device as device
from ofjax.core.dtype import DType as dtype
from ofjax.core.dtype import FloatInfo as finfo
from ofjax.core.dtype import IntInfo as iinfo
from ofjax.core.dtype import (
    bfloat16,
    bool,
    complex64,
    complex128,
    convert_oneflow_dtype_to_numpy_dtype,
    dtypes,
    float16,
    float32,
    float64,
    get_default_dtype,
    int8,
    int16,
    int32,
    int64,
    set_default_dtype,
    set_default_tensor_type,
    uint8,
)
from ofjax.core.generator import (
    Generator,
    default_generator,
    get_rng_state,
    initial_seed,
    manual_seed,
    seed,
    set_rng_state,
)
from ofjax.core.grad_mode import (
    enable_grad,
    inference_mode,
    is_grad_enabled,
    no_grad,
    set_grad_enabled,
)
from ofjax.core.layout import Layout as layout
from ofjax.core.layout import MemoryFormat as memory_format
from ofjax.core.placement import Placement as placement
from ofjax.core.size import Size
from ofjax.core.threads import get_num_threads, set_num_threads
from ofjax.functions import return_types
from ofjax.functions.activation import (
    gelu,
    log_softmax,
    mish,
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
from ofjax.functions.broadcasting import (
    broadcast_like,
    broadcast_shapes,
    broadcast_tensors,
    broadcast_to,
    expand,
    meshgrid,
)
from ofjax.functions.complex_numbers import (
    angle,
    complex,
    conj,
    imag,
    polar,
    real,
    view_as_complex,
    view_as_real,
)
from ofjax.functions.contraction import einsum, inner, tensordot
from ofjax.functions.conversion import cast, clone, is_nonzero, zero_
from ofjax.functions.creation import (
    arange,
    as_tensor,
    empty,
    empty_like,
    empty_strided,
    eye,
    from_numpy,
    frombuffer,
    full,
    full_like,
    linspace,
    logspace,
    new_empty,
    new_full,
    new_ones,
    new_zeros,
    ones,
    ones_like,
    tensor,
    zeros,
    zeros_like,
)
from ofjax.functions.cumulative import cummax, cummin, cumprod, cumsum, diff, logcumsumexp
from ofjax.functions.exchange import from_dlpack, to_dlpack
from ofjax.functions.gathering import (
    batch_gather,
    gather,
    gather_nd,
    index_select,
    masked_select,
    take,
    take_along_dim,
)
from ofjax.functions.global_tensors import global_to_global, local_to_global, to_global, to_local
from ofjax.functions.indexing import index_put, nonzero
from ofjax.functions.linalg import (
    addmm,
    addmv,
    baddbmm,
    bmm,
    cross,
    dot,
    kron,
    matmul,
    mm,
    mv,
    outer,
    trace,
)
from ofjax.functions.logic import (
    allclose,
    bitwise_and,
    bitwise_left_shift,
    bitwise_not,
    bitwise_or,
    bitwise_right_shift,
    bitwise_xor,
    eq,
    equal,
    ge,
    gt,
    gt_,
    isclose,
    isfinite,
    isinf,
    isnan,
    le,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    lt,
    masked_fill,
    masked_fill_,
    ne,
    where,
)
from ofjax.functions.metrics import in_top_k, roc_auc_score
from ofjax.functions.norms import cdist, dist, norm
from ofjax.functions.pointwise import (
    abs,
    abs_,
    add,
    addcdiv,
    addcmul,
    ceil,
    ceil_,
    clamp,
    clamp_,
    clamp_max,
    clamp_max_,
    clamp_min,
    clamp_min_,
    copysign,
    div,
    div_,
    exp,
    exp2,
    exp_,
    expm1,
    floor,
    floor_,
    floor_divide,
    fmod,
    frac,
    frac_,
    lerp,
    lerp_,
    log,
    log1p,
    log2,
    log10,
    log_,
    logaddexp,
    maximum,
    minimum,
    mul,
    nan_to_num,
    neg,
    neg_,
    pow,
    reciprocal,
    remainder,
    round,
    round_,
    rsqrt,
    sigmoid,
    sigmoid_,
    sign,
    sqrt,
    sqrt_,
    square,
    sub,
    tanh,
    tanh_,
    trunc,
    trunc_,
)
from ofjax.functions.printing import set_printoptions
from ofjax.functions.random import (
    bernoulli,
    multinomial,
    normal,
    normal_,
    rand,
    rand_like,
    randint,
    randint_like,
    randn,
    randn_like,
    randperm,
)
from ofjax.functions.reduction import (
    all,
    amax,
    amin,
    any,
    argmax,
    argmin,
    count_nonzero,
    logsumexp,
    max,
    mean,
    min,
    nanmean,
    nansum,
    prod,
    std,
    std_mean,
    sum,
    var,
    var_mean,
)
from ofjax.functions.restriding import as_strided_
from ofjax.functions.scattering import (
    index_add,
    index_add_,
    index_copy,
    index_fill,
    masked_scatter,
    scatter,
    scatter_add,
    scatter_nd,
    scatter_reduce,
    tensor_scatter_nd_update,
)
from ofjax.functions.searching import (
    argwhere,
    bincount,
    bucketize,
    histc,
    isin,
    searchsorted,
    unique,
    unique_consecutive,
)
from ofjax.functions.shape import (
    cat,
    column_stack,
    diag,
    diag_embed,
    dstack,
    flip,
    hstack,
    repeat,
    repeat_interleave,
    roll,
    rot90,
    stack,
    tile,
    tril,
    triu,
    vstack,
)
from ofjax.functions.slicing import (
    as_strided,
    chunk,
    diagonal,
    hsplit,
    narrow,
    select,
    slice,
    slice_update,
    split,
    tensor_split,
    unbind,
    vsplit,
)
from ofjax.functions.solving import det, inverse, logdet
from ofjax.functions.sorting import argsort, kthvalue, median, mode, quantile, sort, topk
from ofjax.functions.special import digamma, erf, erfc, erfinv, erfinv_, lgamma, logit, sinc, xlogy
from ofjax.functions.trigonometry import (
    acos,
    acosh,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    cos,
    cos_,
    cosh,
    deg2rad,
    hypot,
    rad2deg,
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
    numel,
    permute,
    ravel,
    reshape,
    squeeze,
    swapaxes,
    t,
    transpose,
    unflatten,
    unsqueeze,
    view,
)
from ofjax.functions.vision import deform_conv2d, nms, roi_align
from ofjax.nn.functional import adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d, pad
from ofjax.nn.functional.sampling import distributed_partial_fc_sample
from ofjax.serialization import load, save

__version__ = "0.1.0"

cdouble = complex128
cfloat = complex64
char = int8
double = float64
float = float32
half = float16
int = int32
long = int64
short = int16

strided = layout.strided
channels_last = memory_format.channels_last
contiguous_format = memory_format.contiguous_format
preserve_format = memory_format.preserve_format

absolute = abs
arccos = acos
arccosh = acosh
arcsin = asin
arcsinh = asinh
arctan = atan
arctan2 = atan2
arctanh = atanh
clip = clamp
clip_ = clamp_
concat = cat
concatenate = cat
conj_physical = conj
divide = div
greater = gt
greater_equal = ge
less = lt
less_equal = le
moveaxis = movedim
multiply = mul
negative = neg
not_equal = ne
row_stack = vstack
subtract = sub
swapdims = swapaxes
true_divide = div
