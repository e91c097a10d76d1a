"""`flow.save` and `flow.load`."""

import argparse
import collections
import io
import json
import os
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

import oneflow as flow
from support import assert_close, assert_same_state, batch, classifier, run_script, train_step

nn = flow.nn
# OneFlow 0.9.0 wrote the directories, and PyTorch 2.13 the .pt file.
SAMPLES = Path(__file__).with_name("checkpoints")
LAYOUTS = pytest.mark.parametrize("as_directory", [False, True], ids=["file", "directory"])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "checkpoint"


def described(item):
    if isinstance(item, flow.Tensor | torch.Tensor):
        kind = type(item).__name__, str(item.dtype).split(".")[1], item.requires_grad
        return *kind, tuple(item.shape), item.tolist()
    if isinstance(item, np.ndarray):
        return item.dtype, item.tolist()
    if isinstance(item, dict):
        return type(item), [(key, described(value)) for key, value in item.items()]
    return type(item)(map(described, item)) if type(item) in (list, tuple) else item


@LAYOUTS
def test_everything_plain_comes_back(path, as_directory):
    grid = flow.arange(6.0).view(2, 3)
    saved = collections.OrderedDict(
        tensors=[grid.to(dtype) for dtype in flow.dtypes()],
        views=(grid.t(), grid[1, 1], grid[:0], grid[0].expand(2, 3)),
        trained={
            7: nn.Parameter(grid),
            8: nn.Parameter(grid, False),
            9: grid.clone().requires_grad_(),
        },
        numpy=[
            np.arange(4, dtype="i2"),
            np.ones((2, 3), order="F"),
            np.float32(2),
            np.array(["a"]),
        ],
        others=[flow.float16, flow.Size([2]), flow.device("cuda:1"), argparse.Namespace(lr=0.1)],
        python=[None, b"bytes", 1j, {1}, collections.Counter("aa"), collections.defaultdict(list)],
        more=[range(3), bytearray(b"a")],
    )
    flow.save(saved, path, save_as_external_data=as_directory)
    loaded = flow.load(str(path))
    assert path.is_dir() == as_directory
    assert described(loaded) == described(saved)
    assert loaded["numpy"][1].flags.writeable


@LAYOUTS
def test_shared_tensors_stay_shared(path, as_directory):
    weight = nn.Parameter(flow.ones(2))
    flow.save([weight, weight, weight.detach(), weight.detach().clone()], path, None, as_directory)
    first, second, detached, copy = flow.load(path)
    detached.zero_()
    assert first is second
    assert (first.tolist(), copy.tolist()) == ([0, 0], [1, 1])


@LAYOUTS
def test_training_resumes_exactly(path, as_directory):
    def start():
        model = classifier()
        optimizer = flow.optim.Adam(model.parameters(), 0.1)
        return model, optimizer, flow.optim.lr_scheduler.StepLR(optimizer, 2)

    def train(parts, seeds):
        for seed in seeds:
            train_step(*parts[:2], *batch(seed))
            parts[2].step()

    first, second = start(), start()
    train(first, range(3))
    flow.save([part.state_dict() for part in first], path, save_as_external_data=as_directory)
    for part, state in zip(second, flow.load(path)):
        part.load_state_dict(state)
    for parts in (first, second):
        train(parts, range(3, 6))
    assert_same_state(first[0], second[0], 1e-6)


def test_a_whole_module_is_stored_under_public_names(path):
    model = classifier()
    flow.save(model, path)
    assert b"ofjax" not in path.read_bytes().partition(b"ofjax-crc32")[0]
    x, _ = batch(0)
    assert_close(flow.load(path)(x), model(x))


