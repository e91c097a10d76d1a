"""TorchScript's names for types."""

from collections import defaultdict

List = list
# It takes any item, as in `BroadcastingList2[int]`.
BroadcastingList2: dict[type, type] = defaultdict(lambda: list)
