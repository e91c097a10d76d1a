"""The modules."""

import datetime
import json
import operator
from collections.abc import Sequence
from os.path import abspath
from typing import Any

from ofjax._tensor import Tensor
from ofjax.core.autodiff.row_gradients import with_sparse_gradient
from ofjax.core.dispatch.dispatcher import value_of
from ofjax.core.dtype import DType
from ofjax.core.staging.lookups import looked_up
from ofjax.core.tensor.base import require_tensors
from ofjax.engine.cluster import world
from ofjax.engine.place import BROADCAST, GlobalLayout
from ofjax.engine.value import Spec
from ofjax.functions.creation import zeros
from ofjax.functions.gathering import require_integers
from ofjax.functions.global_tensors import placed
from ofjax.nn.modules.module import Module
from ofjax.nn.modules.state_dicts import after_loading
from ofjax.nn.parameter import Parameter
from ofjax.one_embedding.initializers import (
    Initializers,
    Options,
    make_normal_initializer,
    make_table_options,
)
from ofjax.one_embedding.saving import Snapshots, from_first_rank
from ofjax.one_embedding.snapshots import shard_folders
from ofjax.one_embedding.store import Store
from ofjax.one_embedding.store_options import cache_capacity, line_width
from ofjax.one_embedding.table import Table

_SNAPSHOT, _OPTIONS = "OneEmbeddingSnapshot", "OneEmbeddingKeyValueOptions"


