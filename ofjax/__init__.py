"""OneFlow's Python API, running on JAX. `import oneflow as flow` gives this very module."""

from math import e as e, inf as inf, nan as nan, pi as pi
from typing import TYPE_CHECKING as _TYPE_CHECKING

from ofjax import (
    _C as _C,
    _oneflow_internal as _oneflow_internal,
    amp as amp,
    asyncs as asyncs,
    autograd as autograd,
    backends as backends,
    boxing as boxing,
    comm as comm,
    cuda as cuda,
    distributed as distributed,
    distributions as distributions,
    engine as engine,
    env as env,
    fft as fft,
    framework as framework,
    func as func,
    fx as fx,
    hub as hub,
    interop as interop,
    jit as jit,
    linalg as linalg,
    mock_torch as mock_torch,
    multiprocessing as multiprocessing,
    nn as nn,
    one_embedding as one_embedding,
    optim as optim,
    profiler as profiler,
    random as random,
    sbp as sbp,
    serialization as serialization,
    special as special,
    sysconfig as sysconfig,
    testing as testing,
    utils as utils,
)
from ofjax._compile import compile as compile
from ofjax._spectrogram import (
    hamming_window as hamming_window,
    hann_window as hann_window,
    istft as istft,
    kaiser_window as kaiser_window,
    stft as stft,
)
from ofjax._tensor import (
    BoolTensor as BoolTensor,
    ByteTensor as ByteTensor,
    CharTensor as CharTensor,
    ComplexDoubleTensor as ComplexDoubleTensor,
    ComplexFloatTensor as ComplexFloatTensor,
    DoubleTensor as DoubleTensor,
    FloatTensor as FloatTensor,
    HalfTensor as HalfTensor,
    IntTensor as IntTensor,
    LongTensor as LongTensor,
    ShortTensor as ShortTensor,
    Tensor as Tensor,
    is_complex as is_complex,
    is_floating_point as is_floating_point,
    is_tensor as is_tensor,
)
from ofjax.backends.determinism import (
    are_deterministic_algorithms_enabled as are_deterministic_algorithms_enabled,
    use_deterministic_algorithms as use_deterministic_algorithms,
)
from ofjax.core.absent import absent_from as _absent_from
from ofjax.core.autodiff.grad_mode import (
    enable_grad as enable_grad,
    inference_mode as inference_mode,
    is_grad_enabled as is_grad_enabled,
    no_grad as no_grad,
    set_grad_enabled as set_grad_enabled,
)
from ofjax.core.device import (
    Device as _Device,
    get_default_device as get_default_device,
    set_default_device as set_default_device,
)
from ofjax.core.dispatch.autocast import (
    autocast as autocast,
    clear_autocast_cache as clear_autocast_cache,
    get_autocast_cpu_dtype as get_autocast_cpu_dtype,
    get_autocast_dtype as get_autocast_dtype,
    get_autocast_gpu_dtype as get_autocast_gpu_dtype,
    is_autocast_cache_enabled as is_autocast_cache_enabled,
    is_autocast_enabled as is_autocast_enabled,
    set_autocast_cache_enabled as set_autocast_cache_enabled,
    set_autocast_cpu_dtype as set_autocast_cpu_dtype,
    set_autocast_enabled as set_autocast_enabled,
    set_autocast_gpu_dtype as set_autocast_gpu_dtype,
)
from ofjax.core.dtype import (
    DType as _DType,
    FloatInfo as _FloatInfo,
    IntInfo as _IntInfo,
    bfloat16 as bfloat16,
    bool as bool,
    complex64 as complex64,
    complex128 as complex128,
    convert_oneflow_dtype_to_numpy_dtype as convert_oneflow_dtype_to_numpy_dtype,
    dtypes as dtypes,
    float8_e4m3fn as float8_e4m3fn,
    float8_e5m2 as float8_e5m2,
    float16 as float16,
    float32 as float32,
    float64 as float64,
    get_default_dtype as get_default_dtype,
    int8 as int8,
    int16 as int16,
    int32 as int32,
    int64 as int64,
    set_default_dtype as set_default_dtype,
    set_default_tensor_type as set_default_tensor_type,
    uint8 as uint8,
    uint16 as uint16,
    uint32 as uint32,
    uint64 as uint64,
)
from ofjax.core.generator import (
    Generator as Generator,
    default_generator as default_generator,
    get_rng_state as get_rng_state,
    initial_seed as initial_seed,
    manual_seed as manual_seed,
    seed as seed,
    set_rng_state as set_rng_state,
)
from ofjax.core.layout import Layout as _Layout, MemoryFormat as _MemoryFormat
from ofjax.core.placement import Placement as _Placement
from ofjax.core.size import Size as Size
from ofjax.func import vmap as vmap
from ofjax.functions import return_types as return_types
from ofjax.functions.activation import (
    gelu as gelu,
    log_softmax as log_softmax,
    mish as mish,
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
from ofjax.functions.broadcasting import (
    broadcast_like as broadcast_like,
    broadcast_shapes as broadcast_shapes,
    broadcast_tensors as broadcast_tensors,
    broadcast_to as broadcast_to,
    expand as expand,
    meshgrid as meshgrid,
)
from ofjax.functions.complex_numbers import (
    angle as angle,
    complex as complex,
    conj as conj,
    imag as imag,
    polar as polar,
    real as real,
    view_as_complex as view_as_complex,
    view_as_real as view_as_real,
)
from ofjax.functions.contraction import einsum as einsum, inner as inner, tensordot as tensordot
from ofjax.functions.conversion import (
    cast as cast,
    clone as clone,
    is_nonzero as is_nonzero,
    promote_types as promote_types,
    result_type as result_type,
    zero_ as zero_,
)
from ofjax.functions.creation import (
    arange as arange,
    as_tensor as as_tensor,
    empty as empty,
    empty_like as empty_like,
    empty_strided as empty_strided,
    eye as eye,
    from_numpy as from_numpy,
    frombuffer as frombuffer,
    full as full,
    full_like as full_like,
    linspace as linspace,
    logspace as logspace,
    new_empty as new_empty,
    new_full as new_full,
    new_ones as new_ones,
    new_zeros as new_zeros,
    ones as ones,
    ones_like as ones_like,
    scalar_tensor as scalar_tensor,
    tensor as tensor,
    tril_indices as tril_indices,
    triu_indices as triu_indices,
    zeros as zeros,
    zeros_like as zeros_like,
)
from ofjax.functions.cumulative import (
    cummax as cummax,
    cummin as cummin,
    cumprod as cumprod,
    cumsum as cumsum,
    diff as diff,
    logcumsumexp as logcumsumexp,
)
from ofjax.functions.decomposition import svd_lowrank as svd_lowrank
from ofjax.functions.exchange import from_dlpack as from_dlpack, to_dlpack as to_dlpack
from ofjax.functions.gathering import (
    batch_gather as batch_gather,
    gather as gather,
    gather_nd as gather_nd,
    index_select as index_select,
    masked_select as masked_select,
    take as take,
    take_along_dim as take_along_dim,
)
from ofjax.functions.global_tensors import (
    global_to_global as global_to_global,
    local_to_global as local_to_global,
    to_global as to_global,
    to_local as to_local,
)
from ofjax.functions.gradients import detach as detach
from ofjax.functions.indexing import index_put as index_put, nonzero as nonzero
from ofjax.functions.linalg import (
    addmm as addmm,
    addmv as addmv,
    baddbmm as baddbmm,
    bmm as bmm,
    cross as cross,
    dot as dot,
    kron as kron,
    matmul as matmul,
    mm as mm,
    mv as mv,
    outer as outer,
    trace as trace,
)
from ofjax.functions.logic import (
    allclose as allclose,
    bitwise_and as bitwise_and,
    bitwise_left_shift as bitwise_left_shift,
    bitwise_not as bitwise_not,
    bitwise_or as bitwise_or,
    bitwise_right_shift as bitwise_right_shift,
    bitwise_xor as bitwise_xor,
    eq as eq,
    equal as equal,
    fmax as fmax,
    fmin as fmin,
    ge as ge,
    gt as gt,
    gt_ as gt_,
    isclose as isclose,
    isfinite as isfinite,
    isinf as isinf,
    isnan as isnan,
    isneginf as isneginf,
    isposinf as isposinf,
    le as le,
    logical_and as logical_and,
    logical_not as logical_not,
    logical_or as logical_or,
    logical_xor as logical_xor,
    lt as lt,
    masked_fill as masked_fill,
    masked_fill_ as masked_fill_,
    ne as ne,
    where as where,
)
from ofjax.functions.metrics import in_top_k as in_top_k, roc_auc_score as roc_auc_score
from ofjax.functions.norms import cdist as cdist, dist as dist, norm as norm
from ofjax.functions.pointwise import (
    abs as abs,
    abs_ as abs_,
    add as add,
    addcdiv as addcdiv,
    addcmul as addcmul,
    ceil as ceil,
    ceil_ as ceil_,
    clamp as clamp,
    clamp_ as clamp_,
    clamp_max as clamp_max,
    clamp_max_ as clamp_max_,
    clamp_min as clamp_min,
    clamp_min_ as clamp_min_,
    copysign as copysign,
    div as div,
    div_ as div_,
    exp as exp,
    exp2 as exp2,
    exp_ as exp_,
    expm1 as expm1,
    floor as floor,
    floor_ as floor_,
    floor_divide as floor_divide,
    fmod as fmod,
    frac as frac,
    frac_ as frac_,
    lerp as lerp,
    lerp_ as lerp_,
    log as log,
    log1p as log1p,
    log2 as log2,
    log10 as log10,
    log_ as log_,
    logaddexp as logaddexp,
    maximum as maximum,
    minimum as minimum,
    mul as mul,
    nan_to_num as nan_to_num,
    neg as neg,
    neg_ as neg_,
    pow as pow,
    reciprocal as reciprocal,
    remainder as remainder,
    round as round,
    round_ as round_,
    rsqrt as rsqrt,
    sigmoid as sigmoid,
    sigmoid_ as sigmoid_,
    sign as sign,
    sqrt as sqrt,
    sqrt_ as sqrt_,
    square as square,
    sub as sub,
    tanh as tanh,
    tanh_ as tanh_,
    trunc as trunc,
    trunc_ as trunc_,
)
from ofjax.functions.printing import set_printoptions as set_printoptions
from ofjax.functions.random import (
    bernoulli as bernoulli,
    multinomial as multinomial,
    normal as normal,
    normal_ as normal_,
    rand as rand,
    rand_like as rand_like,
    randint as randint,
    randint_like as randint_like,
    randn as randn,
    randn_like as randn_like,
    randperm as randperm,
)
from ofjax.functions.reduction import (
    all as all,
    amax as amax,
    amin as amin,
    aminmax as aminmax,
    any as any,
    argmax as argmax,
    argmin as argmin,
    count_nonzero as count_nonzero,
    logsumexp as logsumexp,
    max as max,
    mean as mean,
    min as min,
    nanmean as nanmean,
    nansum as nansum,
    prod as prod,
    std as std,
    std_mean as std_mean,
    sum as sum,
    var as var,
    var_mean as var_mean,
)
from ofjax.functions.restriding import as_strided_ as as_strided_
from ofjax.functions.scattering import (
    index_add as index_add,
    index_add_ as index_add_,
    index_copy as index_copy,
    index_fill as index_fill,
    masked_scatter as masked_scatter,
    scatter as scatter,
    scatter_add as scatter_add,
    scatter_nd as scatter_nd,
    scatter_reduce as scatter_reduce,
    tensor_scatter_nd_update as tensor_scatter_nd_update,
)
from ofjax.functions.searching import (
    argwhere as argwhere,
    bincount as bincount,
    bucketize as bucketize,
    histc as histc,
    isin as isin,
    searchsorted as searchsorted,
    unique as unique,
    unique_consecutive as unique_consecutive,
    unravel_index as unravel_index,
)
from ofjax.functions.shape import (
    block_diag as block_diag,
    cat as cat,
    column_stack as column_stack,
    diag as diag,
    diag_embed as diag_embed,
    dstack as dstack,
    flip as flip,
    hstack as hstack,
    repeat as repeat,
    repeat_interleave as repeat_interleave,
    roll as roll,
    rot90 as rot90,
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
    slice as slice,
    slice_update as slice_update,
    split as split,
    tensor_split as tensor_split,
    unbind as unbind,
    vsplit as vsplit,
)
from ofjax.functions.solving import det as det, inverse as inverse, logdet as logdet
from ofjax.functions.sorting import (
    argsort as argsort,
    kthvalue as kthvalue,
    median as median,
    mode as mode,
    nanquantile as nanquantile,
    quantile as quantile,
    sort as sort,
    topk as topk,
)
from ofjax.functions.special import (
    digamma as digamma,
    erf as erf,
    erfc as erfc,
    erfinv as erfinv,
    erfinv_ as erfinv_,
    lgamma as lgamma,
    logit as logit,
    sinc as sinc,
    xlogy as xlogy,
)
from ofjax.functions.storages import UntypedStorage as UntypedStorage, asarray as asarray
from ofjax.functions.threads import (
    get_num_interop_threads as get_num_interop_threads,
    get_num_threads as get_num_threads,
    set_num_interop_threads as set_num_interop_threads,
    set_num_threads as set_num_threads,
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
    cos_ as cos_,
    cosh as cosh,
    deg2rad as deg2rad,
    hypot as hypot,
    rad2deg as rad2deg,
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
    numel as numel,
    permute as permute,
    ravel as ravel,
    reshape as reshape,
    squeeze as squeeze,
    swapaxes as swapaxes,
    t as t,
    transpose as transpose,
    unflatten as unflatten,
    unsqueeze as unsqueeze,
    view as view,
)
from ofjax.functions.vision import (
    deform_conv2d as deform_conv2d,
    nms as nms,
    roi_align as roi_align,
)
from ofjax.nn.functional import (
    adaptive_avg_pool1d as adaptive_avg_pool1d,
    adaptive_avg_pool2d as adaptive_avg_pool2d,
    adaptive_avg_pool3d as adaptive_avg_pool3d,
    pad as pad,
)
from ofjax.nn.functional.sampling import (
    distributed_partial_fc_sample as distributed_partial_fc_sample,
)
from ofjax.readers.buffers import (
    gen_tensor_buffer as gen_tensor_buffer,
    record as record,
    tensor_buffer as tensor_buffer,
    tensor_buffer_to_list_of_tensors as tensor_buffer_to_list_of_tensors,
    tensor_buffer_to_tensor as tensor_buffer_to_tensor,
    tensor_to_tensor_buffer as tensor_to_tensor_buffer,
)
from ofjax.serialization import load as load, save as save

# Programs compare this with OneFlow's releases, so it names the API and not the package.
__version__ = "1.0.0"
ofjax_version = "0.1.0"

device = _Device
dtype = _DType
finfo = _FloatInfo
iinfo = _IntInfo
layout = _Layout
memory_format = _MemoryFormat
placement = _Placement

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
split_with_sizes = split
subtract = sub
swapdims = swapaxes
true_divide = div

if not _TYPE_CHECKING:
    __getattr__ = _absent_from(__name__)
