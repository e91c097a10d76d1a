"""The modules of the mock's `torch`.

`torch.X` takes a name from `dialect.X` if PyTorch's differs, and otherwise from `ofjax.X`.
"""

import dis
import functools
import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import FrameType, ModuleType
from typing import Any, ClassVar

from ofjax.core.dialect import PyTorchModule
from ofjax.core.dtype import DType
from ofjax.mock_torch.dummies import dummy_for
from ofjax.mock_torch.placeholders import is_listed, placeholder
from ofjax.mock_torch.settings import Settings

_DIALECT = "ofjax.mock_torch.dialect"

# PyTorch's files, whose names ofjax keeps in other files. By folder: the package that has them all.
_FILES = {
    "torch.amp": ("torch.amp", "autocast_mode grad_scaler"),
    "torch.autograd": ("torch.autograd", "function grad_mode"),
    "torch.distributions": (
        "torch.distributions",
        "beta gumbel relaxed_bernoulli transformed_distribution wishart",
    ),
    "torch.nn.modules": (
        "torch.nn",
        "activation batchnorm channelshuffle container conv distance dropout flatten fold "
        "instancenorm linear loss module normalization padding pixelshuffle pooling rnn sparse "
        "transformer upsampling",
    ),
    "torch.nn.utils": ("torch.nn.utils", "clip_grad convert_parameters spectral_norm weight_norm"),
    "torch.optim": (
        "torch.optim",
        "adadelta adagrad adam adamax adamw asgd lbfgs nadam optimizer radam rmsprop rprop sgd",
    ),
    "torch.utils.data": ("torch.utils.data", "dataloader dataset distributed sampler"),
    "torch.nn": ("torch.nn", "modules parameter"),
    "torch": ("torch", "functional"),
}
_ATTRIBUTE_READS = {"LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM"}
_MISSING: Any = object()


@functools.cache
def _under(root: str, name: str) -> ModuleType | None:
    """The module that lies below `root` as `name` does below `torch`, if there is one."""
    parent, _, _ = name.rpartition(".")
    if parent and not hasattr(_under(root, parent), "__path__"):
        return None
    path = root + name.removeprefix("torch")
    return importlib.import_module(path) if importlib.util.find_spec(path) else None


def _family_of(name: str) -> str | None:
    folder, _, file = name.rpartition(".")
    family, files = _FILES.get(folder, ("", ""))
    return family if file in files.split() else None


def _in_dialect(module: str, name: str) -> Any:
    found = getattr(_under(_DIALECT, module), name, _MISSING)
    return _MISSING if isinstance(found, ModuleType) else found


def _in_ofjax(module: str, name: str) -> Any:
    """ofjax's object, unless a package above has PyTorch's form of that very object."""
    found = getattr(_under("ofjax", module), name, _MISSING)
    while found is not _MISSING and (module := module.rpartition(".")[0]):
        form = _in_dialect(module, name)
        if form is not _MISSING and getattr(_under("ofjax", module), name, None) is found:
            return form
    return found


def _is_attribute_read(frame: FrameType) -> bool:
    """Whether the code says `torch.name`, and is not asking with `hasattr` or `getattr`."""
    return dis.opname[frame.f_code.co_code[frame.f_lasti]] in _ATTRIBUTE_READS


class ModuleWrapper(PyTorchModule):
    """One module of the mock's `torch`: by its name there, or for one of OneFlow's modules."""

    settings: ClassVar[Settings] = Settings(False, False, {})

    def __init__(self, module: str | ModuleType) -> None:
        name = module if isinstance(module, str) else module.__name__.replace("ofjax", "torch", 1)
        source = _under("ofjax", name) or _under(_DIALECT, name) or sys.modules[__name__]
        super().__init__(name, source.__doc__)
        self.__spec__ = ModuleSpec(name, None, origin=source.__file__, is_package=True)
        self.__path__, self.__file__ = [], source.__file__
        self.__package__ = name.replace("torch", "oneflow", 1)  # Programs check the mock by this.

    def _find(self, name: str) -> Any:
        if name == "torch" == self.__name__:  # PyTorch imports itself, and models rely on that.
            return self
        if (found := _in_dialect(self.__name__, name)) is _MISSING:
            found = _in_ofjax(self.__name__, name)
        if found is _MISSING or isinstance(found, ModuleType):
            found = module_named(f"{self.__name__}.{name}") or found
        if found is _MISSING and (family := module_named(_family_of(self.__name__))):
            found = getattr(family, name, _MISSING)
        if found is _MISSING:
            found = placeholder(self.__name__, name) or _MISSING
        return found

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return [each for each in dir(self) if not each.startswith("_")]
        is_special = name.startswith("__") and name != "__version__"
        if not is_special and (found := self._find(name)) is not _MISSING:
            # Anything else, such as a switch, may change later.
            if callable(found) or isinstance(found, ModuleType | DType):
                vars(self)[name] = found
            return found
        if self.settings.lazy and not is_special and _is_attribute_read(sys._getframe(1)):
            return dummy_for(f"{self.__name__}.{name}", self.settings.verbose)
        raise AttributeError(
            f"module {self.__name__!r} has no attribute {name!r} under mock_torch. "
            'See "What is missing" in ofjax\'s manual, at docs/pytorch.md'
        )

    def __setattr__(self, name: str, value: Any) -> None:
        # Python sets each submodule that it imports. That must not hide a function of the same
        # name, nor make `hasattr` true of a dummy.
        if isinstance(value, ModuleType) and sys.modules.get(f"{self.__name__}.{name}") is value:
            return
        # Libraries replace functions such as `nn.init.normal_`, and expect layers to call theirs.
        base = _under("ofjax", self.__name__)
        if base and not name.startswith("__") and _in_dialect(self.__name__, name) is _MISSING:
            setattr(base, name, value)
            vars(self).pop(name, None)
        else:
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        sources = self, _under("ofjax", self.__name__), _under(_DIALECT, self.__name__)
        names = {name for source in sources if source for name in vars(source)}
        return sorted(name for name in names if hasattr(self, name))


@functools.cache
def module_named(name: str | None) -> ModuleWrapper | None:
    """The mock's module, such as "torch.nn", if it has one."""
    if name and (
        _under(_DIALECT, name) or _under("ofjax", name) or _family_of(name) or is_listed(name)
    ):
        return ModuleWrapper(name)
    return None