class Embedding(Module):
    """A trained vector for any integer key, made at the key's first use.

    The tables share one range of keys, and differ only in how they start a row. In a job, each rank
    holds a share of the rows, so all ranks must make each lookup, update and save together.

    Args:
        embedding_dim: The length of a row, or of each of its columns.
        tables: From `make_table_options`. None is one table with the `default_initializer`.
        store_options: From one of the `make_*_store_options`.
        padding_idx: A key whose row is zero, and stays so.
        seed: With the key and the table, it decides a new row.

    Attributes:
        shadow: The parameter that stands for the rows in an optimizer.
    """

    def __init__(
        self,
        name: str,
        embedding_dim: int | Sequence[int],
        dtype: DType,
        key_type: DType,
        tables: Sequence[Options] | None,
        store_options: Options,
        default_initializer: Options | None = None,
        padding_idx: int | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__()
        widths = embedding_dim if isinstance(embedding_dim, Sequence) else [embedding_dim]
        widths = list(map(operator.index, widths))
        if min(widths, default=0) < 1:
            raise ValueError(f"embedding_dim must be positive, but got {embedding_dim}")
        if not dtype.is_floating_point or key_type.numpy.kind not in "iu":
            raise TypeError(f"rows are floating and keys integers, not {dtype} and {key_type}")
        if tables is None:
            tables = [make_table_options(default_initializer or make_normal_initializer(0, 0.05))]
        initializers = Initializers(tables, widths, seed)
        self.embedding_name, self.dtype, self.key_type = name, dtype, key_type
        self.embedding_dim, self.num_tables = sum(widths), len(initializers)
        self.storage_dim = line_width(store_options, self.embedding_dim)
        self.padding_idx = None if padding_idx is None else operator.index(padding_idx)
        self.seed, self.shadow = seed, Parameter(zeros(1))
        self.key_value_store_options = json.dumps(
            {"name": name, "storage_dim": self.storage_dim, "kv_store": store_options["kv_store"]},
            default=str,
        )

        paths, ranks = store_options["kv_store"]["persistent_table"]["path"], world.WORLD_SIZE
        # A later change of directory must not move the table.
        paths = list(map(abspath, paths)) if isinstance(paths, list | tuple) else abspath(paths)
        capacity = cache_capacity(store_options, self.storage_dim * dtype.numpy.itemsize, ranks)
        folder = shard_folders(paths, ranks)[world.RANK]
        folder.mkdir(parents=True, exist_ok=True)  # A bad path must not wait for the first save.
        store = Store(folder, capacity, self.storage_dim, dtype.numpy)
        self._table = Table(name, self.embedding_dim, store, initializers, self.padding_idx)
        self._snapshots = Snapshots(name, paths, store)

    def forward(self, ids: Tensor, table_ids: Tensor | None = None) -> Tensor:
        """The rows of the keys `ids`, along a new last dimension, on their device.

        With several tables, `table_ids` names each key's, or else `ids` has a column for each.
        """
        self._check(ids, table_ids)
        if ids.ndim == 0:
            return self.forward(ids[None], None if table_ids is None else table_ids[None])[0]
        if isinstance(place := ids._place, GlobalLayout):
            place = place.with_sbp(0 if sbp == 0 else BROADCAST for sbp in place.sbp)
        keys = [value_of(placed(each, place)) for each in (ids, table_ids) if each is not None]
        spec = Spec((*ids._shape, self.embedding_dim), self.dtype.numpy, place)
        rows = looked_up(self._table.look_up, spec, *keys)
        return with_sparse_gradient(rows, self.shadow, keys[0], self.padding_idx, table=self._table)

    def _check(self, ids: Tensor, table_ids: Tensor | None) -> None:
        name = self.embedding_name
        require_tensors(ids, optional=[table_ids])
        if ids.dtype is not self.key_type:
            raise TypeError(f"{name} has the key_type {self.key_type}, but got ids of {ids.dtype}")
        if table_ids is not None:
            require_integers("table_ids", table_ids)
            if table_ids._shape != ids._shape:
                raise ValueError(
                    f"{name}: ids of shape {ids._shape} need table_ids of that shape, "
                    f"not {table_ids._shape}"
                )
        elif self.num_tables > 1 and (ids.ndim < 2 or ids._shape[-1] != self.num_tables):
            raise ValueError(
                f"{name} has {self.num_tables} tables, so it needs table_ids, or ids of shape "
                f"(batch, {self.num_tables}), but got {ids._shape}"
            )

    def save_snapshot(self, snapshot_name: str) -> None:
        """Write all the rows, with their optimizer's state, under the persistent path."""
        self._snapshots.save(snapshot_name)

    def load_snapshot(self, snapshot_name: str) -> None:
        """Replace all the rows with a snapshot's. If that is missing or damaged, none changes."""
        self._snapshots.loader(snapshot_name)()

    def _save_to_state_dict(
        self, destination: dict[str, Any], prefix: str, keep_vars: bool
    ) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        now = datetime.datetime.now().strftime("%Y-%m-%d-%H-%M-%S-%f")
        name = from_first_rank(lambda: now, "naming a snapshot")
        self.save_snapshot(name)
        destination[prefix + _SNAPSHOT] = name
        destination[prefix + _OPTIONS] = self.key_value_store_options

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict,
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        tensors = {prefix + "shadow": self.shadow, **state_dict}
        name, _ = tensors.pop(prefix + _SNAPSHOT, None), tensors.pop(prefix + _OPTIONS, None)
        lists = missing_keys, unexpected_keys, error_msgs
        super()._load_from_state_dict(tensors, prefix, local_metadata, strict, *lists)
        if name is None:
            missing_keys.append(prefix + _SNAPSHOT)
            return
        try:
            after_loading(self._snapshots.loader(name))
        except (OSError, RuntimeError, ValueError) as error:
            error_msgs.append(f"{prefix}{_SNAPSHOT}: {error}")

    def extra_repr(self) -> str:
        return f"{self.embedding_name!r}, {self.embedding_dim}, num_tables={self.num_tables}"


class MultiTableEmbedding(Embedding):
    """An `Embedding` whose tables each have one initializer.

    >>> import tempfile
    >>> folder, one = tempfile.TemporaryDirectory(), flow.one_embedding
    >>> tables = [one.make_table_options(one.make_constant_initializer(n)) for n in (1, 2)]
    >>> store = one.make_cached_ssd_store_options(64, folder.name)
    >>> embedding = one.MultiTableEmbedding("ads", 2, flow.float32, flow.int64, tables, store)
    >>> embedding(flow.tensor([[2**60, -7]])).tolist()
    [[[1.0, 1.0], [2.0, 2.0]]]
    >>> folder.cleanup()
    """


class MultiTableMultiColumnEmbedding(Embedding):
    """An `Embedding` whose rows are several columns side by side, each with its own initializer."""
