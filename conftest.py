"""Set-up for the tests, and for the examples in docstrings and in the manual."""

import gc

import jax
import numpy as np
import pytest

import oneflow as flow

# Thousands of programs that run once would only fill the user's disk cache.
jax.config.update("jax_enable_compilation_cache", False)


def pytest_addoption(parser):
    parser.addoption("--samples", type=int, default=1, help="multiply the op rows that are sampled")
    parser.addoption("--full", action="store_true", help="run every op row in every mode")
    parser.addoption("--table", action="append", default=[], help="run only this table's op rows")


@pytest.fixture(autouse=True)
def _seeded(doctest_namespace):
    flow.engine.synchronize()
    flow.manual_seed(0)
    doctest_namespace.update(flow=flow, nn=flow.nn, F=flow.nn.functional, np=np)
    yield
    # The caches of thousands of tests would make each full collection take seconds.
    gc.collect()
    gc.freeze()


@pytest.fixture
def cuda(monkeypatch):
    """A GPU without TF32, or else the CPU in its place."""
    if not flow.cuda.is_available():
        monkeypatch.setattr(flow.engine.runtime, "ACCELERATOR", "cpu")
    monkeypatch.setattr(flow.backends.cuda.matmul, "allow_tf32", False)
    monkeypatch.setattr(flow.backends.cudnn, "allow_tf32", False)
    yield
    flow.engine.synchronize()


@pytest.fixture
def like_a_gpu(cuda, monkeypatch):
    """As `cuda`, but the CPU poses as a GPU: it gets a GPU's forms of ops, and never NumPy."""
    runtime = flow.engine.runtime
    if runtime.ACCELERATOR == "cpu":
        devices = runtime._devices("cpu")
        monkeypatch.setattr(runtime, "ACCELERATOR", "gpu")
        monkeypatch.setattr(runtime, "_devices", lambda platform: devices)
    yield
    flow.engine.synchronize()


@pytest.fixture(params=["numpy", "op_by_op", "fused"])
def executor(request):
    with flow.engine.use_executor(request.param):
        yield request.param
