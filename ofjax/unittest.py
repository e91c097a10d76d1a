"""The base class and the decorators of tests that were written for OneFlow.

`skip_unless_1n2d()` skips a test unless the job has one node with two ranks, and so on.
"""

import os
import unittest
from collections.abc import Callable
from functools import partial
from typing import Any

from ofjax import env

TestCase = unittest.TestCase


def skip_unless(n: int, d: int) -> Callable[[Any], Any]:
    """Run a test only on `n` nodes of `d` devices: as OneFlow's variables say, or else the job."""
    nodes = int(os.environ.get("ONEFLOW_TEST_NODE_NUM") or env.get_node_size())
    own = env.get_world_size() // env.get_node_size()
    devices = int(os.environ.get("ONEFLOW_TEST_DEVICE_NUM") or own)
    return unittest.skipUnless((nodes, devices) == (n, d), f"it needs {n} nodes of {d} devices")


skip_unless_1n1d = partial(skip_unless, 1, 1)
skip_unless_1n2d = partial(skip_unless, 1, 2)
skip_unless_1n4d = partial(skip_unless, 1, 4)
skip_unless_2n1d = partial(skip_unless, 2, 1)
skip_unless_2n2d = partial(skip_unless, 2, 2)
skip_unless_2n4d = partial(skip_unless, 2, 4)
