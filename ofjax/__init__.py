"""OneFlow's Python API, running on JAX. `import oneflow as flow` gives this very module."""

from math import e, inf, nan, pi

from ofjax import _C, autograd, cuda, engine, nn, optim, utils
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
from ofjax.core.backward import clone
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
from ofjax.core.size import Size
from ofjax.functions.activation import gelu, log_softmax, mish, relu, silu, softmax, softplus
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
from ofjax.functions.conversion import cast
from ofjax.functions.creation import (
    arange,
    as_tensor,
    empty,
    empty_like,
    eye,
    from_numpy,
    full,
    full_like,
    linspace,
    ones,
    ones_like,
    tensor,
    zeros,
    zeros_like,
)
from ofjax.functions.gathering import gather, index_select, masked_select, scatter, scatter_add
from ofjax.functions.indexing import nonzero
from ofjax.functions.linalg import addmm, baddbmm, bmm, dot, einsum, matmul, mm, outer
from ofjax.functions.logic import (
    allclose,
    bitwise_and,
    bitwise_not,
    bitwise_or,
    bitwise_xor,
    eq,
    equal,
    ge,
    gt,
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
    ne,
    where,
)
from ofjax.functions.pointwise import (
    abs,
    add,
    addcdiv,
    addcmul,
    ceil,
    clamp,
    clamp_max,
    clamp_min,
    cos,
    div,
    erf,
    erfinv,
    exp,
    expm1,
    floor,
    floor_divide,
    fmod,
    frac,
    frac_,
    lerp,
    log,
    log1p,
    log2,
    maximum,
    minimum,
    mul,
    neg,
    pow,
    reciprocal,
    round,
    rsqrt,
    sigmoid,
    sign,
    sin,
    sqrt,
    square,
    sub,
    tanh,
)
from ofjax.functions.printing import set_printoptions
from ofjax.functions.random import (
    bernoulli,
    multinomial,
    normal,
    rand,
    rand_like,
    randint,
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
    cumsum,
    logsumexp,
    max,
    mean,
    min,
    norm,
    prod,
    std,
    sum,
    var,
)
from ofjax.functions.shape import (
    cat,
    flip,
    repeat,
    repeat_interleave,
    roll,
    stack,
    tile,
    tril,
    triu,
)
from ofjax.functions.sorting import argsort, sort, topk
from ofjax.functions.views import (
    broadcast_tensors,
    chunk,
    expand,
    flatten,
    meshgrid,
    movedim,
    narrow,
    numel,
    permute,
    reshape,
    select,
    split,
    squeeze,
    swapaxes,
    t,
    transpose,
    unbind,
    unflatten,
    unsqueeze,
)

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

clip = clamp
concat = cat
conj_physical = conj
negative = neg
