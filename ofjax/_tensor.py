"""The Tensor class: the index of methods. Each is a function of `ofjax.functions`."""

from __future__ import annotations

import builtins
import copy
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ofjax.core import dtype as dtypes
from ofjax.core.absent import Absent
from ofjax.core.context import context
from ofjax.core.device import DeviceLike, place_of
from ofjax.core.dialect import varies, varies_as_property
from ofjax.core.dispatch.dispatcher import read
from ofjax.core.layout import Layout
from ofjax.core.placement import global_layout_of
from ofjax.core.size import Size
from ofjax.core.tensor.base import TensorBase, is_leaf, require_tensors, wrap
from ofjax.engine.place import CPU
from ofjax.functions import (
    activation,
    broadcasting,
    complex_numbers,
    contraction,
    conversion,
    creation,
    cumulative,
    exchange,
    gathering,
    global_tensors,
    gradients,
    indexing,
    initializers,
    linalg,
    logic,
    memory,
    metrics,
    norms,
    pointwise,
    printing,
    random,
    reduction,
    restriding,
    scattering,
    searching,
    shape as shapes,
    slicing,
    solving,
    sorting,
    special,
    storages,
    trigonometry,
    views,
    vision,
)
from ofjax.functions.operators import operator, reflected


def _cast_to(dtype: dtypes.DType) -> Callable[[Tensor], Tensor]:
    def method(self: Tensor) -> Tensor:
        return conversion.cast(self, dtype)

    method.__doc__ = f"The tensor as {dtype}."
    return method


def construct(
    arguments: tuple, dtype: dtypes.DType, device: DeviceLike | None, **layout: Any
) -> Tensor:
    """Read the arguments of `Tensor(...)` or `LongTensor(...)`: sizes, or data."""
    if len(arguments) == 1 and not isinstance(arguments[0], builtins.int | np.integer | Size):
        return creation.tensor(arguments[0], dtype, device, **layout)
    return creation.zeros(*(arguments or (0,)), dtype=dtype, device=device, **layout)


