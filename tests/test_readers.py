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


def test_each_call_of_a_graph_reads_the_next_tokens(corpus):
    eager, recorded = (nn.GPTIndexedBinDataReader(corpus, 4, 9, 3, random_seed=1) for _ in "ab")
    graph = as_graph(recorded)
    assert [graph().tolist() for _ in range(3)] == [eager().tolist() for _ in range(3)]


def test_a_pure_function_refuses_a_reader(corpus):
    class Reading(nn.Module):
        def forward(self, x):
            return x + reader().sum()

    reader = nn.GPTIndexedBinDataReader(corpus, 4, 9, 3)
    apply, *state = flow.interop.pure(Reading())
    with pytest.raises(RuntimeError, match="cannot call a reader"):
        apply(*state, None, np.ones(2, "f"))


@pytest.fixture
def raw_files(tmp_path):
    """Ten samples `[n, -n]`, in files of 4, 0 and 6."""
    samples = np.arange(10, dtype="i4")[:, None] * np.array([1, -1], "i4")
    for name, part in zip("abc", np.split(samples, [4, 4])):
        part.tofile(tmp_path / name)
    return [tmp_path / name for name in "abc"]


def test_raw_samples_run_across_files_and_fill_the_last_batch(raw_files):
    graph = as_graph(nn.RawReader(raw_files, (2,), flow.int32, 4, random_shuffle=False))
    batches = [graph().tolist() for _ in range(4)]
    assert batches[2] == [[8, -8], [9, -9], [0, 0], [1, -1]]
    assert [batch[0][0] for batch in batches] == [0, 4, 8, 0]


def test_raw_samples_are_shuffled_in_blocks_and_each_epoch_has_all(raw_files):
    reader = nn.RawReader(raw_files, (2,), flow.int32, 2, shuffle_block_size=1, random_seed=3)
    epochs = [[n for _ in range(5) for n, _ in reader().tolist()] for _ in range(2)]
    assert sorted(epochs[0]) == sorted(epochs[1]) == [*range(10)]
    assert [*range(10)] != epochs[0] != epochs[1]


def test_a_raw_file_that_is_cut_off_is_named(raw_files):
    raw_files[2].write_bytes(raw_files[2].read_bytes()[:-3])
    with pytest.raises(ValueError, match="c, record 5: the file ends 5 bytes into it"):
        nn.RawReader(raw_files, (2,), flow.int32, 4)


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
