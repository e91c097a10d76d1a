"""Make `import torch` give ofjax, with PyTorch's behaviour. The manual's page is pytorch.md."""

from ofjax.mock_torch.dummies import DummyModule as DummyModule
from ofjax.mock_torch.modules import ModuleWrapper as ModuleWrapper
from ofjax.mock_torch.packages import DynamicMockModule as DynamicMockModule
from ofjax.mock_torch.switch import disable as disable, enable as enable, is_enabled as is_enabled
