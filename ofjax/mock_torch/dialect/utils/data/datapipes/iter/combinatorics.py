"""A class that loaders are checked against."""

from ofjax.mock_torch.placeholders import unavailable_class

ShufflerIterDataPipe = unavailable_class(
    "torch.utils.data.datapipes.iter.combinatorics.ShufflerIterDataPipe"
)
