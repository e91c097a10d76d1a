"""Every public op and layer has a row in `op_tables`, or a test that is named here."""

import functools
import inspect
import re
from pathlib import Path

import pytest

import oneflow as flow
from op_tables import cases

NAMESPACES = ["", "Tensor.", "nn.", "nn.functional.", "_C.", "special."]

# What PyTorch cannot judge by its result: draws, state, and questions about a tensor.
TESTED_IN = {}


def resolve(name):
    return functools.reduce(lambda parent, part: getattr(parent, part, None), name.split("."), flow)


def public_callables():
    for prefix in NAMESPACES:
        namespace = resolve(prefix[:-1]) if prefix else flow
        for name, item in vars(namespace).items():
            is_layer = inspect.isclass(item) and issubclass(item, flow.nn.Module)
            if not name.startswith("_") and (inspect.isfunction(item) or is_layer):
                yield prefix + name, item


def test_every_public_op_has_a_row():
    covered = [resolve(case.name.split()[0]) for case in cases() if not case.error]
    elsewhere = {name for names in TESTED_IN.values() for name in names.split()}
    covered += [item for name, item in public_callables() if name.rpartition(".")[2] in elsewhere]
    assert [name for name, item in public_callables() if item not in covered] == []


@pytest.mark.parametrize("file", TESTED_IN)
def test_what_has_no_row_is_in_the_file_that_is_named(file):
    words = set(re.findall(r"\w+", Path(__file__).with_name(file).read_text()))
    assert [name for name in TESTED_IN[file].split() if name not in words] == []
