"""Runs the tables in `op_tables` under each executor, and inside a Graph."""

import pytest

from harness.outcome import MODES, assert_same_outcome, outcome, reference_outcome
from op_tables import CASES


def pytest_generate_tests(metafunc):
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


def test_refuses(call, mode):
    with pytest.raises(call.case.error, match=call.case.pattern):
        outcome(call, mode)
