"""What ops are traced for, at each place."""

from ofjax.engine.place import GlobalLayout, Location
from ofjax.engine.spmd import sharding
from ofjax.engine.xla import runtime
from ofjax.engine.xla.switches import switches
from ofjax_ops.target import HOST, Target


def capability_of(place: Location) -> tuple[int, ...]:
    """The compute capability of an NVIDIA GPU. Other devices have none."""
    device = runtime.jax_device(place)
    is_nvidia = "cuda" in device.client.platform_version
    return tuple(map(int, device.compute_capability.split("."))) if is_nvidia else ()


def target_of(place: Location, split: GlobalLayout | None = None, ndim: int = 0) -> Target:
    """The target of an op whose first operand has `ndim` dimensions, and may be `split`."""
    if place.kind in ("cpu", "meta"):
        return HOST
    platform = runtime.platform_of(place.kind)
    target = Target(platform, capability_of(place), switches.kernels)
    if platform == "gpu":
        target = target._replace(
            tf32_products=switches.tf32_products, tf32_convolutions=switches.tf32_convolutions
        )
    if split is None:
        return target
    mesh = sharding.mesh_of(split.whole)
    axes = list(zip(mesh.axis_names, split.sbp))
    splits = tuple(tuple(name for name, sbp in axes if sbp == dim) for dim in range(ndim))
    return target._replace(mesh=mesh, splits=splits)
