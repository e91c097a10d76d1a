"""A data set in COCO's format: a JSON file of annotations, and a folder of images."""

from __future__ import annotations

import functools
import itertools
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

_MIN_KEYPOINTS = 10


class Picture(NamedTuple):
    """An image with its objects. A box is `(left, top, right, bottom)`, and labels count from 1.

    Attributes:
        size: The height and the width.
        points: The corners of all the polygons.
        point_indices: For each corner its number, its polygon's, and its object's.
    """

    path: Path
    id: int
    size: tuple[int, int]
    boxes: np.ndarray
    labels: np.ndarray
    points: np.ndarray
    point_indices: np.ndarray


def file_of(picture: Picture) -> np.ndarray:
    """The bytes of its image."""
    return np.fromfile(picture.path, np.uint8)


def pictures_in(file: Path, folder: Path, needs_objects: bool) -> list[Picture]:
    """The images in the order of their ids, without the annotations of crowds."""
    where = "the file"
    try:
        data = json.loads(file.read_bytes())
        ids = sorted(category["id"] for category in data["categories"])
        labels = {category: label for label, category in enumerate(ids, 1)}
        objects: dict[int, list[Any]] = {image["id"]: [] for image in data["images"]}
        if len(objects) < len(data["images"]) or len(labels) < len(ids):
            raise ValueError("two images or two categories have one id")
        for number, item in enumerate(data.get("annotations", ())):
            where = f"annotation {number}"
            if item["image_id"] not in objects or item["category_id"] not in labels:
                raise ValueError(
                    f"its image {item['image_id']!r} or its category {item['category_id']!r} is "
                    "not listed"
                )
            if not item.get("iscrowd"):
                objects[item["image_id"]].append(item)
        pictures, where = [], "the images"
        for image in sorted(data["images"], key=lambda image: image["id"]):
            where = f"image {image['id']}"
            if not needs_objects or _are_usable(objects[image["id"]]):
                pictures.append(_picture(image, objects[image["id"]], labels, folder))
    except KeyError as error:
        raise ValueError(f"{file}: {where} lacks {error}") from None
    except (TypeError, ValueError, IndexError) as error:
        raise ValueError(f"{file}: {where} is not in COCO's format: {error}") from None
    if not pictures:
        raise ValueError(f"{file} has no images{' with annotations' * needs_objects}")
    return pictures


def _are_usable(objects: Sequence[Any]) -> bool:
    if not any(min(item["bbox"][2:]) > 1 for item in objects):
        return False
    visible = sum(flag > 0 for item in objects for flag in item.get("keypoints", [])[2::3])
    return "keypoints" not in objects[0] or visible >= _MIN_KEYPOINTS


def _picture(image: Any, objects: Sequence[Any], labels: dict[int, int], folder: Path) -> Picture:
    height, width = int(image["height"]), int(image["width"])
    if min(height, width) < 1:
        raise ValueError(f"its height is {height}, and its width {width}")
    boxes = np.array([item["bbox"] for item in objects], np.float32).reshape(len(objects), 4)
    boxes[:, 2:] = boxes[:, :2] + np.maximum(boxes[:, 2:] - 1, 0)
    boxes = boxes.clip(0, np.array([width - 1, height - 1] * 2, np.float32))
    # An object whose box is empty goes with it, so that the labels stay beside their boxes.
    has_area = (boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])
    objects = list(itertools.compress(objects, has_area))
    points, indices = [np.empty((0, 2), np.float32)], [np.empty((0, 3), np.int32)]
    for owner, item in enumerate(objects):
        polygons = item.get("segmentation")  # A mask in runs is a dict.
        for number, polygon in enumerate(polygons if isinstance(polygons, list) else ()):
            points.append(np.array(polygon, np.float32).reshape(-1, 2))
            columns = np.broadcast_arrays(np.arange(len(points[-1])), number, owner)
            indices.append(np.stack(columns, 1).astype(np.int32))
    return Picture(
        folder / image["file_name"],
        int(image["id"]),
        (height, width),
        boxes[has_area],
        np.array([labels[item["category_id"]] for item in objects], np.int32),
        np.concatenate(points),
        np.concatenate(indices),
    )


def dealt(
    pictures: Sequence[Picture], shard: int, shards: int, in_turns: bool, seed: int | None
) -> Iterator[Picture]:
    """One shard's share of endless epochs: every n-th picture, or runs of them. A seed shuffles."""

    @functools.lru_cache(maxsize=1)
    def order(epoch: int) -> Sequence[int] | np.ndarray:
        count = len(pictures)
        return (
            range(count)
            if seed is None
            else np.random.default_rng((seed, epoch)).permutation(count)
        )

    run = 1 if in_turns else -(-len(pictures) // shards)
    for taken in itertools.count():
        epoch, index = divmod((taken // run * shards + shard) * run + taken % run, len(pictures))
        yield pictures[order(epoch)[index]]


def in_batches(pictures: Iterator[Picture], size: int, by_ratio: bool) -> Iterator[list[Picture]]:
    """Batches in the order in which they were begun, perhaps with upright images apart."""
    begun: list[list[Picture]] = []
    filling: dict[int, list[Picture]] = {}
    for picture in pictures:
        group = picture.size[0] // picture.size[1] if by_ratio else 0
        if group not in filling:
            begun.append(filling.setdefault(group, []))
        filling[group].append(picture)
        if len(filling[group]) == size:
            del filling[group]
        while begun and len(begun[0]) == size:
            yield begun.pop(0)
