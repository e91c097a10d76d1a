"""ofjax's ops as pure JAX functions: arrays in, arrays out, usable without ofjax.

Positional arguments are data. Keyword arguments are static, and select a compiled program. The
gradient of an op is the VJP of its body.
"""
