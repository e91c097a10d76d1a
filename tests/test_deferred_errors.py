"""Bad indices whose values are not at hand: the error comes when the queue runs."""

import math
import threading

import pytest

import oneflow as flow
from support import Train, assert_same_state, batch, classifier, state_of, train_step

F = flow.nn.functional
pytestmark = pytest.mark.usefixtures("executor")


def pending(*indices):
    return flow.tensor(indices) + 0


def test_an_index_at_hand_raises_at_the_call():
    logits, text = flow.zeros(2, 4), flow.tensor([[0, 1], [2, 9]])
    with pytest.raises(IndexError, match="label 9"):
        F.cross_entropy(logits, text[:, 1:].reshape(-1))


def test_the_next_read_raises_once_and_names_the_line():
    x = flow.tensor([10.0, 20.0, 30.0])
    bad, good = x[pending(0, 3)], x * 2
    with pytest.raises(IndexError, match="Index 3 is out of bounds") as caught:
        good.tolist()
    assert f"{__file__}:" in caught.value.__notes__[0]
    assert good.tolist() == [20, 40, 60]
    with pytest.raises(IndexError):  # Never a clamped value.
        bad.tolist()


def test_the_first_of_several_bad_checks_is_reported():
    x = flow.zeros(3)
    results = x[pending(1)], x[pending(7)], x[pending(8)]
    with pytest.raises(IndexError, match="Index 7"):
        results[2].tolist()
    assert results[0].tolist() == [0]


def test_the_error_waits_for_its_own_thread():
    table, seen = flow.zeros(2), []
    table[pending(9)] = 1.0
    other = table + 1, flow.ones(1)
    thread = threading.Thread(target=lambda: seen.append(other[1].item()))
    thread.start()
    thread.join()
    with pytest.raises(IndexError, match="Index 9"):
        table.tolist()
    assert (seen, table.tolist()) == ([1], [0, 0])


def test_only_the_writes_that_depend_on_a_bad_index_are_dropped():
    table, total, counter = flow.tensor([1.0, 2.0]), flow.zeros(1), flow.zeros(1)
    table[pending(2)] = 9.0
    total[0] += table[pending(5)].sum()
    counter += 1
    with pytest.raises(IndexError, match="Index 2"):
        counter.item()
    assert (table.tolist(), total.item(), counter.item()) == ([1, 2], 0, 1)


def test_assigning_data_is_guarded_too():
    weight = flow.nn.Parameter(flow.ones(2))
    weight.data = weight.data - flow.ones(2)[pending(0, 2)]
    with pytest.raises(IndexError):
        weight.tolist()
    assert weight.tolist() == [1, 1]


@pytest.mark.parametrize("how", ["eager", "graph", "accumulating graph"])
@pytest.mark.slow
def test_a_bad_label_skips_its_step_and_training_goes_on(how):
    def trainer(model):
        optimizer = flow.optim.Adam(model.parameters(), lr=0.1)
        if how == "eager":
            return lambda x, y: train_step(model, optimizer, x, y + 0)
        schedule = flow.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
        return Train(model, optimizer, schedule, pieces=1 if how == "graph" else 4)

    model, undisturbed = classifier(), classifier()
    step, undisturbed_step = trainer(model), trainer(undisturbed)
    step(*batch(0))
    before = state_of(model)
    with pytest.raises(IndexError, match="label 3 is out of range for 3 classes"):
        step(batch(1)[0], flow.tensor([0, 1, 2, 3, 0, 1, 2, 0])).tolist()
    assert state_of(model) == before
    step(*batch(2))
    for seed in (0, 2):
        undisturbed_step(*batch(seed))
    assert_same_state(model, undisturbed)


def test_a_bad_id_updates_no_group_even_if_its_gradient_does_not_use_the_id():
    table, bias = flow.nn.Embedding(3, 2), flow.zeros(1, requires_grad=True)
    optimizer = flow.optim.SGD([{"params": table.parameters()}, {"params": [bias]}], lr=1)
    before = state_of(table)
    (table(pending(3)).sum() + bias).backward()
    with pytest.raises(IndexError, match="id 3"):
        optimizer.step()
    assert (state_of(table), bias.item()) == (before, 0)


@pytest.mark.parametrize("count", [4, 64, 65, 1000])
def test_labels_on_the_host_name_the_first_bad_one_at_the_call(count):
    scores, labels = flow.zeros(count, 4), [1] * (count - 3)
    loss = F.cross_entropy(scores, flow.tensor([*labels, -100, 0, 3]))
    assert loss.item() == pytest.approx(math.log(4))
    with pytest.raises(IndexError, match="label 7 is out of range"):
        F.cross_entropy(scores, flow.tensor([*labels, -100, 7, -2]))
