"""Paths inside OneFlow that its libraries import from."""

from ofjax.framework import balanced_splitter, check_point_v2, dtype, sysconfig, tensor
