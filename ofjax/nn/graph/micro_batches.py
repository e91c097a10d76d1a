"""How global inputs are cut into micro-batches, and outputs joined.

As in OneFlow, each rank cuts the rows that it holds, so that none is sent anywhere. If the inputs
are not all split alike and evenly, they are gathered first, and cut into consecutive rows.
"""

from collections.abc import Sequence

from ofjax._tensor import Tensor
from ofjax.engine.spread import BROADCAST, Spread
from ofjax.engine.value import Location
from ofjax.functions.global_tensors import placed


def _ways(place: Location) -> int:
    return place.ways(0) if isinstance(place, Spread) else 1


def _with_whole_rows(place: Location) -> Location:
    return place.replacing(0, BROADCAST) if isinstance(place, Spread) else place


class MicroBatches:
    """Puts tensors where a loop can cut or join them rank by rank, and back again."""

    def __init__(self, batch: Sequence[Tensor], count: int) -> None:
        self._input_places = [tensor._place for tensor in batch]
        self._output_places: list[Location] = []
        ways = set(map(_ways, self._input_places))
        is_even = len(ways) == 1 and all(len(x) % (max(ways) * count) == 0 for x in batch)
        self._ways = max(ways) if is_even else 1
        self._rows = {len(tensor) // count for tensor in batch}
        self.batch = [x if is_even else placed(x, _with_whole_rows(x._place)) for x in batch]

    def as_given(self, piece: Sequence[Tensor]) -> list[Tensor]:
        """A micro-batch, with the sbp of the Graph's inputs."""
        return list(map(placed, piece, self._input_places))

    def joinable(self, outputs: Sequence[Tensor]) -> list[Tensor]:
        """The outputs, split as the inputs were cut, so that their rows end up in that order."""
        self._output_places = [output._place for output in outputs]
        return [placed(output, self._place_to_join(output)) for output in outputs]

    def _place_to_join(self, output: Tensor) -> Location:
        place, model = output._place, self._input_places[0] if self._ways > 1 else None
        if isinstance(place, Spread) and isinstance(model, Spread) and output.ndim:
            has_samples = len(output) in self._rows or place.ways(0) > 1
            if has_samples and len(output) % self._ways == 0:
                if place.ways(0) == self._ways:
                    return place
                if place.mesh == model.mesh:
                    pairs = zip(model.sbp, place.replacing(0, BROADCAST).sbp)
                    return place.with_sbp(0 if theirs == 0 else own for theirs, own in pairs)
        return _with_whole_rows(place)

    def as_returned(self, joined: Sequence[Tensor]) -> list[Tensor]:
        """The joined outputs, with the sbp that `build` gave them."""
        return list(map(placed, joined, self._output_places))
