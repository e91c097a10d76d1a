"""The mock's `torch.save` and `torch.load`, beside PyTorch's."""

import dataclasses
import io
import pickle
import zipfile

import numpy as np
import pytest
import torch

import ofjax as flow
from ofjax.core.dtype import dtypes
from ofjax.mock_torch.dialect import optim
from ofjax.mock_torch.dialect.serialization import load, save


@dataclasses.dataclass
class Settings:
    device: flow.device
    dtype: flow.dtype


class Tagged(flow.Tensor):
    pass


def saved(obj, write=save):
    write(obj, stream := io.BytesIO())
    return io.BytesIO(stream.getvalue())


@pytest.fixture(params=[(flow, load), (torch, torch.load)], ids=["ofjax", "pytorch"])
def reader(request):
    framework, read = request.param
    return framework, lambda obj: read(saved(obj), weights_only=True)


@pytest.mark.parametrize("name", [dtype.numpy.name for dtype in dtypes()])
def test_every_dtype_goes_both_ways(name):
    ours = flow.tensor([[0.0, 1.0], [2.0, 3.0]]).to(getattr(flow, name))
    theirs = torch.load(saved(ours), weights_only=True)
    back = load(saved(theirs, torch.save), weights_only=True)
    assert (theirs.dtype, back.dtype) == (getattr(torch, name), ours.dtype)
    assert theirs.tolist() == ours.tolist() == back.tolist()


def test_views_and_ties_stay(reader):
    _, reloaded = reader
    base = flow.arange(12.0).reshape(3, 4) + 0
    views = [base.t(), base[1:, ::2], base[2, 1], base[0].expand(2, 4), base.detach(), base[:0]]
    views += [base.diagonal(), base.unfold(1, 2, 2), base[1:].as_strided((2,), (3,), 5)]
    whole, again, *loaded = reloaded([base, base, *views])
    assert whole is again
    whole.add_(1)
    base.add_(1)
    assert [view.tolist() for view in loaded] == [view.tolist() for view in views]


def test_elements_are_stored_in_the_order_that_users_see(reader):
    flow.manual_seed(0)
    image = flow.nn.Conv2d(2, 3, 1)(flow.randn(1, 2, 2, 2)).detach()
    array = np.arange(6.0).reshape(2, 3)
    tensors = [image, image[0, 1], flow.from_numpy(array.T), flow.as_tensor(array[:, ::2])]
    tensors += [tensors[2][1:], tensors[2].t().view(6), flow.from_numpy(array[::-1])]
    assert [each.tolist() for each in reader[1](tensors)] == [each.tolist() for each in tensors]


def test_parameters_and_plain_values(reader):
    framework, reloaded = reader
    weight, marked = flow.nn.Parameter(flow.ones(2)), flow.zeros(1, requires_grad=True)
    weight.note, marked.note = "a", "b"
    frozen = flow.nn.Parameter(flow.ones(1), requires_grad=False)
    plain = [flow.bfloat16, flow.device("cpu"), weight.shape, flow.strided, {1}, b"\xff", 1j]
    tensors, values = reloaded(([weight, frozen, marked, flow.ones(2, device="meta")], plain))
    assert [type(each).__name__ for each in tensors] == ["Parameter"] * 2 + ["Tensor"] * 2
    assert [each.requires_grad for each in tensors] == [True, False, True, False]
    assert (tensors[0].note, tensors[2].note, tensors[3].device.type) == ("a", "b", "meta")
    assert values[:3] == [framework.bfloat16, framework.device("cpu"), (2,)]
    assert type(values[2]) is framework.Size and values[3:] == [framework.strided, *plain[4:]]


def test_pytorch_resumes_from_a_mapped_file(tmp_path):
    flow.manual_seed(0)
    model = flow.nn.Linear(3, 2)
    optimizer = optim.AdamW(model.parameters())
    model(flow.ones(3)).sum().backward()
    optimizer.step()
    save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, tmp_path / "a.pt")
    state = torch.load(tmp_path / "a.pt", weights_only=True, mmap=True)
    assert all(tensor.data_ptr() % 64 == 0 for tensor in state["model"].values())
    theirs = torch.nn.Linear(3, 2)
    theirs.load_state_dict(state["model"])
    (resumed := torch.optim.AdamW(theirs.parameters())).load_state_dict(state["optimizer"])
    theirs(torch.ones(3)).sum().backward()
    resumed.step()
    optimizer.step()
    np.testing.assert_allclose(theirs.weight.detach(), model.weight.numpy(), atol=1e-6)


def test_numpy_state_loads_under_the_allow_list_of_either():
    state = np.random.RandomState(0).get_state()
    allowed = [np.empty(0).__reduce__()[0], np.ndarray, np.dtype, type(np.dtype(np.uint32))]
    for framework, read in [(flow, load), (torch, torch.load)]:
        with framework.serialization.safe_globals(allowed):
            np.testing.assert_equal(read(saved(state), weights_only=True), state)


def test_own_objects_load_whole_only_with_their_signature():
    model = flow.nn.Sequential(flow.nn.Linear(2, 2), flow.nn.ReLU())
    settings, tagged = Settings(flow.device("cpu"), flow.int8), flow.ones(1)
    tagged.__class__ = Tagged
    stream = saved([model, optim.Adam(model.parameters()), settings, tagged])
    copy, optimizer, *rest = load(stream)
    assert copy(flow.ones(2)).tolist() == model(flow.ones(2)).tolist()
    assert optimizer.param_groups[0]["params"][0] is copy[0].weight
    assert rest[0] == settings and type(rest[1]) is Tagged
    with pytest.raises(pickle.UnpicklingError, match="could run code"):
        load(io.BytesIO(stream.getvalue()), weights_only=True)

    with zipfile.ZipFile(stream) as own, zipfile.ZipFile(changed := io.BytesIO(), "w") as other:
        for name in own.namelist():
            other.writestr(name, own.read(name).replace(b"ReLU", b"Tanh"))
    with pytest.raises(pickle.UnpicklingError, match="not signed with your key"):
        load(io.BytesIO(changed.getvalue()))
    assert type(load(io.BytesIO(changed.getvalue()), weights_only=False)[0][1]) is flow.nn.Tanh


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError("the disk is full")

    save(1, tmp_path / "a.pt")
    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(OSError, match="full"):
        save(2, tmp_path / "a.pt")
    assert [load(path) for path in tmp_path.iterdir()] == [1]


@pytest.mark.parametrize(
    ("where", "kind"),
    [("meta", "meta"), ({"cpu": "meta"}, "meta"), (lambda storage, _: storage, "cpu")],
)
def test_map_location(where, kind):
    assert load(saved(flow.ones(2)), where, mmap=True).device.type == kind


def test_other_formats_are_refused():
    with pytest.raises(NotImplementedError, match="zip"):
        save(1, io.BytesIO(), _use_new_zipfile_serialization=False)
    with pytest.raises(NotImplementedError, match="pickle"):
        load(saved(1), pickle_module=io)
