"""What a tensor is made of: a storage, a view of it, and a place on the tape."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from ofjax.core import dtype as dtypes
from ofjax.core.autodiff.tape import Edge, Node, ViewNode
from ofjax.core.context import context
from ofjax.core.device import Device
from ofjax.core.size import Size
from ofjax.core.spmd.global_views import place_of_view, with_elements
from ofjax.core.tensor.storage import Storage
from ofjax.core.tensor.view import View, whole_view
from ofjax.engine.place import GlobalLayout, Location
from ofjax.engine.value import Shape, Spec, Value
from ofjax.engine.xla.runtime import own_place

if TYPE_CHECKING:
    from ofjax._tensor import Tensor


@dataclass(slots=True)
class Origin:
    """Ties a view to its base, the tensor on which writes through the view are recorded.

    Attributes:
        view: The steps from the base to the view.
        base_view: The base's own view. Assigning to its `.data` changes that, and ends the tie.
        base_edge: The base's edge when the view's edge was made.
        is_off_tape: Whether the view was taken under `no_grad` from a recorded result.
    """

    base: Tensor
    view: View
    base_view: View | None
    base_edge: Edge | None
    is_off_tape: bool


class TensorBase:
    """The state of a tensor. A whole tensor has no `_view`, and one off the tape no `_edge`."""

    tensor_class: ClassVar[type[Tensor]]

    _storage: Storage
    _view: View | None = None
    _origin: Origin | None = None
    _edge: Edge | None = None
    _leaf: Node | None = None
    _grad: Tensor | None = None
    # Called once at the end of a backward pass that reached the tensor.
    _after_backward: Callable[[], None] | None = None

    @property
    def _shape(self) -> Shape:
        return (self._view or self._storage.value.spec).shape

    @property
    def _place(self) -> Location:
        whole = self._storage.value.spec
        if self._view is not None and type(whole.place) is GlobalLayout:
            return place_of_view(whole, self._view)
        return whole.place  # type: ignore[return-value]

    @property
    def _spec(self) -> Spec:
        whole = self._storage.value.spec
        if self._view is None and whole.order is None:
            return whole
        return Spec(self._shape, whole.dtype, self._place)

    @property
    def shape(self) -> Size:
        """The size of each dimension."""
        return Size(self._shape)

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return len((self._view or self._storage.value.spec).shape)

    @property
    def dtype(self) -> dtypes.DType:
        """The type of the elements."""
        return dtypes.of_numpy(self._storage.value.spec.dtype)

    @property
    def device(self) -> Device:
        """Where the elements live. A global tensor has a device only under `global_mode`."""
        place = self._place
        if isinstance(place, GlobalLayout) and context.global_mode is None:
            raise RuntimeError(
                "Only local tensors have 'device'. Please use '.placement' for global tensors."
            )
        return Device(*(own_place(place.kind) if isinstance(place, GlobalLayout) else place))


def require_tensors(*arguments: object, optional: Iterable[object] = ()) -> None:
    """Refuse anything else in the place of a tensor. The optional may be None."""
    for argument in optional:
        if argument is not None:
            arguments += (argument,)
    for argument in arguments:
        if not isinstance(argument, TensorBase):
            raise TypeError(
                f"expected a tensor, but got {type(argument).__name__}. "
                "Make one with flow.tensor(...)."
            )


def device_of(tensor: TensorBase) -> Location | None:
    """The `place` for an op that runs where this tensor is, and leaves the sbp to the rules."""
    return None if isinstance(place := tensor._place, GlobalLayout) else place


def by_placement(tensors: Iterable[Tensor]) -> dict[Location, list[Tensor]]:
    """The tensors, in groups that one op can take: by device, or by placement."""
    groups: dict[Location, list[Tensor]] = {}
    for tensor in tensors:
        groups.setdefault(tensor._place.whole, []).append(tensor)
    return groups


def alias(storage: Storage, view: View | None = None) -> Tensor:
    """A new tensor on a storage."""
    tensor = object.__new__(TensorBase.tensor_class)
    tensor._storage, tensor._view, tensor._origin, tensor._edge = storage, view, None, None
    return tensor


def wrap(value: Value, edge: Edge | None = None) -> Tensor:
    """A new tensor with a storage of its own."""
    tensor = object.__new__(TensorBase.tensor_class)
    # Python reads an instance's own attribute faster than its class's default.
    tensor._storage, tensor._view, tensor._origin, tensor._edge = Storage(value), None, None, edge
    return tensor


def geometry(tensor: TensorBase) -> View:
    """A view without steps that has the tensor's shape, strides and offset."""
    require_tensors(tensor)
    if tensor._view is None:
        return whole_view(tensor._storage.value.spec.shape)
    return tensor._view.without_steps()


def make_view(parent: Tensor, view: View) -> Tensor:
    """The tensor that `view`, built on the parent's `geometry`, shows."""
    tensor = alias(parent._storage, chain := view.after(parent._view))
    if type(parent._storage.value.spec.place) is GlobalLayout:
        tensor._view = with_elements(parent._storage, chain)
    edge = edge_of(parent)
    is_off_tape = False
    if edge is not None and not context.grad_enabled:
        is_off_tape = not is_leaf(base_of(parent))
        parent, edge = alias(parent._storage, parent._view), None
    if (origin := origin_of(parent)) is None:
        tensor._origin = Origin(parent, view, parent._view, edge, is_off_tape)
    else:
        tensor._origin = Origin(
            origin.base,
            view.after(origin.view),
            origin.base_view,
            origin.base_edge,
            origin.is_off_tape,
        )
    if edge is not None:
        tensor._edge = ViewNode(edge, parent._shape, view), 0
    return tensor


def origin_of(tensor: TensorBase) -> Origin | None:
    """What the tensor is a view of, if it still is one."""
    origin = tensor._origin
    if origin is not None:
        base = origin.base
        if base._view is not origin.base_view and base._origin is not None:
            base = origin.base = base._origin.base  # The base was reshaped in place.
        if base._storage is not tensor._storage or base._view is not origin.base_view:
            tensor._origin = None
    return tensor._origin


def base_of(tensor: Tensor) -> Tensor:
    """The tensor on which a write to this one is recorded."""
    origin = origin_of(tensor)
    return tensor if origin is None else origin.base


def edge_of(tensor: TensorBase) -> Edge | None:
    """Where the tensor's gradient goes. A view's edge is made anew once its base's has changed."""
    origin = tensor._origin
    if origin is not None and origin.base._edge is not origin.base_edge and origin_of(tensor):
        edge = origin.base_edge = origin.base._edge
        set_edge(tensor, edge and (ViewNode(edge, origin.base._shape, origin.view), 0))
    return tensor._edge


def set_edge(tensor: TensorBase, edge: Edge | None) -> None:
    """Give a tensor a new history. If it retained its gradient, it goes on doing so."""
    old, tensor._edge = tensor._edge, edge
    if old is not None and old[1] in old[0].receivers:
        receiver = old[0].receivers.pop(old[1])
        if edge is not None:
            edge[0].receivers[edge[1]] = receiver


def is_leaf(tensor: TensorBase) -> bool:
    """Whether the tensor is no result of a recorded op, so that `backward` fills in its `grad`."""
    edge = edge_of(tensor)
    return edge is None or edge[0] is tensor._leaf
