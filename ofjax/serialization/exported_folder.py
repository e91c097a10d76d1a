"""An exported Graph as a folder. The manual describes the format."""

import contextlib
import hashlib
import json
from pathlib import Path

import numpy as np
import safetensors.numpy

from ofjax.core.dispatch.dispatcher import read
from ofjax.nn.graph.export.exported import ExportedGraph, Program
from ofjax.serialization.files import replacing
from ofjax.serialization.format import PICKLE_NAME
from ofjax.serialization.safetensors_file import read_safetensors
from ofjax.serialization.tensors import MapLocation, tensor_of

VERSION = 1
MANIFEST, _PROGRAM, _WEIGHTS = "graph.json", "program.jax", "weights.safetensors"
_FIELDS = "inputs", "outputs", "errors", "ranges"


def write_exported(graph: ExportedGraph, folder: Path) -> None:
    """Write the three files. None replaces an earlier one until all are whole."""
    if folder.is_file() or (folder / PICKLE_NAME).exists():
        raise FileExistsError(f"{folder} is a file or a checkpoint, and an export needs a folder")
    if len(graph.programs) != 1:
        raise ValueError(f"a folder holds one program, but this has {len(graph.programs)}")
    (program,) = graph.programs
    arrays = {name: np.asarray(read(tensor), order="C") for name, tensor in graph.weights.items()}
    contents = {_PROGRAM: program.code, _WEIGHTS: safetensors.numpy.save(arrays)}
    manifest = {
        "version": VERSION,
        "sha256": {name: hashlib.sha256(data).hexdigest() for name, data in contents.items()},
        **{name: getattr(program, name) for name in _FIELDS},
    }
    with contextlib.ExitStack() as stack:
        for name, data in {MANIFEST: json.dumps(manifest, indent=1).encode(), **contents}.items():
            file = stack.enter_context(replacing(folder / name))
            file.write(data)
            file.flush()


def read_exported(folder: Path, map_location: MapLocation) -> ExportedGraph:
    """The Graph, once the files are known to be whole, and to be of one save."""
    manifest = json.loads((folder / MANIFEST).read_bytes())
    if (version := manifest.get("version")) != VERSION:
        raise ValueError(f"its format is {version}, and this ofjax reads {VERSION}")
    for name in (_PROGRAM, _WEIGHTS):
        with (folder / name).open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != manifest["sha256"][name]:
                raise ValueError(f"{name} is damaged, or is from another export than {MANIFEST}")
    code = (folder / _PROGRAM).read_bytes()
    program = Program(code, *[manifest[name] for name in _FIELDS])
    weights = {name: tensor_of(x, map_location) for name, x in read_safetensors(folder / _WEIGHTS)}
    return ExportedGraph([program], weights)
