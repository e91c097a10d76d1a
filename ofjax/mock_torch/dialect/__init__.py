"""PyTorch's names, where they are not OneFlow's. These files mirror `torch`, and this is its top.

A form here adapts ofjax's one implementation of an op. Importing this package gives the members of
`Tensor` and `Module` that vary their second forms.
"""

from ofjax.core.layout import MemoryFormat
from ofjax.engine.xla.memory_check import OutOfMemoryError as OutOfMemoryError
from ofjax.mock_torch.dialect import _names as _names, _refusals as _refusals
from ofjax.mock_torch.dialect._arithmetic import (
    add as add,
    allclose as allclose,
    clamp as clamp,
    clamp_ as clamp_,
    clamp_max as clamp_max,
    clamp_max_ as clamp_max_,
    clamp_min as clamp_min,
    clamp_min_ as clamp_min_,
    cross as cross,
    div as div,
    eq as eq,
    floor_divide as floor_divide,
    ge as ge,
    gt as gt,
    isclose as isclose,
    le as le,
    lt as lt,
    mul as mul,
    ne as ne,
    sub as sub,
)
from ofjax.mock_torch.dialect._assertions import (
    _assert as _assert,
    _assert_async as _assert_async,
    _check as _check,
    _check_tensor_all as _check_tensor_all,
    _check_tensor_all_with as _check_tensor_all_with,
    _check_with as _check_with,
)
from ofjax.mock_torch.dialect._complex import (
    conj as conj,
    imag as imag,
    real as real,
    view_as_complex as view_as_complex,
    view_as_real as view_as_real,
)
from ofjax.mock_torch.dialect._creation import (
    arange as arange,
    as_tensor as as_tensor,
    bernoulli as bernoulli,
    eye as eye,
    linspace as linspace,
    logspace as logspace,
    randint_like as randint_like,
    set_default_dtype as set_default_dtype,
    set_default_tensor_type as set_default_tensor_type,
    stft as stft,
    tensor as tensor,
)
from ofjax.mock_torch.dialect._devices import get_device_module as get_device_module
from ofjax.mock_torch.dialect._indexing import (
    as_strided as as_strided,
    as_strided_ as as_strided_,
    einsum as einsum,
    index_select as index_select,
)
from ofjax.mock_torch.dialect._reductions import (
    _softmax_backward_data as _softmax_backward_data,
    argmax as argmax,
    argmin as argmin,
    argsort as argsort,
    argwhere as argwhere,
    max as max,
    min as min,
    norm as norm,
    prod as prod,
    sort as sort,
    unique as unique,
)
from ofjax.mock_torch.dialect.amp import GradScaler as GradScaler
from ofjax.mock_torch.dialect.nn.functional import (
    cosine_similarity as cosine_similarity,
    max_pool1d as max_pool1d,
    max_pool2d as max_pool2d,
    max_pool3d as max_pool3d,
    rms_norm as rms_norm,
)
from ofjax.mock_torch.dialect.nn.modules import module as module
from ofjax.mock_torch.dialect.serialization import load as load, save as save
from ofjax.mock_torch.dialect.version import __version__ as __version__
from ofjax.nn.functional import (
    avg_pool1d as avg_pool1d,
    bilinear as bilinear,
    celu as celu,
    conv1d as conv1d,
    conv2d as conv2d,
    conv3d as conv3d,
    conv_transpose1d as conv_transpose1d,
    conv_transpose2d as conv_transpose2d,
    conv_transpose3d as conv_transpose3d,
    dropout as dropout,
    group_norm as group_norm,
    hardshrink as hardshrink,
    layer_norm as layer_norm,
    pairwise_distance as pairwise_distance,
    pixel_shuffle as pixel_shuffle,
    pixel_unshuffle as pixel_unshuffle,
    prelu as prelu,
    relu_ as relu_,
    rrelu_ as rrelu_,
)

clip, clip_, subtract, multiply, divide, true_divide = clamp, clamp_, sub, mul, div, div
greater, greater_equal, less, less_equal, not_equal = gt, ge, lt, le, ne
legacy_contiguous_format = MemoryFormat.contiguous_format
