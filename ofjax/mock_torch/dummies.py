"""What stands for an absent name under `lazy=True`."""

import inspect
import sys
from types import FunctionType, ModuleType
from typing import Any, NoReturn

from ofjax._tensor import Tensor
from ofjax.core import trees
from ofjax.nn.modules.module import Module


class DummyModule(ModuleType):
    """Lets a library be imported, and raises as soon as it is given a tensor or a module.

    It is false and empty, nothing is an instance of it, and its attributes, items and results are
    dummies too. As a decorator it leaves the function or the class as it is.
    """

    def __init__(self, name: str, verbose: bool = False) -> None:
        super().__init__(name)
        self.__path__, self._verbose = [], verbose

    def _derived(self, suffix: str) -> "DummyModule":
        if self._verbose:
            print(f"{self.__name__} is a dummy object, and so is {self.__name__}{suffix}")
        return DummyModule(self.__name__ + suffix, self._verbose)

    def _refuse(self, use: str) -> NoReturn:
        raise NotImplementedError(
            f"{self.__name__} is a dummy object for a name that ofjax lacks, so it cannot {use}"
        )

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self._derived(f".{name}")

    def __getitem__(self, key: Any) -> "DummyModule":
        if isinstance(key, int):
            raise IndexError(f"{self.__name__} is a dummy object, and has no items")
        return self._derived("[...]")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if any(isinstance(leaf, Tensor | Module) for _, leaf in trees.leaves((args, kwargs))):
            self._refuse("be called with a tensor or a module")
        # Inside a function, the same call could be a transform such as `vmap`.
        is_in_a_function = sys._getframe(1).f_code.co_flags & inspect.CO_OPTIMIZED
        is_definition = len(args) == 1 and isinstance(args[0], FunctionType | type)
        return args[0] if is_definition and not is_in_a_function else self._derived("(...)")

    def __mro_entries__(self, bases: tuple) -> tuple:
        return ()

    def __or__(self, other: Any) -> Any:
        return other

    __ror__ = __or__

    def __bool__(self) -> bool:
        return False

    def __instancecheck__(self, instance: Any) -> bool:
        return False

    __subclasscheck__ = __instancecheck__

    def __enter__(self) -> NoReturn:
        self._refuse('open a "with" block')

    def __exit__(self, *exception: object) -> None:
        """Python asks for this before it calls `__enter__`."""


def dummy_for(name: str, verbose: bool) -> DummyModule:
    """The dummy for an absent name under `torch`. As in OneFlow, it bears OneFlow's name."""
    own = "oneflow" + name.removeprefix("torch")
    if verbose:
        print(f"{own} is not found in oneflow, so a dummy object stands for it")
    return DummyModule(own, verbose)
