"""OFRecord files, their reader and its decoders, eagerly and inside a Graph."""

import copy
import pickle
import struct
import threading

import numpy as np
import pytest

import oneflow as flow
from ofjax.readers import images
from support import as_graph, assert_same_state, image_file

nn, write = flow.nn, flow.utils.data.write_ofrecord
LABELS = nn.OFRecordRawDecoder("label", (), flow.int64)


def picture(label):
    """Red counts the rows, green the columns, and blue is the label."""
    rows, columns = np.indices((20 + label, 31), np.uint8)
    return np.stack([rows, columns, np.full_like(rows, label)], -1)


@pytest.fixture
def folder(tmp_path):
    """The labels 0 to 11, in parts of 3, 4 and 5."""
    for part, labels in enumerate(np.split(np.arange(12), [3, 7])):
        records = [{"label": n, "encoded": image_file(picture(n))} for n in labels.tolist()]
        write(tmp_path / f"part-{part}", records)
    return tmp_path


def labels_from(reader, batches):
    return [label for _ in range(batches) for label in LABELS(reader()).tolist()]


def only(tmp_path, *records):
    write(tmp_path / "part-0", records)
    return nn.OFRecordReader(tmp_path, len(records))()


def test_batches_run_across_parts_and_epochs(folder):
    assert labels_from(nn.OfrecordReader(folder, 5, 3), 3) == [*range(12), 0, 1, 2]


def test_a_file_has_oneflows_bytes(tmp_path):
    write(tmp_path / "part", [{"a": np.int32([1, 300])}])
    message = b"\x0a\x0c\x0a\x01a\x12\x07\x22\x05\x0a\x03\x01\xac\x02"
    assert (tmp_path / "part").read_bytes() == struct.pack("<q", len(message)) + message


def test_oneflows_messages_write_a_file_too(tmp_path):
    import oneflow.core.record.record_pb2 as messages

    feature = messages.Feature(int64_list=messages.Int64List(value=[2**40]))
    message = messages.OFRecord(feature={"label": feature}).SerializeToString()
    (tmp_path / "part-0").write_bytes(struct.pack("<q", len(message)) + message)
    assert labels_from(nn.OFRecordReader(tmp_path), 1) == [2**40]


def test_a_write_that_fails_leaves_the_old_file(folder):
    before = sorted(folder.iterdir()), (folder / "part-0").read_bytes()
    with pytest.raises(TypeError, match="record 1: an OFRecord cannot hold 'label'"):
        write(folder / "part-0", [{"label": 1}, {"label": 1j}])
    assert (sorted(folder.iterdir()), (folder / "part-0").read_bytes()) == before


def test_every_kind_of_feature_is_read_in_any_dtype(tmp_path):
    features = {"f": np.float32([[1.5], [2]]), "d": [0.1, 2], "i": flow.tensor([-1, 2**40])}
    records = only(tmp_path, features | {"b": b"\xff\x02\x03", "t": "é"})
    found = [nn.OFRecordRawDecoder(name, (2,), flow.float64)(records).tolist() for name in "fdib"]
    assert found == [[[1.5, 2]], [[0.1, 2]], [[-1, 2**40]], [[-1, 2]]]
    assert bytes(*nn.OFRecordBytesDecoder("t")(records).numpy()).decode() == "é"


def test_a_feature_of_another_length_is_fitted_only_on_request(tmp_path):
    records = only(tmp_path, {"x": [1]}, {"x": [1, 2, 3]})
    assert nn.OFRecordRawDecoder("x", (2,), flow.int8, truncate=True)(records).tolist() == [
        [1, 0],
        [1, 2],
    ]
    with pytest.raises(ValueError, match=r"record 0: 'x' has 1 values, and the shape \(3,\)"):
        nn.OFRecordRawDecoder("x", (3,), flow.int8)(records)
    with pytest.raises(ValueError, match="record 1: 'x' has 3 values"):
        nn.OFRecordRawDecoder("x", (2,), flow.int8, dim1_varying_length=True)(records)


def test_a_shuffle_follows_its_seed_and_loses_no_record(folder):
    def shuffled(seed):
        options = {"random_shuffle": True, "shuffle_buffer_size": 4, "random_seed": seed}
        return labels_from(nn.OFRecordReader(folder, 12, 3, **options), 10)

    assert shuffled(1) == shuffled(1) != shuffled(2)
    assert abs(np.bincount(shuffled(1)) - 10).sum() <= 8


