"""Runs the tables in `op_tables` under each executor, and inside a Graph."""

import pytest

import oneflow as flow
from harness.outcome import MODES, assert_same_outcome, inputs_for, outcome, reference_outcome
from op_tables import CASES


def pytest_generate_tests(metafunc):
    if "mode" not in metafunc.fixturenames:
        return
    factor = metafunc.config.getoption("--samples")
    wants_errors = metafunc.function is test_refuses
    rows = []
    for case in CASES:
        for mode in MODES:
            if bool(case.error) != wants_errors or (case.reads and mode == "graph"):
                continue
            # NumPy is quick, so it sees every choice. The modes that compile see one each.
            count = case.width() if mode == "numpy" else 1
            calls = case.sample(factor * count, salt=mode)
            rows += [pytest.param(call, mode, id=f"{call}-{mode}") for call in calls]
    metafunc.parametrize("call, mode", rows)


def test_matches_reference(call, mode):
    assert_same_outcome(outcome(call, mode), reference_outcome(call), call.case.tolerance)


FUNCTIONS = [
    case
    for case in CASES
    if isinstance(case.op, str) and not case.error and not case.op.startswith("Tensor.")
]


@pytest.mark.parametrize("case", FUNCTIONS, ids=lambda case: case.name)
def test_an_array_in_the_place_of_a_tensor_is_refused(case):
    (call,) = case.sample(1, salt="arrays")
    for position, (_, array) in enumerate(call.arrays()):
        arguments = inputs_for(flow, call)
        arguments[position] = array
        with pytest.raises(TypeError, match="tensor"):
            call.run(case.op, flow, arguments)


def test_refuses(call, mode):
    with pytest.raises(call.case.error, match=call.case.pattern):
        outcome(call, mode)
