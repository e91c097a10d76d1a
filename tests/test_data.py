import collections

import numpy as np
import pytest

import oneflow as flow
from oneflow.utils import data
from support import Spent, classifier, train_step


def numbers(count):
    return data.TensorDataset(flow.arange(count))


def stop(_):
    raise StopIteration


def listed(loader):
    return [x.tolist() for (x,) in loader]


@pytest.mark.parametrize(
    "options, batches",
    [
        ({"batch_size": 2}, [[0, 1], [2, 3], [4]]),
        ({"batch_size": 2, "drop_last": True, "num_workers": 2}, [[0, 1], [2, 3]]),
        ({"batch_size": None}, [0, 1, 2, 3, 4]),
        ({"batch_size": 2, "sampler": [4, 0, 1]}, [[4, 0], [1]]),
        ({"batch_sampler": [[1], [3, 2]]}, [[1], [3, 2]]),
        ({"batch_size": 3, "collate_fn": lambda samples: [sum(x for (x,) in samples)]}, [3, 7]),
    ],
)
def test_batches(options, batches):
    loader = data.DataLoader(numbers(5), **options)
    assert (listed(loader), len(loader)) == (batches, len(batches))


def test_a_stream():
    class Stream(data.IterableDataset):
        def __iter__(self):
            return ((i,) for i in range(3))

    assert listed(data.DataLoader(Stream(), batch_size=2)) == [[0, 1], [2]]
    assert listed(data.DataLoader(Stream() + Stream(), batch_size=4)) == [[0, 1, 2, 0], [1, 2]]


def test_shuffling_differs_by_epoch_and_repeats_by_seed():
    def epochs():
        generator = flow.Generator().manual_seed(1)
        loader = data.DataLoader(numbers(20), 20, shuffle=True, generator=generator)
        return listed(loader) + listed(loader)

    first, second = epochs()
    assert first != second
    assert sorted(first) == sorted(second) == list(range(20))
    assert epochs() == [first, second]


def test_samplers():
    assert sorted(data.SubsetRandomSampler([7, 8, 9])) == [7, 8, 9]
    assert sorted(list(data.RandomSampler(range(3), num_samples=7))[3:6]) == [0, 1, 2]
    assert set(data.RandomSampler(range(3), replacement=True, num_samples=50)) == {0, 1, 2}
    assert set(data.WeightedRandomSampler([1, 0, 2], 50)) == {0, 2}
    assert len(list(data.WeightedRandomSampler(np.ones(300_000), 300_000))) == 300_000
    assert sorted(data.WeightedRandomSampler([1, 0, 2], 2, replacement=False)) == [0, 2]


@pytest.mark.parametrize("size, ranks", [(7, 3), (6, 3), (2, 5), (0, 2)])
@pytest.mark.parametrize("drop_last", [False, True])
def test_ranks_get_the_shares_that_pytorch_gives_them(size, ranks, drop_last):
    torch = pytest.importorskip("torch")
    for rank in range(ranks):
        arguments = range(size), ranks, rank, False, 0, drop_last
        ours = data.DistributedSampler(*arguments)
        theirs = torch.utils.data.DistributedSampler(*arguments)
        assert (list(ours), len(ours)) == (list(theirs), len(theirs))


def test_ranks_agree_on_an_order_for_each_epoch():
    def share(rank, epoch):
        sampler = data.distributed.DistributedSampler(range(20), 2, rank)
        sampler.set_epoch(epoch)
        return list(sampler)

    assert sorted(share(0, 1) + share(1, 1)) == list(range(20))
    assert share(0, 0) == share(0, 0) != share(0, 1)


def test_patches_of_new_sizes_cost_no_trace():
    def augment(size):
        x = flow.ones(3, 40, 40) * 2
        x[:, 1:size, 2:size] = 0
        x[0, :size, :size] = flow.empty(size, size).normal_()
        x[1, size:] = flow.rand(40 - size, 1)
        x[2].t()[:size, ::2] = flow.randint(5, (size, 20))
        return (x[:, :size, None] / 2).tolist(), flow.from_numpy(np.ones(40))[:size].tolist()

    with flow.engine.use_executor("numpy"):
        augment(5)
        with Spent() as spent:
            for size in range(6, 12):
                augment(size)
    assert spent.traces == 0


