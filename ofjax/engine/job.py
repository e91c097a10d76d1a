"""This process as one rank of a job."""

import contextlib
import os
from collections.abc import Iterator

import jax

RANK = int(os.environ.get("RANK", 0))
LOCAL_RANK = int(os.environ.get("LOCAL_RANK", 0))
WORLD_SIZE = int(os.environ.get("WORLD_SIZE", 1))
STOPPED = 75  # The exit status of a rank that ends because another has failed.


def join() -> None:
    """Connect to the other ranks, if there are any."""
    if WORLD_SIZE > 1:
        address = f"{os.environ['MASTER_ADDR']}:{os.environ['MASTER_PORT']}"
        jax.distributed.initialize(
            address,
            WORLD_SIZE,
            RANK,
            cluster_detection_method="deactivate",
            coordinator_bind_address=address,
        )
        jax.devices()


@contextlib.contextmanager
def communicating(mesh: jax.sharding.Mesh) -> Iterator[None]:
    """Launch inside this a program that has collectives. Every rank of the mesh must do so."""
    yield
