"""Paths inside OneFlow that its libraries import from."""

from ofjax.framework import (
    balanced_splitter as balanced_splitter,
    check_point_v2 as check_point_v2,
    dtype as dtype,
    sysconfig as sysconfig,
    tensor as tensor,
)
