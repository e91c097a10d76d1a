"""Settings for the communication behind global tensors."""

from ofjax.boxing import nccl as nccl
