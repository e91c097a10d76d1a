"""The proof that this user's ofjax wrote a pickle. It comes after the pickle's checksum.

Version 1 is an HMAC-SHA256 of the SHA-256 digests of the pickle's blocks. With those digests, each
block is checked again on its way to the unpickler, so a file that changes after its signature was
verified runs no code, and a large one needs no copy.
"""

import hashlib
import hmac
import io
import pickletools
from typing import IO, Any

from ofjax.serialization.checksum import Summed
from ofjax.serialization.signing_key import key_for_signing, keys_for_verifying
from ofjax.serialization.streams import Bounded

_BLOCK_BYTES = 2**20
_TAG = b"\nofjax-signature-"
_TAG_AND_VERSION = _TAG + b"1:"
_TRAILER_BYTES = len(_TAG_AND_VERSION) + 64


class Digests:
    """The SHA-256 of each block of the bytes that are added."""

    def __init__(self, first: bytes = b"") -> None:
        self.blocks: list[Any] = []
        self.size = 0
        self.add(first)

    def add(self, data: bytes | memoryview) -> None:
        """Hash the next bytes."""
        rest = memoryview(data)
        while rest:
            if not (filled := self.size % _BLOCK_BYTES):
                self.blocks.append(hashlib.sha256())
            part, rest = rest[: _BLOCK_BYTES - filled], rest[_BLOCK_BYTES - filled :]
            self.blocks[-1].update(part)
            self.size += len(part)


def _trailer(digests: Digests, key: bytes) -> bytes:
    message = _TAG_AND_VERSION + b"".join(block.digest() for block in digests.blocks)
    return _TAG_AND_VERSION + hmac.digest(key, message, "sha256").hex().encode()


def sign(digests: Digests) -> bytes:
    """The signature to write."""
    return _trailer(digests, key_for_signing())


def is_ours(signature: bytes, digests: Digests) -> bool:
    """Whether this user made the signature, for these bytes."""
    return any(hmac.compare_digest(signature, _trailer(digests, k)) for k in keys_for_verifying())


def read_signature(file: IO[bytes]) -> bytes:
    """The signature that comes next. If none does, the result is empty and the file stays put."""
    start = file.tell()
    is_signed = file.read(len(_TAG)) == _TAG
    file.seek(start)
    return Bounded(file).read(_TRAILER_BYTES) if is_signed else b""


def open_if_ours(file: IO[bytes]) -> IO[bytes] | None:
    """The bytes of the pickle that comes next, if this user signed it. Nothing in it is run."""
    start, digests = file.tell(), Digests()
    summed = Summed(file, digests.add)
    for _ in pickletools.genops(Bounded(summed)):  # type: ignore[arg-type]
        pass
    summed.verify()
    if is_ours(read_signature(file), digests):
        return io.BufferedReader(_Verified(file, start, digests))
    return None


class _Verified(io.RawIOBase):
    """A stretch of a file, which hands out a block only once it has matched its digest."""

    def __init__(self, file: IO[bytes], start: int, digests: Digests) -> None:
        self._file, self._start, self._digests = file, start, digests
        self._position, self._index, self._block = 0, -1, b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._digests.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._digests.size:
            return 0
        index, offset = divmod(self._position, _BLOCK_BYTES)
        if index != self._index:
            self._block, self._index = self._read_block(index), index
        part = memoryview(self._block)[offset : offset + len(buffer)]
        buffer[: len(part)] = part
        self._position += len(part)
        return len(part)

    def _read_block(self, index: int) -> bytes:
        offset, resume = index * _BLOCK_BYTES, self._file.tell()
        self._file.seek(self._start + offset)
        block = self._file.read(min(_BLOCK_BYTES, self._digests.size - offset))
        self._file.seek(resume)
        if hashlib.sha256(block).digest() != self._digests.blocks[index].digest():
            raise ValueError("it changed while it was being read")
        return block
