"""`flow.save`."""

import os
from pathlib import Path
from typing import IO, Any

from ofjax.nn.graph import Graph
from ofjax.nn.graph.export.exported import ExportedGraph
from ofjax.nn.graph.export.exporting import DynamicShapes
from ofjax.serialization.across_ranks import write_on
from ofjax.serialization.directory import is_free_for_a_checkpoint, write_directory
from ofjax.serialization.exported_folder import write_exported
from ofjax.serialization.files import writing_to
from ofjax.serialization.pickler import Pickler, inline
from ofjax.serialization.sharded_saving import write_sharded


def save(
    obj: Any,
    path_or_buffer: str | os.PathLike | IO[bytes],
    global_dst_rank: int | None = None,
    save_as_external_data: bool = False,
    *,
    sharded: bool = False,
    dynamic_shapes: DynamicShapes | None = None,
) -> None:
    """Write an object that holds tensors, such as a state dict, to a path or a binary stream.

    The result is OneFlow 1.0's single file. With `save_as_external_data`, or where the path is a
    directory already, it is the directory that OneFlow 0.9 reads too. An old checkpoint at the path
    stays whole until the new one is, and a stream is flushed. The data is signed with a key that is
    private to this user, for whom `flow.load` then loads it whole.

    Global tensors are stored whole. Unless they are all broadcast, every rank must call this with
    the `global_dst_rank` that is to write. Or else every rank calls it with `sharded=True`, and
    writes its own pieces into a directory that all share. That needs the extra `sharded`.

    A Graph for inference is exported to a folder, as a program for the inputs of its last call.
    `dynamic_shapes` has an entry for each input tensor: None, or a dict from the axes that are to
    stay open to a `flow.serialization.Dim`.

    >>> import io
    >>> flow.save({"step": 3, "weight": flow.ones(2)}, stream := io.BytesIO())
    >>> flow.load(io.BytesIO(stream.getvalue()))
    {'step': 3, 'weight': tensor([1., 1.], dtype=oneflow.float32)}
    """
    if dynamic_shapes is not None and not isinstance(obj, Graph):
        raise TypeError(f"dynamic_shapes is for a Graph, but got a {type(obj).__name__}")
    if isinstance(obj, Graph | ExportedGraph):
        if (
            sharded
            or global_dst_rank is not None
            or not isinstance(path_or_buffer, str | os.PathLike)
        ):
            raise TypeError("a Graph is exported by one rank to a folder, with no other options")
        exported = obj._export(dynamic_shapes) if isinstance(obj, Graph) else obj
        write_exported(exported, Path(path_or_buffer))
        return
    if sharded:
        if global_dst_rank is not None or save_as_external_data:
            raise ValueError("sharded=True takes no global_dst_rank or save_as_external_data")
        if not isinstance(path_or_buffer, str | os.PathLike):
            raise TypeError(f"a sharded save needs a directory's path, not {path_or_buffer!r:.80}")
        write_sharded(obj, Path(path_or_buffer))
        return
    if global_dst_rank is not None:
        write_on(
            global_dst_rank, obj, lambda own: save(own, path_or_buffer, None, save_as_external_data)
        )
        return
    path = Path(path_or_buffer) if isinstance(path_or_buffer, str | os.PathLike) else None
    if path is None and save_as_external_data:
        raise TypeError(
            f"save needs a directory's path after the object, not {path_or_buffer!r:.80}"
        )
    if path and (save_as_external_data or (path.is_dir() and is_free_for_a_checkpoint(path))):
        write_directory(obj, path)
    elif path and path.is_dir():
        raise IsADirectoryError(
            f"{path} is a directory that holds other files, and no checkpoint. Name a file in it, "
            "or pass save_as_external_data=True to write beside them."
        )
    else:
        with writing_to(path_or_buffer) as file:
            Pickler(file, inline).dump(obj)
