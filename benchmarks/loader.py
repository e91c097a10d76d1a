"""Time an image loader beside PyTorch's, and fail if the speed target is missed.

Batches of 32 JPEGs: decode, bicubic crop to 224, and then tensor ops on each sample. Each side
runs in its own process, and the sides take turns of one epoch, because absolute times drift.
"""

import argparse
import importlib
import math
import multiprocessing
import random
import statistics
import sys
import tempfile
import time
import warnings
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

WORKERS = (0, 1, 4, 8)
TARGET_ALONE, TARGET_WITH_WORKERS = 1.0, 0.9  # PyTorch's time over ours.
MIN_TURNS = 5
PHOTOS, EPOCH, BATCH, SIDE = 64, 1024, 32, 224


def write_photos(folder: Path) -> None:
    """Smooth colours under grain, at the usual size of ImageNet's photos."""
    rng = np.random.default_rng(0)
    for number in range(PHOTOS):
        coarse = Image.fromarray(rng.integers(0, 256, (12, 16, 3), np.uint8))
        smooth = np.asarray(coarse.resize((500, 375), Image.Resampling.BICUBIC))
        grainy = (smooth + rng.normal(0, 8, (375, 500, 1))).clip(0, 255).astype(np.uint8)
        Image.fromarray(grainy).save(folder / f"{number}.jpg", quality=85)


def random_box(width: int, height: int, low: float, high: float) -> tuple[int, int, int, int]:
    """Left, top, right and bottom of a box that covers between two fractions of the area."""
    area, aspect = random.uniform(low, high) * width * height, random.uniform(3 / 4, 4 / 3)
    across = min(round(math.sqrt(area * aspect)), width)
    down = min(round(math.sqrt(area / aspect)), height)
    left, top = random.randint(0, width - across), random.randint(0, height - down)
    return left, top, left + across, top + down


class Photos:
    """The data set, for either framework."""

    def __init__(self, framework: str, folder: Path) -> None:
        flow = importlib.import_module(framework)
        self.framework, self.folder = framework, folder
        self.mean = flow.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)
        self.std = flow.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)

    def __len__(self) -> int:
        return EPOCH

    def __getitem__(self, index: int) -> tuple[Any, int]:
        flow = importlib.import_module(self.framework)
        with Image.open(self.folder / f"{index % PHOTOS}.jpg") as photo:
            box = random_box(*photo.size, 0.08, 1)
            crop = photo.resize((SIDE, SIDE), Image.Resampling.BICUBIC, box)
        x = flow.from_numpy(np.array(crop)).permute(2, 0, 1).contiguous().float() / 255
        x = (x - self.mean) / self.std
        if random.random() < 0.5:
            x = x.flip(2)
        left, top, right, bottom = random_box(SIDE, SIDE, 0.02, 1 / 3)
        x[:, top:bottom, left:right] = 0
        return x, index % 10


def serve(connection: Connection, framework: str, folder: Path, workers: int, start: str) -> None:
    warnings.filterwarnings("ignore", "This DataLoader will create")  # More workers than cores.
    multiprocessing.set_start_method(start, force=True)
    photos = Photos(framework, folder)
    data = importlib.import_module(f"{framework}.utils.data")
    random.seed(0)
    first, _ = next(iter(data.DataLoader(photos, BATCH)))
    connection.send(np.array(first.numpy()))
    loader = data.DataLoader(
        photos, BATCH, True, num_workers=workers, drop_last=True, persistent_workers=workers > 0
    )
    while connection.recv():
        started = time.perf_counter()
        for images, labels in loader:
            images[-1, -1, -1, -1].item(), labels[-1].item()
        connection.send(time.perf_counter() - started)


class Side:
    """One framework, waiting for its turn."""

    def __init__(self, framework: str, folder: Path, workers: int) -> None:
        self._connection, theirs = multiprocessing.Pipe()
        arguments = (theirs, framework, folder, workers, multiprocessing.get_start_method())
        self._process = multiprocessing.get_context("spawn").Process(target=serve, args=arguments)
        self._process.start()
        theirs.close()
        self.first_batch: np.ndarray = self._connection.recv()
        self.epoch_seconds: list[float] = []

    def take_turn(self) -> None:
        self._connection.send(True)
        self.epoch_seconds.append(self._connection.recv())

    def finish(self) -> None:
        self._connection.send(False)
        self._process.join()


def measure(folder: Path, workers: int, seconds: float) -> bool:
    """Print a row, and say whether the target was met."""
    sides = theirs, ours = Side("torch", folder, workers), Side("oneflow", folder, workers)
    try:
        if not np.allclose(ours.first_batch, theirs.first_batch, atol=1e-5):
            sys.exit("the first batches differ")
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline or len(ours.epoch_seconds) <= MIN_TURNS:
            for side in sides:
                side.take_turn()
    finally:
        for side in sides:
            side.finish()
    # The first epoch starts the workers, and is reported by itself.
    ratios = [t / own for t, own in zip(theirs.epoch_seconds[1:], ours.epoch_seconds[1:])]
    speed, target = statistics.median(ratios), TARGET_WITH_WORKERS if workers else TARGET_ALONE
    cells = [
        str(workers),
        " / ".join(f"{EPOCH / statistics.median(side.epoch_seconds[1:]):.0f}" for side in sides),
        f"{speed:.2f} ({min(ratios):.2f}-{max(ratios):.2f})",
        f"{target}{'' if speed >= target else ' MISSED'}",
        " / ".join(f"{side.epoch_seconds[0]:.2f}" for side in sides),
    ]
    print(f"| {' | '.join(cells)} |", flush=True)
    return speed >= target


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", nargs="+", type=int, default=WORKERS)
    parser.add_argument("--seconds", type=float, default=30, help="time for each count of workers")
    arguments = parser.parse_args()
    print(
        "| Workers | Images a second: PyTorch / ofjax | Speed (range) | Target "
        f"| First epoch, s: PyTorch / ofjax |\n{'| --- ' * 5}|"
    )
    with tempfile.TemporaryDirectory() as folder:
        write_photos(Path(folder))
        met = [measure(Path(folder), count, arguments.seconds) for count in arguments.workers]
    sys.exit(0 if all(met) else "the speed target was missed")


if __name__ == "__main__":
    main()
