"""Writes the zip archive that PyTorch's `load` reads."""

import io
import os
import struct
import zipfile
from typing import IO, Any

from ofjax.core.dispatch.dispatcher import read
from ofjax.core.tensor.base import alias
from ofjax.serialization.files import writing_to
from ofjax.serialization.pickler import raw_bytes
from ofjax.serialization.pytorch_pickler import PyTorchPickler
from ofjax.serialization.pytorch_zip import SIGNATURE_NAME
from ofjax.serialization.signature import Digests, sign
from ofjax.serialization.streams import write_all

# PyTorch may map the file, and then computes on the elements where they lie.
_ALIGNMENT = 64
# What comes before an entry's data besides its name and padding: the header, the padding's own
# header, and the 64-bit sizes.
_HEADER_BYTES = 30 + 4 + 20


class _Appending:
    """A stream that cannot seek, and counts from where the archive starts."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._count = file, 0

    def write(self, data: bytes | memoryview) -> int:
        write_all(self._file, data)
        self._count += len(data)
        return len(data)

    def tell(self) -> int:
        return self._count

    def flush(self) -> None:
        """The caller flushes the stream itself."""


def save_for_pytorch(obj: Any, target: str | os.PathLike | IO[bytes], protocol: int = 2) -> None:
    """Write an object to a path, atomically, or to a stream. The pickle is signed."""
    pickler = PyTorchPickler(buffer := io.BytesIO(), protocol)
    pickler.dump(obj)
    pickled = buffer.getvalue()
    with writing_to(target) as file, zipfile.ZipFile(stream := _Appending(file), "w") as archive:  # type: ignore[call-overload]

        def add(name: str, data: bytes | memoryview) -> None:
            entry = zipfile.ZipInfo(f"archive/{name}")
            padding = -(stream.tell() + _HEADER_BYTES + len(entry.filename)) % _ALIGNMENT
            entry.extra = struct.pack("<2sH", b"FB", padding) + bytes(padding)
            with archive.open(entry, "w", force_zip64=True) as member:
                member.write(data)

        add("data.pkl", pickled)
        add(SIGNATURE_NAME, sign(Digests(pickled)))
        add("byteorder", b"little")
        for storage, key in pickler.storages.items():
            add(f"data/{key}", raw_bytes(read(alias(storage))))
        add("version", b"3\n")
