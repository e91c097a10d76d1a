"""Time the OFRecord pipeline for ImageNet beside a real OneFlow's, and fail if it is slower.

usage: reader.py [PYTHON], where PYTHON has OneFlow. Without it, only the memory is checked.
"""

import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BATCH, BATCHES_PER_TURN, TURNS = 64, 12, 9
TARGET, MAX_GROWTH = 1.0, 1.1
MODES = ("training", "validation")


def pipeline(flow, folder, mode):
    """As in OneFlow's ResNet-50: a random crop and a flip, or a crop from the centre."""
    nn, size = flow.nn, {"crop_h": 224, "crop_w": 224}
    reader, coin = nn.OFRecordReader(folder, BATCH, random_shuffle=True), nn.CoinFlip(BATCH)
    labels = nn.OFRecordRawDecoder("label", (), flow.int32)
    normalize = nn.CropMirrorNormalize("RGB", mean=[124.0] * 3, std=[58.0] * 3, **size)
    if mode == "training":
        decode = nn.OFRecordImageDecoderRandomCrop("encoded", "RGB")
        resize = nn.image.Resize([224, 224])
    else:
        decode = nn.OFRecordImageDecoder("encoded", "RGB")
        resize = nn.image.Resize(256, keep_aspect_ratio=True)

    def batch():
        records = reader()
        images = normalize(resize(decode(records))[0], coin() if mode == "training" else None)
        return images[-1, -1, -1, -1].item(), labels(records)[-1].item()

    return batch


def serve(folder, mode):
    """For each line of input, print a turn's seconds and the peak memory so far."""
    import oneflow

    batch = pipeline(oneflow, folder, mode)
    for _ in sys.stdin:
        started = time.perf_counter()
        for _ in range(BATCHES_PER_TURN):
            batch()
        print("turn", time.perf_counter() - started, resource.getrusage(0).ru_maxrss / 1024)
        sys.stdout.flush()


def turn(process):
    time.sleep(0.3)  # The other side may still be decoding ahead.
    process.stdin.write("\n")
    process.stdin.flush()
    line = next(line for line in process.stdout if line.startswith("turn "))
    return tuple(map(float, line.split()[1:]))


def measure(pythons, folder, mode):
    """Print a row, and say whether the targets were met."""
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    sides = [subprocess.Popen([each, __file__, folder, mode], **options) for each in pythons]
    rounds = [list(map(turn, sides)) for _ in range(TURNS + 1)][1:]
    for side in sides:
        side.communicate()
    # We start each turn with one batch decoded already, so it does not count.
    images = [BATCH * (BATCHES_PER_TURN - 1), BATCH * BATCHES_PER_TURN]
    rates = [[n / seconds for n, (seconds, _) in zip(images, each)] for each in rounds]
    ratios = [each[0] / each[-1] for each in rates]
    speed, peaks = statistics.median(ratios), [each[0][1] for each in rounds]
    cells = [
        mode,
        " / ".join(f"{statistics.median(each):.0f}" for each in zip(*rates)),
        f"{speed:.2f} ({min(ratios):.2f}-{max(ratios):.2f})" if len(sides) > 1 else "",
        f"{peaks[len(peaks) // 2]:.0f} / {peaks[-1]:.0f}",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)
    is_fast = len(sides) == 1 or speed >= TARGET
    return is_fast and peaks[-1] <= MAX_GROWTH * peaks[len(peaks) // 2]


def main():
    from loader import write_photos

    import oneflow as flow

    print(
        "| Pipeline | Images a second: ofjax / OneFlow | Speed (range) | Peak MiB: half-way / end |"
    )
    print(f"{'| --- ' * 4}|")
    with tempfile.TemporaryDirectory() as folder:
        write_photos(Path(folder))
        files = [path.read_bytes() for path in sorted(Path(folder).glob("*.jpg"))] * 16
        records = [{"encoded": data, "label": label} for label, data in enumerate(files)]
        flow.utils.data.write_ofrecord(Path(folder, "part-0"), records)
        met = [measure([sys.executable, *sys.argv[1:]], folder, mode) for mode in MODES]
    sys.exit(0 if all(met) else "a target was missed")


if __name__ == "__main__":
    serve(*sys.argv[1:]) if len(sys.argv) == 3 else main()