def test_parts_are_dealt_anew_after_an_epoch(folder):
    reader = nn.OFRecordReader(folder, 12, 3, shuffle_after_epoch=True)
    epochs = [labels_from(reader, 1) for _ in range(5)]
    assert epochs[0] == [*range(12)] and len({tuple(epoch) for epoch in epochs}) > 1
    assert all(sorted(epoch) == epochs[0] for epoch in epochs)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_of_a_reader_goes_on_from_where_it_was(folder, duplicate):
    reader = nn.OFRecordReader(folder, 2, 3, random_shuffle=True, shuffle_buffer_size=5)
    labels_from(reader, 2)
    assert labels_from(duplicate(reader), 3) == labels_from(reader, 3)


@pytest.mark.parametrize(
    "damage, message",
    [
        (lambda data: data[:-5], r"part-1, record 3: its length is given as \d+ bytes"),
        (lambda data: data + b"\1\0", "part-1, record 4: the file is cut off within"),
        (lambda data: struct.pack("<q", 2**62) + data, f"part-1, record 0: .* as {2**62} bytes"),
        (lambda data: bytes(64), "part-1, record 0: its length is given as 0 bytes"),
        (lambda data: struct.pack("<q", 2) + b"\xff\xff", "part-1, record 0: .* no OFRecord mess"),
    ],
)
def test_a_damaged_part_is_named_with_its_record_once_it_is_reached(folder, damage, message):
    (folder / "part-1").write_bytes(damage((folder / "part-1").read_bytes()))
    reader = nn.OFRecordReader(folder, 3, 3)
    assert labels_from(reader, 1) == [0, 1, 2]
    with pytest.raises(ValueError, match=message):
        labels_from(reader, 2)


def test_a_missing_part_is_named_at_every_call(folder):
    reader = nn.OFRecordReader(folder, 1, 4)
    for _ in range(2):
        with pytest.raises(FileNotFoundError, match="part-3 does not exist"):
            labels_from(reader, 1)


def test_parts_without_records_are_refused(tmp_path):
    write(tmp_path / "part-0", [])
    with pytest.raises(ValueError, match=r"no records in .*part-0"):
        labels_from(nn.OFRecordReader(tmp_path), 1)


def test_a_missing_feature_is_named(tmp_path):
    with pytest.raises(ValueError, match=r"record 1: it has no feature 'label', only \['tag'\]"):
        LABELS(only(tmp_path, {"label": 1}, {"tag": 1}))


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
@pytest.mark.parametrize("kept", [0, 0.1, 0.8])
def test_an_image_that_is_cut_off_is_named(tmp_path, kind, kept):
    data = image_file(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8), kind)
    records = only(tmp_path, {"x": data}, {"x": data[: int(kept * len(data))]})
    with pytest.raises(ValueError, match=r"part-0, record 1: .* are no whole image"):
        nn.OFRecordImageDecoder("x")(records).numpy()


def test_images_are_decoded_in_each_color_space(folder):
    records = nn.OFRecordReader(folder, 2)()
    rgb, bgr, gray = (
        nn.OFRecordImageDecoder("encoded", space)(records).numpy()[1]
        for space in ("RGB", "BGR", "GRAY")
    )
    assert rgb.tolist() == bgr[..., ::-1].tolist() == picture(1).tolist()
    np.testing.assert_allclose(gray[..., 0], picture(1) @ [0.299, 0.587, 0.114], atol=1.01)


def test_random_crops_keep_their_bounds_and_follow_their_seed(folder):
    def decoder():
        bounds = {"random_area": (0.3, 0.6), "random_aspect_ratio": (0.8, 1.25)}
        return nn.OFRecordImageDecoderRandomCrop("encoded", "RGB", random_seed=4, **bounds)

    records, first = nn.OFRecordReader(folder, 12, 3)(), decoder()
    crops, again, twin = (
        [crop.tolist() for crop in each(records).numpy()] for each in (first, first, decoder())
    )
    assert crops == twin != again
    for label, crop in enumerate(map(np.array, crops)):
        (top, left, _), (rows, columns, _) = crop[0, 0], crop.shape
        assert crop.tolist() == picture(label)[top : top + rows, left : left + columns].tolist()
        assert 0.8 <= columns / rows <= 1.25 and 0.27 < crop.size / picture(label).size < 0.65