class Tensor(TensorBase):
    """An n-dimensional array that can record its history for `backward`.

    `Tensor(data)` copies the data in the default dtype, `Tensor(2, 3)` has that shape, and
    `Tensor(tensor)` shares its elements. `flow.tensor` is the clearer way to make one.

    >>> flow.Tensor([1, 2])
    tensor([1., 2.], dtype=oneflow.float32)
    """

    # Under `mock_torch`, a member that `varies` has a second form, for PyTorch's code.
    __module__ = "ofjax"  # Pickles name the class by where users find it.
    __array_priority__ = 1000  # A NumPy scalar on the left of an operator leaves it to us.

    def __init__(self, *args: Any, device: DeviceLike | None = None, **layout: Any) -> None:
        if len(args) == 1 and isinstance(args[0], Tensor) and not layout:
            source = conversion.to(args[0], device=device)
        else:
            source = construct(args, dtypes.get_default_dtype(), device, **layout)
        self._storage, self._view = source._storage, source._view

    # Copies and pickles.
    def _attributes(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in TensorBase.__annotations__}

    def __getstate__(self) -> dict[str, Any]:
        return {
            "data": np.array(read(self)),
            "dtype": self.dtype,
            "device": (self.placement, self.sbp) if self.is_global else str(self.device),
            "requires_grad": self.requires_grad,
            "attributes": self._attributes(),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        where = state["device"]
        place = global_layout_of(*where) if isinstance(where, tuple) else place_of(where)
        self._storage = creation.tensor(state["data"], state["dtype"], place)._storage
        self.requires_grad_(state["requires_grad"])
        vars(self).update(state["attributes"])

    def __copy__(self) -> Tensor:
        result = object.__new__(type(self))
        vars(result).update(self._attributes(), _storage=self._storage, _view=self._view)
        return result.requires_grad_(self.requires_grad)

    def __deepcopy__(self, memo: dict) -> Tensor:
        if not self.is_leaf:
            raise RuntimeError("only a leaf tensor can be deep-copied: detach() it first")
        result = memo[id(self)] = object.__new__(type(self))
        # Tensors that share a storage do so in the copy too.
        if id(self._storage) not in memo:
            memo[id(self._storage)] = wrap(self._storage.load())._storage
        result._storage, result._view = memo[id(self._storage)], self._view
        vars(result).update(copy.deepcopy(self._attributes(), memo))
        return result.requires_grad_(self.requires_grad)

    # Python's protocols.
    @varies
    def __len__(self) -> builtins.int:
        return self._shape[0] if self._shape else 0

    def __iter__(self) -> Iterator[Tensor]:
        if not self._shape:
            raise TypeError("iteration over a 0-d tensor")
        return (slicing.select(self, 0, index) for index in range(len(self)))

    def __contains__(self, element: Any) -> builtins.bool:
        return (self == element).any().item()

    def __reversed__(self) -> Tensor:
        return shapes.flip(self, 0)

    __hash__ = object.__hash__

    def __int__(self) -> builtins.int:
        return builtins.int(self.item())

    def __float__(self) -> builtins.float:
        return builtins.float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    @varies
    def __format__(self, format_spec: str) -> str:
        return format(self.item() if self.ndim == 0 or format_spec else repr(self), format_spec)

    def __pos__(self) -> Tensor:
        return self

    __array__ = conversion.as_array
    __bool__ = conversion.is_nonzero
    __dlpack__ = exchange.to_dlpack
    __dlpack_device__ = exchange.dlpack_device
    __index__ = conversion.as_index
    __repr__ = varies(printing.represent)
    __getitem__ = varies(indexing.getitem)
    __setitem__ = varies(indexing.setitem)
    __abs__ = pointwise.abs
    __neg__ = pointwise.neg
    __invert__ = logic.bitwise_not
    __add__ = operator(pointwise.add)
    __radd__ = reflected(pointwise.add)
    __iadd__ = operator(pointwise.add_)
    __sub__ = varies(operator(pointwise.sub))
    __rsub__ = varies(reflected(pointwise.sub))
    __isub__ = varies(operator(pointwise.sub_))
    __mul__ = operator(pointwise.mul)
    __rmul__ = reflected(pointwise.mul)
    __imul__ = operator(pointwise.mul_)
    __truediv__ = operator(pointwise.div)
    __rtruediv__ = reflected(pointwise.div)
    __itruediv__ = operator(pointwise.div_)
    __floordiv__ = varies(operator(pointwise.floor_divide))
    __rfloordiv__ = varies(reflected(pointwise.floor_divide))
    __ifloordiv__ = varies(operator(pointwise.floor_divide_))
    __mod__ = varies(operator(pointwise.fmod))
    __rmod__ = varies(reflected(pointwise.fmod))
    __imod__ = varies(operator(pointwise.fmod_))
    __pow__ = operator(pointwise.pow)
    __rpow__ = reflected(pointwise.pow)
    __ipow__ = operator(pointwise.pow_)
    __and__ = operator(logic.bitwise_and)
    __rand__ = reflected(logic.bitwise_and)
    __iand__ = operator(logic.bitwise_and_)
    __or__ = operator(logic.bitwise_or)
    __ror__ = reflected(logic.bitwise_or)
    __ior__ = operator(logic.bitwise_or_)
    __xor__ = operator(logic.bitwise_xor)
    __rxor__ = reflected(logic.bitwise_xor)
    __ixor__ = operator(logic.bitwise_xor_)
    __lshift__ = operator(logic.bitwise_left_shift)
    __rlshift__ = reflected(logic.bitwise_left_shift)
    __rshift__ = operator(logic.bitwise_right_shift)
    __rrshift__ = reflected(logic.bitwise_right_shift)
    __matmul__ = operator(linalg.matmul)
    __rmatmul__ = reflected(linalg.matmul)
    __eq__ = varies(operator(logic.eq))  # type: ignore[assignment]
    __ne__ = varies(operator(logic.ne))  # type: ignore[assignment]
    __lt__ = varies(operator(logic.lt))
    __le__ = varies(operator(logic.le))
    __gt__ = varies(operator(logic.gt))
    __ge__ = varies(operator(logic.ge))

    # What kind of tensor this is.
    is_local = property(global_tensors.is_local)
    is_global = property(global_tensors.is_global)
    is_sparse = is_quantized = is_nested = is_mps = is_xpu = False
    layout = Layout.strided

    @property
    def is_lazy(self) -> builtins.bool:
        """Whether this is inside a Graph's build, where elements cannot be read."""
        return context.capture is not None

    @property
    def is_eager(self) -> builtins.bool:
        """Whether this is outside a Graph's build."""
        return not self.is_lazy

    @property
    def is_cpu(self) -> builtins.bool:
        """Whether the tensor lives on the CPU."""
        return not self.is_cuda

    @property
    def is_cuda(self) -> builtins.bool:
        """Whether the tensor lives on a GPU."""
        return self._place.kind == "cuda"

    @property
    def is_meta(self) -> builtins.bool:
        """Whether the tensor has only a shape and a dtype, and no elements."""
        return self._place.kind == "meta"

    global_id, check_meta_consistency = Absent(), Absent()

    def is_floating_point(self) -> builtins.bool:
        """Whether the dtype is a floating-point one."""
        return self.dtype.is_floating_point

    def is_complex(self) -> builtins.bool:
        """Whether the dtype is a complex one."""
        return self.dtype.is_complex

    def element_size(self) -> builtins.int:
        """The bytes in one element."""
        return self.dtype.itemsize

    itemsize = property(element_size)

    @property
    def nbytes(self) -> builtins.int:
        """The bytes in all the elements."""
        return self.numel() * self.element_size()

    def dim(self) -> builtins.int:
        """The number of dimensions."""
        return self.ndim

    ndimension = dim
    nelement = views.numel
    is_contiguous = views.is_contiguous
    numel = views.numel
    size = views.size
    storage_offset = views.storage_offset
    stride = views.stride

    # Autograd.
    @varies
    def backward(
        self,
        gradient: Tensor | None = None,
        retain_graph: builtins.bool | None = None,
        create_graph: builtins.bool = False,
    ) -> None:
        """`autograd.backward` for this tensor. `gradient` may be left out for a scalar."""
        gradients.backward(self, gradient, retain_graph, create_graph)

    data = property(gradients.detach, gradients.set_data)
    grad = property(gradients.get_grad, gradients.set_grad)
    grad_fn = property(gradients.grad_fn)
    is_leaf = property(is_leaf)
    requires_grad = property(gradients.requires_grad, gradients.requires_grad_)  # type: ignore[arg-type]
    as_subclass = gradients.as_subclass
    detach = gradients.detach
    detach_ = gradients.detach_
    register_hook = gradients.register_hook
    requires_grad_ = gradients.requires_grad_
    retain_grad = gradients.retain_grad

    # Global tensors.
    placement = property(global_tensors.placement)
    sbp = property(global_tensors.sbp)
    global_to_global = global_tensors.global_to_global
    is_consistent = global_tensors.is_consistent
    local_to_global = global_tensors.local_to_global
    to_consistent = global_tensors.to_consistent
    to_global = global_tensors.to_global
    to_local = global_tensors.to_local

    # Conversions and copies.
    def cpu(self) -> Tensor:
        """The tensor on the CPU."""
        return self if self._place == CPU else self.to(device=CPU)

    def cuda(self, device: DeviceLike | None = None, non_blocking: builtins.bool = False) -> Tensor:
        """The tensor on a GPU: the given one, or else its own or the current one."""
        if device is None:
            device = self._place if self.is_cuda else "cuda"
        return self.to(device=device)

    bfloat16 = _cast_to(dtypes.bfloat16)
    bool = _cast_to(dtypes.bool)
    byte = _cast_to(dtypes.uint8)
    char = _cast_to(dtypes.int8)
    double = _cast_to(dtypes.float64)
    float = _cast_to(dtypes.float32)
    half = _cast_to(dtypes.float16)
    int = _cast_to(dtypes.int32)
    long = _cast_to(dtypes.int64)
    short = _cast_to(dtypes.int16)
    clone = conversion.clone
    type = varies(conversion.type_)
    cast = conversion.cast
    copy_ = varies(conversion.copy_)
    fill_ = conversion.fill_
    is_nonzero = conversion.is_nonzero
    item = conversion.item
    numpy = varies(conversion.numpy)
    to = conversion.to
    to_numpy = conversion.numpy
    tolist = conversion.tolist
    type_as = conversion.type_as
    zero_ = conversion.zero_

    # Memory.
    data_ptr = memory.data_ptr
    get_device = memory.get_device
    is_offloaded = memory.is_offloaded
    is_pinned = memory.is_pinned
    is_view = memory.is_view
    load = memory.load
    offload = memory.offload
    pin_memory = memory.pin_memory
    storage = storages.storage
    untyped_storage = storages.untyped_storage

    # New and random tensors.
    def new(self, *args: Any, device: DeviceLike | None = None, **layout: Any) -> Tensor:
        """`Tensor(...)`, with this tensor's dtype, and its device by default."""
        return construct(
            args, self.dtype, self._place.whole if device is None else device, **layout
        )

    new_empty = varies(creation.new_empty)
    new_full = creation.new_full
    new_ones = varies(creation.new_ones)
    new_tensor = creation.new_tensor
    new_zeros = varies(creation.new_zeros)
    bernoulli = varies(random.bernoulli)
    bernoulli_ = random.bernoulli_
    exponential_ = random.exponential_
    multinomial = random.multinomial
    random_ = random.random_
    normal_ = varies(random.normal_)
    uniform_ = varies(random.uniform_)
    kaiming_normal_ = initializers.kaiming_normal_
    kaiming_uniform_ = initializers.kaiming_uniform_
    orthogonal_ = initializers.orthogonal_
    trunc_normal_ = initializers.trunc_normal_
    xavier_normal_ = initializers.xavier_normal_
    xavier_uniform_ = initializers.xavier_uniform_

    # Views.
    T = property(views.reverse_dimensions)
    mT = property(views.matrix_transpose)
    contiguous = views.contiguous
    flatten = views.flatten
    movedim = views.movedim
    permute = views.permute
    ravel = views.ravel
    reshape = views.reshape
    reshape_as = views.reshape_as
    squeeze = views.squeeze
    swapaxes = views.swapaxes
    t = views.t
    transpose = views.transpose
    unflatten = views.unflatten
    unsqueeze = views.unsqueeze
    view = varies(views.view)
    view_as = views.view_as
    moveaxis = views.movedim
    swapdims = views.swapaxes
    broadcast_to = broadcasting.broadcast_to
    expand = broadcasting.expand
    expand_as = broadcasting.expand_as
    as_strided = varies(slicing.as_strided)
    chunk = slicing.chunk
    diagonal = slicing.diagonal
    hsplit = slicing.hsplit
    narrow = slicing.narrow
    select = slicing.select
    split = split_with_sizes = slicing.split
    tensor_split = slicing.tensor_split
    unbind = slicing.unbind
    unfold = slicing.unfold
    vsplit = slicing.vsplit
    as_strided_ = varies(restriding.as_strided_)
    contiguous_ = restriding.contiguous_
    squeeze_ = restriding.squeeze_
    t_ = restriding.t_
    transpose_ = restriding.transpose_
    unsqueeze_ = restriding.unsqueeze_

    # Rearranging, gathering and scattering.
    diag = shapes.diag
    diag_embed = shapes.diag_embed
    fill_diagonal_ = shapes.fill_diagonal_
    flip = shapes.flip
    repeat = shapes.repeat
    repeat_interleave = shapes.repeat_interleave
    roll = shapes.roll
    rot90 = shapes.rot90
    tile = shapes.tile
    tril = shapes.tril
    tril_ = shapes.tril_
    triu = shapes.triu
    triu_ = shapes.triu_
    gather = gathering.gather
    index_select = varies(gathering.index_select)
    masked_select = gathering.masked_select
    take = gathering.take
    take_along_dim = gathering.take_along_dim
    index_add = scattering.index_add
    index_add_ = scattering.index_add_
    index_copy = scattering.index_copy
    index_copy_ = scattering.index_copy_
    index_fill = scattering.index_fill
    index_fill_ = scattering.index_fill_
    masked_scatter = scattering.masked_scatter
    masked_scatter_ = scattering.masked_scatter_
    scatter = scattering.scatter
    scatter_ = scattering.scatter_
    scatter_add = scattering.scatter_add
    scatter_add_ = scattering.scatter_add_
    scatter_reduce = scattering.scatter_reduce
    scatter_reduce_ = scattering.scatter_reduce_
    index_put = indexing.index_put
    index_put_ = indexing.index_put_
    nonzero = indexing.nonzero

    # Arithmetic.
    abs = absolute = pointwise.abs
    abs_ = pointwise.abs_
    add = pointwise.add
    add_ = pointwise.add_
    addcdiv = pointwise.addcdiv
    addcdiv_ = pointwise.addcdiv_
    addcmul = pointwise.addcmul
    addcmul_ = pointwise.addcmul_
    ceil = pointwise.ceil
    ceil_ = pointwise.ceil_
    clamp = varies(pointwise.clamp)
    clamp_ = varies(pointwise.clamp_)
    clamp_max = varies(pointwise.clamp_max)
    clamp_max_ = varies(pointwise.clamp_max_)
    clamp_min = varies(pointwise.clamp_min)
    clamp_min_ = varies(pointwise.clamp_min_)
    copysign = pointwise.copysign
    div = pointwise.div
    div_ = pointwise.div_
    exp = pointwise.exp
    exp2 = pointwise.exp2
    exp2_ = pointwise.exp2_
    exp_ = pointwise.exp_
    expm1 = pointwise.expm1
    expm1_ = pointwise.expm1_
    floor = pointwise.floor
    floor_ = pointwise.floor_
    floor_divide = varies(pointwise.floor_divide)
    floor_divide_ = varies(pointwise.floor_divide_)
    fmod = pointwise.fmod
    fmod_ = pointwise.fmod_
    frac = pointwise.frac
    frac_ = pointwise.frac_
    lerp = pointwise.lerp
    lerp_ = pointwise.lerp_
    log = pointwise.log
    log10 = pointwise.log10
    log10_ = pointwise.log10_
    log1p = pointwise.log1p
    log1p_ = pointwise.log1p_
    log2 = pointwise.log2
    log2_ = pointwise.log2_
    log_ = pointwise.log_
    logaddexp = pointwise.logaddexp
    maximum = pointwise.maximum
    minimum = pointwise.minimum
    mul = pointwise.mul
    mul_ = pointwise.mul_
    nan_to_num = pointwise.nan_to_num
    nan_to_num_ = pointwise.nan_to_num_
    neg = pointwise.neg
    neg_ = pointwise.neg_
    pow = pointwise.pow
    pow_ = pointwise.pow_
    reciprocal = pointwise.reciprocal
    reciprocal_ = pointwise.reciprocal_
    remainder = pointwise.remainder
    remainder_ = pointwise.remainder_
    round = pointwise.round
    round_ = pointwise.round_
    rsqrt = pointwise.rsqrt
    rsqrt_ = pointwise.rsqrt_
    sigmoid = pointwise.sigmoid
    sigmoid_ = pointwise.sigmoid_
    sign = pointwise.sign
    sign_ = pointwise.sign_
    sqrt = pointwise.sqrt
    sqrt_ = pointwise.sqrt_
    square = pointwise.square
    square_ = pointwise.square_
    sub = varies(pointwise.sub)
    sub_ = varies(pointwise.sub_)
    tanh = pointwise.tanh
    tanh_ = pointwise.tanh_
    trunc = pointwise.trunc
    trunc_ = pointwise.trunc_
    clip = varies(pointwise.clamp)
    clip_ = varies(pointwise.clamp_)
    divide = pointwise.div
    multiply = pointwise.mul
    negative = pointwise.neg
    subtract = varies(pointwise.sub)
    true_divide = pointwise.div

    # Trigonometric and special functions.
    acos = trigonometry.acos
    acos_ = trigonometry.acos_
    acosh = trigonometry.acosh
    acosh_ = trigonometry.acosh_
    asin = trigonometry.asin
    asin_ = trigonometry.asin_
    asinh = trigonometry.asinh
    asinh_ = trigonometry.asinh_
    atan = trigonometry.atan
    atan2 = trigonometry.atan2
    atan2_ = trigonometry.atan2_
    atan_ = trigonometry.atan_
    atanh = trigonometry.atanh
    atanh_ = trigonometry.atanh_
    cos = trigonometry.cos
    cos_ = trigonometry.cos_
    cosh = trigonometry.cosh
    cosh_ = trigonometry.cosh_
    deg2rad = trigonometry.deg2rad
    hypot = trigonometry.hypot
    rad2deg = trigonometry.rad2deg
    sin = trigonometry.sin
    sin_ = trigonometry.sin_
    sinh = trigonometry.sinh
    sinh_ = trigonometry.sinh_
    tan = trigonometry.tan
    tan_ = trigonometry.tan_
    arccos = trigonometry.acos
    arccosh = trigonometry.acosh
    arcsin = trigonometry.asin
    arcsinh = trigonometry.asinh
    arctan = trigonometry.atan
    arctan2 = trigonometry.atan2
    arctanh = trigonometry.atanh
    digamma = special.digamma
    erf = special.erf
    erf_ = special.erf_
    erfc = special.erfc
    erfc_ = special.erfc_
    erfinv = special.erfinv
    erfinv_ = special.erfinv_
    lgamma = special.lgamma
    logit = special.logit
    sinc = special.sinc
    xlogy = special.xlogy

    # Activations.
    gelu = activation.gelu
    log_softmax = activation.log_softmax
    mish = activation.mish
    prelu = activation.prelu
    relu = activation.relu
    relu_ = activation.relu_
    selu = activation.selu
    silu = activation.silu
    softmax = activation.softmax
    softplus = activation.softplus
    softsign = activation.softsign

    # Linear algebra.
    addmm = linalg.addmm
    baddbmm = linalg.baddbmm
    bmm = linalg.bmm
    dot = linalg.dot
    matmul = linalg.matmul
    mm = linalg.mm
    outer = linalg.outer
    addmv = linalg.addmv
    cross = varies(linalg.cross)
    kron = linalg.kron
    mv = linalg.mv
    trace = linalg.trace
    inner = contraction.inner
    dist = norms.dist
    det = solving.det
    inverse = solving.inverse
    logdet = solving.logdet

    # Complex numbers.
    angle = complex_numbers.angle
    conj = varies(complex_numbers.conj)
    conj_physical = complex_numbers.conj
    imag = varies_as_property(complex_numbers.imag)
    real = varies_as_property(complex_numbers.real)

    # Comparisons and selection.
    @varies
    def where(self, x: Any = None, y: Any = None) -> Any:
        """`flow.where(self, x, y)`. For a floating tensor, PyTorch's `where(x, self, y)`."""
        return logic.where(x, self, y) if self.is_floating_point() else logic.where(self, x, y)

    allclose = varies(logic.allclose)
    bitwise_and = logic.bitwise_and
    bitwise_and_ = logic.bitwise_and_
    bitwise_left_shift = logic.bitwise_left_shift
    bitwise_not = logic.bitwise_not
    bitwise_not_ = logic.bitwise_not_
    bitwise_or = logic.bitwise_or
    bitwise_or_ = logic.bitwise_or_
    bitwise_right_shift = logic.bitwise_right_shift
    bitwise_xor = logic.bitwise_xor
    bitwise_xor_ = logic.bitwise_xor_
    eq = varies(logic.eq)
    eq_ = logic.eq_
    equal = logic.equal
    fmax = logic.fmax
    fmin = logic.fmin
    ge = varies(logic.ge)
    ge_ = logic.ge_
    gt = varies(logic.gt)
    gt_ = logic.gt_
    isclose = varies(logic.isclose)
    isfinite = logic.isfinite
    isinf = logic.isinf
    isnan = logic.isnan
    isneginf = logic.isneginf
    isposinf = logic.isposinf
    le = varies(logic.le)
    le_ = logic.le_
    logical_and = logic.logical_and
    logical_and_ = logic.logical_and_
    logical_not = logic.logical_not
    logical_not_ = logic.logical_not_
    logical_or = logic.logical_or
    logical_or_ = logic.logical_or_
    logical_xor = logic.logical_xor
    logical_xor_ = logic.logical_xor_
    lt = varies(logic.lt)
    lt_ = logic.lt_
    masked_fill = logic.masked_fill
    masked_fill_ = logic.masked_fill_
    ne = varies(logic.ne)
    ne_ = logic.ne_
    greater = varies(logic.gt)
    greater_equal = varies(logic.ge)
    less = varies(logic.lt)
    less_equal = varies(logic.le)
    not_equal = varies(logic.ne)

    # Reductions, sorting and searching.
    all = reduction.all
    amax = reduction.amax
    amin = reduction.amin
    aminmax = reduction.aminmax
    any = reduction.any
    argmax = varies(reduction.argmax)
    argmin = varies(reduction.argmin)
    count_nonzero = reduction.count_nonzero
    logsumexp = reduction.logsumexp
    max = varies(reduction.max)
    mean = reduction.mean
    min = varies(reduction.min)
    nanmean = reduction.nanmean
    nansum = reduction.nansum
    norm = varies(norms.norm)
    prod = varies(reduction.prod)
    std = reduction.std
    sum = reduction.sum
    var = reduction.var
    cummax = cumulative.cummax
    cummin = cumulative.cummin
    cumprod = cumulative.cumprod
    cumsum = cumulative.cumsum
    cumsum_ = cumulative.cumsum_
    diff = cumulative.diff
    logcumsumexp = cumulative.logcumsumexp
    argsort = varies(sorting.argsort)
    kthvalue = sorting.kthvalue
    median = sorting.median
    mode = sorting.mode
    quantile = sorting.quantile
    nanquantile = sorting.nanquantile
    sort = varies(sorting.sort)
    topk = sorting.topk
    argwhere = varies(searching.argwhere)
    bincount = searching.bincount
    histc = searching.histc
    unique = varies(searching.unique)
    unique_consecutive = searching.unique_consecutive
    in_top_k = metrics.in_top_k
    nms = vision.nms


TensorBase.tensor_class = Tensor


def is_tensor(obj: Any) -> builtins.bool:
    """Whether the object is a tensor."""
    return isinstance(obj, Tensor)


def is_floating_point(input: Tensor) -> builtins.bool:
    """Whether the tensor's dtype is a floating-point one."""
    require_tensors(input)
    return input.is_floating_point()


def is_complex(input: Tensor) -> builtins.bool:
    """Whether the tensor's dtype is a complex one."""
    require_tensors(input)
    return input.is_complex()


class TypedTensor:
    """A constructor such as `flow.LongTensor`: `Tensor(...)` for one dtype and kind of device.

    >>> isinstance(flow.LongTensor([1, 2]), flow.LongTensor)
    True
    """

    def __init__(self, dtype: dtypes.DType, is_cuda: builtins.bool = False) -> None:
        self.dtype, self.is_cuda = dtype, is_cuda
        self._name = dtype.tensor_type.replace(".", ".cuda." if is_cuda else ".")

    def __call__(self, *args: Any, **layout: Any) -> Tensor:
        return construct(args, self.dtype, "cuda" if self.is_cuda else None, **layout)

    def __instancecheck__(self, instance: Any) -> builtins.bool:
        return isinstance(instance, Tensor) and instance.type() == self._name

    def __or__(self, other: Any) -> Any:
        return Tensor | (Tensor if isinstance(other, TypedTensor) else other)  # In annotations.

    __ror__ = __or__

    def __repr__(self) -> str:
        return f"<class '{self._name}'>"


BoolTensor = TypedTensor(dtypes.bool)
ByteTensor = TypedTensor(dtypes.uint8)
CharTensor = TypedTensor(dtypes.int8)
ComplexDoubleTensor = TypedTensor(dtypes.complex128)
ComplexFloatTensor = TypedTensor(dtypes.complex64)
DoubleTensor = TypedTensor(dtypes.float64)
FloatTensor = TypedTensor(dtypes.float32)
HalfTensor = TypedTensor(dtypes.float16)
IntTensor = TypedTensor(dtypes.int32)
LongTensor = TypedTensor(dtypes.int64)
ShortTensor = TypedTensor(dtypes.int16)
