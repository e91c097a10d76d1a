"""Paths inside OneFlow that its libraries import from."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from ofjax.core.absent import absent_from as _absent_from
from ofjax.framework import (
    args_tree as args_tree,
    balanced_splitter as balanced_splitter,
    check_point_v2 as check_point_v2,
    dtype as dtype,
    sysconfig as sysconfig,
    tensor as tensor,
)

if not _TYPE_CHECKING:
    __getattr__ = _absent_from(__name__)
