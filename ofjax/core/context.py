"""The one thread-local context."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

import jax.numpy as jnp
import numpy as np

from ofjax.engine.cluster import world
from ofjax.engine.executors import Way
from ofjax.engine.pending_check import PendingCheck
from ofjax.engine.place import CPU, GlobalLayout, Location
from ofjax.engine.queue import Queue

if TYPE_CHECKING:
    from ofjax.core.autodiff.recomputation import Region
    from ofjax.core.autodiff.saved_tensor_hooks import Hooks
    from ofjax.core.staging.capture import Capture


class Context(threading.local):
    """What the ops of one thread are recorded into, and how.

    Attributes:
        queue: The open queue, or the last one if it has been flushed.
        executor: How new queues want to be run, if they have a wish.
        autocast: The half precision of each kind of device for which autocast is on.
        autocast_defaults: That of each kind, for a block that names none.
        around_backward: What may change a backward pass's seeds, and the gradients that it writes.
        region: The region that is logging ops to compute them again, if any.
        packing: The user's hooks for what the tape saves, if any.
        gpu: The number of the GPU that "cuda" means.
        default_devices: Where new tensors are made: the last one, as `with` blocks nest.
        capture: The function being recorded for a Graph, if any.
        exact_sizes: Whether ops are traced at their exact sizes, for JAX to differentiate them.
        global_mode: Where new tensors are made, inside `global_mode`.
        after_backward: Whether a backward pass has ended since the last cut.
        host_bytes: The data that has come from the host since the last cut.
        unsettled: The last step's check, if it was left to run on an accelerator.
        overlapped: The first block of the last model whose blocks ran while Python went on.
    """

    def __init__(self) -> None:
        self.grad_enabled = True
        self.queue = Queue(CPU)
        self.executor: Way | None = None
        self.autocast: tuple[tuple[str, np.dtype], ...] = ()
        self.autocast_defaults = {"cpu": np.dtype(jnp.bfloat16), "cuda": np.dtype(np.float16)}
        self.around_backward: Callable[..., AbstractContextManager] | None = None
        self.region: Region | None = None
        self.packing: Hooks | None = None
        self.gpu = world.LOCAL_RANK if world.WORLD_SIZE > 1 else 0
        self.default_devices: list[Location] = [CPU]
        self.capture: Capture | None = None
        self.exact_sizes = False
        self.global_mode: GlobalLayout | None = None
        self.after_backward = False
        self.host_bytes = 0
        self.unsettled: PendingCheck | None = None
        self.overlapped: weakref.ref | None = None


context = Context()