def test_the_file_is_what_oneflow_1_reads(path):
    class Recorded:
        def __setstate__(self, state):
            self.state = state

    class Reader(pickle.Unpickler):
        def find_class(self, module, name):
            assert module in (
                "oneflow.nn",
                "oneflow._oneflow_internal",
                "numpy",
                "numpy.core.multiarray",
            )
            return Recorded if "oneflow" in module else super().find_class(module, name)

    flow.save(nn.Parameter(flow.ones(2, dtype=flow.bfloat16)), path)
    contents = Reader(io.BytesIO(path.read_bytes())).load()
    state = contents.pop("data").state
    assert contents == {"protocol_version": 1, "__oneflow__": None}
    assert (described(state["data"]), state["dtype"].state, state["device"]) == (
        (np.float32, [1, 1]),
        11,
        "cpu",
    )


def as_recorded(item):
    if isinstance(item, flow.Tensor):
        kind = {"tensor": type(item).__name__, "dtype": str(item.dtype).split(".")[1]}
        return kind | {"shape": list(item.shape), "values": item.flatten().tolist()}
    if isinstance(item, dict):
        return {type(item).__name__: [[key, as_recorded(value)] for key, value in item.items()]}
    if isinstance(item, tuple):
        return {"tuple": as_recorded(list(item))}
    return list(map(as_recorded, item)) if isinstance(item, list) else item


@pytest.mark.parametrize(
    "name, expected", json.loads((SAMPLES / "expected.json").read_text()).items()
)
def test_what_oneflow_and_pytorch_wrote_loads_as_it_does_there(name, expected):
    assert as_recorded(flow.load(SAMPLES / name)) == expected


def write_variable(folder, array, type_name):
    folder.mkdir(parents=True)
    (folder / "meta").write_text(f"shape {{\n  dim: {len(array)}\n}}\ndata_type: {type_name}\n")
    array.tofile(folder / "out")


def test_the_oldest_layout_loads_and_is_replaced(path):
    write_variable(path / "fc.bias", np.array([1, 2], "f4"), "kFloat")
    write_variable(path / "widened", np.array([1.5], "f4"), "kBFloat16")
    (path / "snapshot_done").touch()
    expected = {"fc.bias": flow.tensor([1.0, 2]), "widened": flow.tensor([1.5]).bfloat16()}
    assert described(flow.load(path)) == described(expected)
    flow.save(3, path)
    assert (flow.load(path), os.listdir(path)) == (3, ["pickled_data"])


@pytest.mark.parametrize("as_stream", [False, True])
def test_pytorchs_files_and_safetensors_load(path, as_stream):
    def load():
        return flow.load(io.BytesIO(path.read_bytes()) if as_stream else path)

    grid = torch.arange(6.0).view(2, 3)
    saved = {
        "state": torch.nn.BatchNorm1d(2).state_dict(),
        "column": grid[:, 1],
        "grid": grid,
        "parameter": torch.nn.Parameter(grid.bfloat16()),
        "conjugate": torch.tensor([1j]).conj(),
        "numpy": [np.arange(2), np.float64(3)],
    }
    grid.note = "an attribute"
    torch.save(saved, path)
    loaded = load()
    assert loaded["grid"].note == grid.note
    assert described(loaded) == described(saved)
    loaded["grid"].zero_()
    assert loaded["column"].tolist() == [0, 0]
    with pytest.raises(RuntimeError, match="support_pytorch_format"):
        flow.load(path, support_pytorch_format=False)

    saved = {"a": grid.bfloat16(), "b": grid > 2, "c": torch.tensor(3)}
    safetensors.torch.save_file(saved, path)
    assert sorted(described(load())[1]) == described(saved)[1]


def test_streams_hold_one_checkpoint_after_another():
    stream = io.BytesIO()
    flow.save(flow.ones(2), stream)
    flow.save("next", stream)
    stream.seek(0)
    assert (flow.load(stream).tolist(), flow.load(stream)) == ([1, 1], "next")


@pytest.mark.parametrize("rank", [None, 0])
def test_a_stream_is_flushed_and_stays_open(path, rank):
    with path.open("wb") as stream:
        flow.save(flow.ones(2), stream, rank)
        assert (flow.load(path).tolist(), stream.closed) == ([1, 1], False)