@pytest.mark.parametrize("lengths", [[5, 2], [0.7, 0.3]])
def test_splitting_and_joining(lengths):
    train, test = data.random_split(numbers(7), lengths)
    assert (len(train), len(test)) == (5, 2)
    (joined,) = listed(data.DataLoader(train + test, 7))
    assert joined[:5] == listed(data.DataLoader(train, 5))[0]
    assert sorted(joined) == list(range(7))


def test_collation_keeps_structure_and_dtypes():
    Sample = collections.namedtuple("Sample", "image extras")
    sample = Sample(
        np.ones(2, "f4"), {"label": 1, "weight": 0.5, "name": "a", "mask": flow.ones(3)}
    )
    image, extras = batch = data.default_collate([sample, sample])
    assert (type(batch), image.dtype, image.shape) == (Sample, flow.float32, (2, 2))
    assert (extras["label"].dtype, extras["weight"].dtype) == (flow.int64, flow.float64)
    assert (extras["name"], extras["mask"].shape) == (["a", "a"], (2, 3))


@pytest.mark.usefixtures("eager_to_compile")
def test_random_ops_on_samples_do_not_stop_the_step_from_repeating():
    class Augmented(data.Dataset):
        rng = np.random.default_rng(0)

        def __len__(self):
            return 96

        def __getitem__(self, index):
            x = flow.arange(6.0)
            return x.flip(0) if self.rng.random() < 0.5 else x, flow.tensor(index) % 3

    model = classifier()
    optimizer, batches = flow.optim.SGD(model.parameters()), iter(data.DataLoader(Augmented(), 8))
    for _ in range(4):
        train_step(model, optimizer, *next(batches))
    with Spent() as spent:
        for x, y in batches:
            train_step(model, optimizer, x, y)
    assert (spent.compiles, spent.launches) == (0, 8)


@pytest.mark.parametrize(
    "make, error, message",
    [
        (lambda: data.DataLoader(numbers(3), shuffle=True, sampler=[0]), ValueError, "only one of"),
        (lambda: data.DataLoader(numbers(3), 2, batch_sampler=[[0]]), ValueError, "batch_size=2"),
        (lambda: data.DataLoader(numbers(3), 0), ValueError, "but got 0"),
        (lambda: data.DataLoader([], timeout=1), ValueError, "needs num_workers"),
        (lambda: data.DataLoader([], prefetch_factor=0), ValueError, "are 0, 0 and 0"),
        (lambda: data.DataLoader([], multiprocessing_context="clone"), ValueError, "'clone'"),
        (lambda: data.DataLoader([], multiprocessing_context=3), TypeError, "but is 3"),
        (lambda: list(data.DataLoader([[]], collate_fn=stop)), RuntimeError, "StopIteration"),
        (lambda: data.DistributedSampler([], 2, 2), ValueError, "rank 2"),
        (lambda: data.WeightedRandomSampler([[1]], 1), ValueError, r"\(1, 1\)"),
        (lambda: data.TensorDataset(flow.ones(2), flow.ones(3)), ValueError, r"\(2,\), \(3,\)"),
        (lambda: data.random_split(numbers(3), [1, 1]), ValueError, "3 samples"),
        (
            lambda: data.default_collate([np.ones(2), np.ones(3)]),
            RuntimeError,
            r"\(2,\) and \(3,\)",
        ),
        (lambda: data.default_collate([None]), TypeError, "NoneType"),
    ],
)
def test_mistakes(make, error, message):
    with pytest.raises(error, match=message):
        make()


def test_a_data_set_may_fetch_a_whole_batch():
    class Batched(list):
        def __getitems__(self, indices):
            return [(self[index] * 10,) for index in indices]

    loader = data.DataLoader(Batched([1, 2, 3]), 2, in_order=False, pin_memory_device="")
    assert listed(loader) == [[10, 20], [30]]
