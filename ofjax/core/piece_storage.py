"""The storage behind `to_local()`."""

from __future__ import annotations

import weakref

import numpy as np

from ofjax.core.moving import from_pieces, piece_of
from ofjax.core.storage import Storage
from ofjax.engine.value import Value


class PieceStorage(Storage):
    """This rank's piece of a global storage. A write to either shows in the other."""

    __slots__ = ("_piece", "_source", "_whole")

    def __init__(self, whole: Storage) -> None:
        self._whole, self.departures = whole, 0
        self._take_piece()

    def _take_piece(self) -> None:
        self._source, self._piece = weakref.ref(self._whole.value), piece_of(self._whole.value)

    @property
    def value(self) -> Value:
        if self._source() is not self._whole.value:
            self._take_piece()
        return self._piece

    @value.setter
    def value(self, piece: Value) -> None:
        self._whole.value = from_pieces(piece, self._whole.value.spec)

    def share(self) -> np.ndarray:
        """A copy: NumPy cannot be the truth about a part of a global tensor."""
        return np.array(self.value.to_numpy(), order="C")
