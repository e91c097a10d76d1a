"""What a compiler needs for a custom op. Here that is an XLA FFI call, for `jax.ffi`.

C++ that was written against OneFlow's own headers does not build with these.
"""

import importlib.resources

import jax


def get_include() -> str:
    """The folder with the headers of XLA's foreign function interface."""
    return jax.ffi.include_dir()


def get_lib() -> str:
    """The folder with XLA's libraries. The interface is all headers, so none need be linked."""
    return str(importlib.resources.files("jaxlib"))


def get_compile_flags() -> list[str]:
    """The flags that those headers need.

    >>> flow.framework.sysconfig.get_compile_flags()[-1]
    '-std=c++17'
    """
    return [f"-I{get_include()}", "-std=c++17"]
