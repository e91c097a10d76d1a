"""Embedding tables for any 64-bit keys, larger than memory, and spread over the ranks of a job."""

from ofjax.one_embedding.embedding import (
    Embedding as Embedding,
    MultiTableEmbedding as MultiTableEmbedding,
    MultiTableMultiColumnEmbedding as MultiTableMultiColumnEmbedding,
)
from ofjax.one_embedding.initializers import (
    make_column_options as make_column_options,
    make_constant_initializer as make_constant_initializer,
    make_normal_initializer as make_normal_initializer,
    make_table_options as make_table_options,
    make_trunc_normal_initializer as make_trunc_normal_initializer,
    make_uniform_initializer as make_uniform_initializer,
)
from ofjax.one_embedding.optimizers import (
    Ftrl as Ftrl,
    Optimizer as Optimizer,
    SmartDecayAdam as SmartDecayAdam,
)
from ofjax.one_embedding.persistent_tables import (
    make_persistent_table_reader as make_persistent_table_reader,
    make_persistent_table_writer as make_persistent_table_writer,
)
from ofjax.one_embedding.store_options import (
    make_cached_host_mem_store_options as make_cached_host_mem_store_options,
    make_cached_ssd_store_options as make_cached_ssd_store_options,
    make_device_mem_store_options as make_device_mem_store_options,
)

make_table = make_table_options
