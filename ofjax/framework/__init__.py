"""Paths inside OneFlow that its libraries import from."""

from ofjax.framework import dtype, tensor
