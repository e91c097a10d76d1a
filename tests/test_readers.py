"""The modules that make batches, and the sampling of classes."""

import struct

import numpy as np
import pytest

import oneflow as flow
from support import as_graph

nn = flow.nn


@pytest.fixture
def corpus(tmp_path):
    """The tokens 0 to 19, in documents of 3, 6, 4 and 7."""
    lengths = np.array([3, 6, 4, 7], "<i4")
    addresses = (2 * (lengths.cumsum() - lengths)).astype("<i8")
    header = struct.pack("<9sQBQQ", b"MMIDIDX\0\0", 1, 8, 4, 5)
    parts = header, lengths, addresses, np.arange(5, dtype="<i8")
    (tmp_path / "text.idx").write_bytes(b"".join(map(bytes, parts)))
    np.arange(20, dtype="<u2").tofile(tmp_path / "text.bin")
    return tmp_path / "text"


def test_samples_run_across_documents_and_epochs(corpus):
    options = {"shuffle": False, "split_sizes": [1, 1], "split_index": 1}
    reader = nn.GPTIndexedBinDataReader(corpus, 4, 6, 3, flow.int32, **options)
    assert reader().tolist() == [[9, 10, 11, 12, 13], [13, 14, 15, 16, 17], [17, 18, 19, 9, 10]]
    assert (second := reader()).tolist() == [
        [*range(10, 15)],
        [*range(14, 19)],
        [18, 19, 9, 10, 11],
    ]
    assert second.dtype is flow.int32


def test_a_shuffle_follows_its_seed_and_keeps_every_token(corpus):
    first, again, other = (
        nn.GPTIndexedBinDataReader(corpus, 1, 19, 19, random_seed=seed)().tolist()
        for seed in (1, 1, 2)
    )
    assert first == again != other
    assert set(np.ravel(first)) == set(range(20))


@pytest.mark.parametrize(
    "suffix, size, message",
    [(".idx", 5, "no index"), (".idx", 60, "60 bytes"), (".bin", 30, "cut short")],
)
def test_a_damaged_corpus_is_refused(corpus, suffix, size, message):
    file = corpus.with_suffix(suffix)
    file.write_bytes(file.read_bytes()[:size])
    with pytest.raises(ValueError, match=message):
        nn.GPTIndexedBinDataReader(corpus, 4, 4, 3)


def test_a_reader_refuses_to_be_recorded(corpus):
    with pytest.raises(RuntimeError, match="outside it"):
        as_graph(nn.GPTIndexedBinDataReader(corpus, 4, 4, 3))()


def test_a_coin_is_thrown_anew_in_each_call_of_a_graph():
    eager, graph = nn.CoinFlip(400, 3, 0.25), as_graph(nn.CoinFlip(400, 3, 0.25))
    throws = [graph().tolist() for _ in range(2)]
    assert throws == [eager().tolist() for _ in range(2)]
    assert throws[0] != throws[1]
    assert 70 < sum(throws[0]) < 130


def test_images_are_cropped_then_mirrored_then_normalised():
    images = np.arange(2 * 4 * 5 * 3, dtype="u1").reshape(2, 4, 5, 3)
    options = {"crop_h": 3, "crop_w": 2, "crop_pos_y": 1, "mean": [1, 2, 3], "std": [2]}
    layer = nn.CropMirrorNormalize(**options)
    result = layer(flow.tensor(images), flow.tensor([0, 1], dtype=flow.int8))
    expected = (np.stack([images[0, 1:, 1:3], images[1, 1:, 2:0:-1]]) - [1, 2, 3]) / 2
    assert result.tolist() == expected.transpose(0, 3, 1, 2).tolist()
    with pytest.raises(RuntimeError, match=r"cannot crop \(2, 2, 5, 3\) to \(3, 2\)"):
        layer(flow.tensor(images[:, :2]))


def test_sampled_classes_include_the_labels_and_get_the_gradient():
    weight, labels = flow.randn(50, 3, requires_grad=True), flow.tensor([41, 5, 41, 17])
    mapped, classes, rows = flow.distributed_partial_fc_sample(weight, labels, 6)
    assert (classes[mapped].tolist(), len(set(classes.tolist()))) == (labels.tolist(), 6)
    assert rows.tolist() == weight[classes].tolist()
    rows.sum().backward()
    assert weight.grad[:, 0].nonzero().flatten().tolist() == sorted(classes.tolist())
    with pytest.raises(RuntimeError, match="more classes than num_sample=2"):
        flow.distributed_partial_fc_sample(weight, labels, 2)[0].tolist()
