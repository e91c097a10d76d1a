"""The names under which OneFlow's libraries, and its pickles, reach the basic classes."""

from ofjax._tensor import Tensor
from ofjax.core.device import Device as device
from ofjax.core.dtype import DType as dtype
from ofjax.core.generator import Generator
from ofjax.core.placement import Placement as placement
from ofjax.core.shipping import broadcast_object as cpu_broadcast
from ofjax.core.size import Size
