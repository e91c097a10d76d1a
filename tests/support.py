"""Small models, and ways to look at what they did."""

import io
import os
import subprocess
import sys
import textwrap

import numpy as np

import oneflow as flow

nn = flow.nn


class Spent:
    """The engine's statistics for a `with` block."""

    def __enter__(self):
        self._before = flow.engine.statistics()
        return self

    def __exit__(self, *exception):
        vars(self).update(vars(flow.engine.statistics() - self._before))


def assert_close(actual, expected, tolerance=1e-5):
    actual, expected = (
        np.array(x.tolist() if hasattr(x, "tolist") else x) for x in (actual, expected)
    )
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, tolerance, tolerance)


def state_of(module):
    return {name: tensor.tolist() for name, tensor in module.state_dict().items()}


def assert_same_state(module, other, tolerance=1e-5):
    ours, theirs = state_of(module), state_of(other)
    assert list(ours) == list(theirs)
    for name in ours:
        assert_close(ours[name], theirs[name], tolerance)


def through_a_file(state):
    flow.save(state, stream := io.BytesIO())
    return flow.load(io.BytesIO(stream.getvalue()))


def classifier():
    """The same small model every time, for `batch`."""
    flow.manual_seed(1)
    return nn.Sequential(nn.Linear(6, 16), nn.LayerNorm(16), nn.GELU(), nn.Linear(16, 3))


def batch(seed):
    rng = np.random.default_rng(seed)
    return flow.tensor(rng.standard_normal((8, 6), "f4")), flow.tensor(rng.integers(0, 3, 8))


def train_step(model, optimizer, x, y):
    loss = nn.functional.cross_entropy(model(x), y)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return loss


class Train(nn.Graph):
    """`train_step` as a Graph."""

    def __init__(self, model, optimizer, schedule=None, pieces=1):
        super().__init__()
        self.model = model
        self.add_optimizer(optimizer, lr_sch=schedule)
        self.config.set_gradient_accumulation_steps(pieces)

    def build(self, x, y):
        loss = nn.functional.cross_entropy(self.model(x), y)
        loss.backward()
        return loss


def as_graph(function, **modules):
    """A Graph without an optimizer whose `build` is the function."""
    graph = nn.Graph()
    vars(graph).update(modules, build=function)
    return graph


def with_gradients(function, count):
    """A Graph that gives the function's result, and gradients for its first `count` operands."""

    @flow.enable_grad()
    def build(*operands):
        leaves = [x.detach().requires_grad_() for x in operands[:count]]
        result = function(*leaves, *operands[count:])
        return result, *flow.autograd.grad(result.square().sum(), leaves)

    return as_graph(build)


def workload_graph(name, **sizes):
    """A benchmark's training step as a Graph on "cuda", and its inputs."""
    import workloads  # The ranks of a test's job import this file too, and cannot find that one.

    workload = workloads.WORKLOADS[name](flow, np.random.default_rng(0), **sizes)
    graph = Train(workload.model.cuda(), workload.optimizer)
    graph.config.enable_amp(workload.in_bfloat16, dtype=flow.bfloat16)
    return graph, *[flow.tensor(x).cuda() for x in (workload.inputs, workload.labels)]


def run_script(script, **environment):
    """What a new Python process prints for the script. It must not fail, nor warn."""
    command = [sys.executable, "-c", textwrap.dedent(script)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


def image_file(pixels, kind="PNG", **options):
    """The bytes of a file with these RGB pixels."""
    from PIL import Image

    Image.fromarray(pixels).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()
