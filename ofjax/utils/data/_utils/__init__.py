"""OneFlow's paths to the loader's parts."""

from ofjax.utils.data._utils import worker as worker
