"""Reads the zip archives that `torch.save` writes from PyTorch 1.6 on."""

import io
import zipfile
from functools import partial
from typing import IO, Any

import numpy as np

from ofjax.serialization.pytorch_pickle import PyTorchReader, Stored, read_elements
from ofjax.serialization.signature import Digests, is_ours
from ofjax.serialization.tensors import MapLocation
from ofjax.serialization.trust import Trust

SIGNATURE_NAME = "ofjax-signature"


def _fetch(archive: zipfile.ZipFile, folder: str, stored: Stored) -> np.ndarray:
    entry = archive.getinfo(f"{folder}/data/{stored.key}")
    if entry.file_size != stored.size * stored.dtype.itemsize:
        raise ValueError(
            f"{entry.filename} has {entry.file_size} bytes "
            f"for {stored.size} elements of {stored.dtype}"
        )
    with archive.open(entry) as member:
        return read_elements(member, stored)


def read_pytorch_zip(file: IO[bytes], map_location: MapLocation, trust: Trust) -> Any:
    """The saved object, with ofjax's tensors in it."""
    with zipfile.ZipFile(file) as archive:
        entries = archive.infolist()
        if any(entry.header_offset < 0 for entry in entries):
            raise ValueError("it is a damaged zip archive, from which bytes are missing")
        # PyTorch can be told to write zeros for the CRCs. `zipfile` checks only those that exist.
        if not any(entry.CRC for entry in entries):
            for entry in entries:
                del entry.CRC
        names = archive.namelist()
        folder = names[0].partition("/")[0]
        if f"{folder}/data.pkl" not in names or f"{folder}/constants.pkl" in names:
            raise ValueError(
                "it is a zip archive that torch.save did not write; is it still to be unpacked?"
            )
        if f"{folder}/byteorder" in names and archive.read(f"{folder}/byteorder") != b"little":
            raise ValueError("it was saved on a big-endian machine")
        pickled, trusted = archive.read(f"{folder}/data.pkl"), trust is Trust.ANY_FILE
        if trust is Trust.OWN_FILES and f"{folder}/{SIGNATURE_NAME}" in names:
            trusted = is_ours(archive.read(f"{folder}/{SIGNATURE_NAME}"), Digests(pickled))
        fetch = partial(_fetch, archive, folder)
        return PyTorchReader(io.BytesIO(pickled), fetch, map_location, trusted).load()