def test_a_stream_needs_only_write():
    parts = []
    flow.save(flow.ones(2), argparse.Namespace(write=lambda data: parts.append(bytes(data))))
    assert flow.load(io.BytesIO(b"".join(parts))).tolist() == [1, 1]


def test_an_unbuffered_stream_gets_every_byte_or_the_save_fails():
    class Narrow(io.RawIOBase):
        def __init__(self, room):
            self.taken, self.room = b"", room

        def write(self, data):
            part = bytes(data[: min(7, self.room - len(self.taken))])
            self.taken += part
            return len(part) or None

    flow.save([flow.arange(3), nn.ReLU()], stream := Narrow(10**4))
    numbers, module = flow.load(io.BytesIO(stream.taken))
    assert (numbers.tolist(), type(module)) == ([0, 1, 2], nn.ReLU)
    with pytest.raises(BlockingIOError, match="did not take"):
        flow.save(flow.ones(100), Narrow(50))


def test_map_location(path):
    flow.save(flow.ones(1), path)
    for where in ("cpu", flow.device("cpu"), {"cuda:0": "cpu"}, lambda tensor, _: tensor):
        assert flow.load(path, map_location=where).tolist() == [1]
    with pytest.raises(RuntimeError, match="'tpu'"):
        flow.load(path, map_location="tpu")


def test_a_tensor_outside_the_directory_is_refused(path):
    flow.save(flow.ones(1), path, save_as_external_data=True)
    (path / "tensor_0").rename(path.with_name("outer"))
    index = path / "pickled_data"
    index.write_bytes(index.read_bytes().replace(b"tensor_0", b"../outer"))
    with pytest.raises(RuntimeError, match=r"'\.\./outer' lies outside"):
        flow.load(path)


def test_damaged_and_foreign_files_are_named_with_their_cause(path):
    def refused(contents, cause):
        path.write_bytes(contents)
        with pytest.raises(RuntimeError, match=f"cannot load .*checkpoint: .*{cause}"):
            flow.load(path)

    flow.save(flow.ones(50), path)
    whole = path.read_bytes()
    for length in range(1, whole.index(b"\nofjax-crc32"), 7):
        refused(whole[:length], "cut short")
    refused(whole.replace((200).to_bytes(8, "little"), (2**50).to_bytes(8, "little")), "cut short")
    refused(whole.replace(b"K\x01", b"K\x02", 1), "checksum")
    refused(pickle.dumps({"protocol_version": 2, "data": None}), "version 2")
    refused(b"", "is empty")
    refused(b"<!DOCTYPE html>", "starts with b'<!DOCTYPE")
    refused(pickle.dumps([1]), "pickle.load")
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr("model/out", "")
    refused(stream.getvalue(), "unpacked")

    path.unlink()
    with pytest.raises(FileNotFoundError, match="checkpoint"):
        flow.load(path)
    flow.save(flow.ones(3), path, save_as_external_data=True)
    (path / "tensor_0" / "out").write_bytes(b"1234")
    with pytest.raises(RuntimeError, match=r"tensor_0/out has 4 bytes.*\[3\] has 12"):
        flow.load(path)


def test_a_directory_keeps_the_files_that_are_not_a_checkpoints(path):
    path.mkdir()
    (path / "notes").write_text("mine")
    with pytest.raises(IsADirectoryError, match="other files"):
        flow.save(1, path)
    flow.save([flow.ones(1), flow.ones(2)], path, save_as_external_data=True)
    flow.save(flow.zeros(1), path)
    assert sorted(os.listdir(path)) == ["notes", "pickled_data", "tensor_2"]
    assert flow.load(path).tolist() == [0]


@LAYOUTS
def test_a_failed_save_leaves_the_old_checkpoint_and_nothing_else(path, as_directory):
    flow.save(flow.ones(1), path, save_as_external_data=as_directory)
    before = sorted(path.parent.rglob("*"))
    with pytest.raises((pickle.PicklingError, AttributeError)):
        flow.save([flow.zeros(1), lambda: None], path)
    assert (flow.load(path).tolist(), sorted(path.parent.rglob("*"))) == ([1], before)


