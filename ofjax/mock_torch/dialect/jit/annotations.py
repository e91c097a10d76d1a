"""TorchScript's names for types."""

from collections import defaultdict

List = list
BroadcastingList2 = defaultdict(lambda: list)  # It takes any item, as in `BroadcastingList2[int]`.
