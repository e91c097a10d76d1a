"""The op rows under `mock_torch`, with PyTorch as the judge of the very same call."""

import contextlib

import pytest
import torch

import oneflow as flow
from harness.outcome import assert_same_outcome, eager_outcome
from ofjax.core import dialect
from op_tables import cases
from op_tables.dense import mean_by_frequency
from op_tables.matrices import by_cofactors
from op_tables.statistics import searchsorted_by_numpy

with flow.mock_torch.enable():
    import torch as mocked  # isort: skip

pytestmark = pytest.mark.slow

# PyTorch gives no right answer for a singular determinant's gradient, that of a bag which is scaled
# by frequency, or a search among NaN.
EXACT = mean_by_frequency, by_cofactors, searchsorted_by_numpy


@pytest.fixture(autouse=True)
def _rows_speak_pytorch():
    """The tables import no framework. PyTorch itself must stay in `sys.modules`, to judge."""
    dialect.note_mock(True)
    yield
    dialect.note_mock(False)


def pytest_generate_tests(metafunc):
    rows = [case for case in cases(*metafunc.config.getoption("--table")) if not case.error]
    metafunc.parametrize("case", rows, ids=lambda case: case.name)


def _judged(call, second_order):
    """The op to run, and the outcome to expect. Where PyTorch lacks it, `reference` stands in."""
    op, reference = call.case.op, call.case.reference
    if reference in EXACT:
        return op, eager_outcome(torch, call, reference, second_order)
    with contextlib.suppress(Exception):
        return op, eager_outcome(torch, call, op, second_order)
    return reference, eager_outcome(torch, call, reference, second_order)


def test_matches_pytorch(case):
    assert mocked.Tensor is flow.Tensor is not torch.Tensor
    # At an unchanged size, PyTorch's second derivative is not that of its own gradient.
    second_order = not ("interpolate" in case.name and case.reference is not case.op)
    for call in case.sample(case.width(), salt="numpy"):
        op, wanted = _judged(call, second_order)
        with flow.engine.use_executor("numpy"):
            got = eager_outcome(mocked, call, op, second_order)
        assert_same_outcome(got, wanted, case.tolerance)