@LAYOUTS
def test_a_full_disk_leaves_the_old_checkpoint(path, as_directory):
    resource = pytest.importorskip("resource")
    flow.save(flow.ones(1), path, save_as_external_data=as_directory)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            flow.save(flow.zeros(2**20), path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert flow.load(path).tolist() == [1]


KILLED_SAVES = """
import itertools, os, signal, sys, warnings
import oneflow as flow

warnings.simplefilter("ignore")
path, found = sys.argv[1], []
for moment in itertools.count():
    flow.save([flow.ones(3), flow.ones(2)], path, save_as_external_data=sys.argv[2] == "True")
    if not os.fork():
        events = itertools.count()
        def die(event, arguments):
            if event in ("open", "os.mkdir", "os.rename", "os.remove", "os.rmdir"):
                if next(events) == moment:
                    os.kill(os.getpid(), signal.SIGKILL)
        sys.addaudithook(die)
        flow.save([flow.zeros(3), flow.zeros(2)], path)
        os._exit(0)
    status = os.wait()[1]
    found.append(flow.cat(flow.load(path)).sum().int().item())
    if status == 0:
        print(*found)
        break
"""


@LAYOUTS
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.slow
def test_a_kill_at_any_step_leaves_the_old_checkpoint_or_the_new(path, as_directory):
    command = [sys.executable, "-c", KILLED_SAVES, path, str(as_directory)]
    sums = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert sums == sorted(sums, reverse=True)
    assert (sums[:2], set(sums)) == (["5", "5"], {"5", "0"})


def test_wrong_arguments(path):
    with pytest.raises(TypeError, match="after the object"):
        flow.save(str(path), flow.ones(1))
    with pytest.raises(TypeError, match="to a folder"):
        flow.save(nn.Graph(), io.BytesIO())
    flow.save(1, path)
    with pytest.raises(FileExistsError, match="is a file"):
        flow.save(1, path, save_as_external_data=True)


@LAYOUTS
def test_missing_directories_are_made(path, as_directory):
    flow.save(1, path / "a" / "b", save_as_external_data=as_directory)
    assert flow.load(path / "a" / "b") == 1


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_written_to_and_not_replaced(path):
    os.mkfifo(path)
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        flow.save(7, path)
        assert (flow.load(reader), path.is_fifo()) == (7, True)


def test_bfloat16_is_widened_and_narrowed_in_pieces(path, monkeypatch):
    for module in (flow.serialization.pickler, flow.serialization.oneflow_pickle):
        monkeypatch.setattr(module, "CHUNK_BYTES", 8)
    saved = [flow.randn(size).bfloat16() for size in (0, 2, 5)] + [flow.randn(5)]
    flow.save(saved, path)
    assert described(flow.load(path)) == described(saved)


def test_a_library_that_extends_pickle_does_not_change_a_checkpoint():
    script = """
        import io, pickle
        # What importing dill does.
        pickle._Pickler.dispatch[type] = lambda self, obj: pickle._Pickler.save_global(self, obj)
        import oneflow as flow
        flow.save(flow.nn.Parameter(flow.ones(1)), stream := io.BytesIO())
        print(b"ofjax." in stream.getvalue(), flow.load(io.BytesIO(stream.getvalue())).tolist())
    """
    assert run_script(script) == "False [1.0]"


def test_a_file_with_ofjaxs_own_class_names_loads(monkeypatch):
    monkeypatch.setattr(flow.serialization.pickler, "public_name", lambda obj: None)
    saved = [nn.Parameter(flow.ones(1)), flow.arange(2), flow.device("cpu"), flow.Size([3])]
    flow.save(saved, stream := io.BytesIO())
    assert b"DType" in stream.getvalue()
    assert repr(flow.load(io.BytesIO(stream.getvalue()), weights_only=True)) == repr(saved)