def test_the_gpu_decoder_gives_resized_crops(folder):
    files = nn.OFRecordBytesDecoder("encoded")(nn.OFRecordReader(folder, 3)())
    batch = nn.OFRecordImageGpuDecoderRandomCropResize(6, 4)(files)
    assert (batch.shape, batch.dtype) == ((3, 4, 6, 3), flow.uint8)
    assert batch[..., 2].flatten(1).tolist() == [[label] * 24 for label in range(3)]


def test_a_decoder_refuses_what_is_no_batch_of_records():
    with pytest.raises(
        TypeError, match=r"expected a batch of oneflow\.record, .* oneflow\.float32"
    ):
        LABELS(flow.ones(2))


class Loader(nn.Module):
    def __init__(self, folder):
        super().__init__()
        self.reader = nn.OFRecordReader(folder, 4, 3, random_shuffle=True, random_seed=1)
        self.crop = nn.OFRecordImageDecoderRandomCrop("encoded", random_seed=2)
        self.resize, self.coin = nn.image.Resize((5, 4)), nn.CoinFlip(4, random_seed=3)
        self.normalize = nn.CropMirrorNormalize(std=[16.0])

    def forward(self):
        records = self.reader()
        return self.normalize(self.resize(self.crop(records))[0], self.coin()), LABELS(records)


class Train(nn.Graph):
    def __init__(self, loader, model, pieces):
        super().__init__()
        self.loader, self.model = loader, model
        self.add_optimizer(flow.optim.SGD(model.parameters(), lr=0.1))
        self.config.set_gradient_accumulation_steps(pieces)

    def build(self):
        pictures, labels = self.loader()
        nn.functional.cross_entropy(self.model(pictures.flatten(1)), labels).backward()
        return labels


@pytest.mark.parametrize("pieces", [1, 3])
def test_a_graph_trains_on_the_batches_that_eager_code_reads(folder, pieces):
    model, loader = nn.Linear(60, 12), Loader(folder)
    graph = Train(Loader(folder), copy.deepcopy(model), pieces)
    graph.build_graph()
    optimizer = flow.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(3):
        batches = [loader() for _ in range(pieces)]
        pictures, labels = map(flow.cat, zip(*batches))
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(pictures.flatten(1)), labels).backward()
        optimizer.step()
        assert graph().tolist() == labels.tolist()
    assert_same_state(graph.model, model)


def test_graphs_and_eager_code_share_a_reader_and_skip_no_batch(folder):
    reader = nn.OFRecordReader(folder, 2, 3)
    once, twice = as_graph(lambda: LABELS(reader())), as_graph(lambda: labels_twice(reader))
    found = [once().tolist(), labels_from(reader, 1), twice().tolist(), once().tolist()]
    assert found == [[0, 1], [2, 3], [4, 5, 6, 7], [8, 9]]


def labels_twice(reader):
    return flow.cat([LABELS(reader()), LABELS(reader())])


def test_a_graph_goes_on_after_a_bad_record(tmp_path):
    write(tmp_path / "part-0", [{"label": 0}, {"tag": 1}, {"label": 2}])
    reader = nn.OFRecordReader(tmp_path)
    graph = as_graph(lambda: LABELS(reader()))
    assert graph().item() == 0
    with pytest.raises(ValueError, match="record 1: it has no feature"):
        graph()
    assert graph().item() == 2


def test_the_next_batch_is_decoded_before_it_is_asked_for(folder, monkeypatch):
    def decoded(*arguments):
        count.release()
        return original(*arguments)

    original, count = images.decoded, threading.Semaphore(0)
    monkeypatch.setattr(images, "decoded", decoded)
    as_graph(Loader(folder))()
    assert all(count.acquire(timeout=30) for _ in range(8))


def test_a_buffer_in_a_graph_has_no_values(folder):
    reader = nn.OFRecordReader(folder)
    with pytest.raises(RuntimeError, match="Decode it to a tensor"):
        as_graph(lambda: nn.OFRecordBytesDecoder("encoded")(reader()).numpy())()
