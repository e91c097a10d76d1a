"""Readers on two ranks: local ones, and global ones inside a Graph."""

import numpy as np
import pytest
from on_ranks.common import RANK

import oneflow as flow
from support import assert_close

nn, BOTH = flow.nn, flow.placement("cpu", [0, 1])
ROWS, WHOLE = flow.sbp.split(0), flow.sbp.broadcast
LABELS = nn.OFRecordRawDecoder("label", (1,), flow.float32)


@pytest.fixture
def folder(tmp_path):
    """The labels 0 to 11, in three parts."""
    for part in range(3):
        records = [{"label": 4 * part + number} for number in range(4)]
        flow.utils.data.write_ofrecord(tmp_path / f"part-{part}", records)
    return tmp_path


def labels_of(reader):
    return LABELS(reader()).flatten().tolist()


def test_a_local_reader_has_its_ranks_parts(folder):
    assert labels_of(nn.OFRecordReader(folder, 5, 3)) == [[0, 1, 2, 3, 4], [8, 9, 10, 11, 8]][RANK]
    with pytest.raises(ValueError, match="each of 2 ranks needs a part"):
        nn.OFRecordReader(folder, 5, 1)


def test_a_global_batch_is_split_or_the_same_everywhere(folder):
    assert labels_of(nn.OFRecordReader(folder, 3, 3, placement=BOTH, sbp=ROWS)) == [0, 1, 8]
    flow.manual_seed(RANK)
    reader = nn.OFRecordReader(folder, 9, 3, random_shuffle=True, placement=BOTH, sbp=WHOLE)
    own = LABELS(reader()).to_local()
    flow.comm.all_gather(both := [None, None], own)
    assert both[0].tolist() == both[1].tolist() != sorted(own.tolist())


def test_a_reader_on_one_rank_feeds_the_other(folder):
    reader = nn.OFRecordReader(folder, 2, 3, placement=flow.placement("cpu", [1]), sbp=WHOLE)
    graph = nn.Graph.trace(lambda: LABELS(reader()).to_global(BOTH, WHOLE) * 2)
    assert [graph().flatten().tolist() for _ in range(2)] == [[0, 2], [4, 6]]


@pytest.mark.parametrize("pieces", [1, 2])
def test_a_graph_trains_on_a_global_reader(folder, pieces):
    class Train(nn.Graph):
        def __init__(self):
            super().__init__()
            self.reader = nn.OFRecordReader(folder, 4, 3, placement=BOTH, sbp=ROWS)
            self.model = nn.Linear(1, 1, bias=False).to_global(BOTH, WHOLE)
            nn.init.zeros_(self.model.weight)
            self.add_optimizer(flow.optim.SGD(self.model.parameters(), lr=1))
            self.config.set_gradient_accumulation_steps(pieces)

        def build(self):
            labels = LABELS(self.reader())
            self.model(labels).mean().backward()
            return labels

    train = Train()
    found = [label for _ in range(4 // pieces) for label in train().flatten().tolist()]
    assert found == [0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 8, 9, 6, 7, 10, 11]
    assert_close(train.model.weight, [[-np.mean(found) * 4 / pieces]])


def test_raw_samples_are_split_by_rows(tmp_path):
    np.arange(8, dtype="f4").tofile(tmp_path / "data")
    options = {"random_shuffle": False, "placement": BOTH, "sbp": ROWS}
    reader = nn.RawReader([tmp_path / "data"], (), flow.float32, 4, **options)
    assert [reader().to_local().tolist() for _ in range(2)] == [
        [2 * RANK + first, 2 * RANK + first + 1] for first in (0, 4)
    ]


def test_local_token_readers_take_turns(tmp_path):
    header = b"MMIDIDX\0\0" + bytes(np.int64(1).data) + b"\x08" + bytes(np.int64([1, 2]).data)
    (tmp_path / "text.idx").write_bytes(header + bytes(np.int32([9]).data) + bytes(24))
    np.arange(9, dtype="<u2").tofile(tmp_path / "text.bin")
    reader = nn.GPTIndexedBinDataReader(tmp_path / "text", 2, 4, 1, shuffle=False)
    assert [reader()[0, 0].item() for _ in range(2)] == [2 * RANK, 4 + 2 * RANK]
