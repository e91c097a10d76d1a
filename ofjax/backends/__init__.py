"""Switches for how ops run on "cuda". An `nn.Graph` keeps those that it was built under."""

from ofjax.backends import cuda as cuda, cudnn as cudnn, mps as mps, pallas as pallas
