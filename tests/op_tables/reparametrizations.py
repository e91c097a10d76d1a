import warnings
from importlib import import_module
from math import inf

from harness import OMITTED, Case, Refused, bools, floats, like, typed
from harness.cases import WithParameters

WEIGHT = floats((4, 3, 2), requires_grad=False)
SCORES = [OMITTED, *WEIGHT]


def holder(flow, weight):
    """A module that returns its weight."""

    class Holder(flow.nn.Module):
        def forward(self):
            return self.weight.clone()

    module = Holder()
    module.weight = flow.nn.Parameter(weight.clone())
    return module


def called(module):
    return WithParameters([module(), list(module.buffers())], list(module.parameters()))


def weight_norm(flow, weight, undo=False, **options):
    module = flow.nn.utils.weight_norm(holder(flow, weight), **options)
    module.weight_g.data.mul_(2)
    return called(flow.nn.utils.remove_weight_norm(module) if undo else module)


def old_weight_norm(torch, *args, **options):
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return weight_norm(torch, *args, **options)


def spectral_norm(flow, weight, training=True, undo=False, **options):
    module = flow.nn.utils.spectral_norm(holder(flow, weight), **options).train(training)
    for vector in module.buffers():
        vector.copy_(flow.arange(len(vector)).cos())
    module()
    return called(flow.nn.utils.remove_spectral_norm(module) if undo else module)


def parametrized(name, *inputs, **kwargs):
    """A row for a function of `parametrizations`, after a step away from where it starts."""

    def call(flow, weight, undo=False, **options):
        module = getattr(flow.nn.utils.parametrizations, name)(holder(flow, weight), **options)
        with flow.no_grad():
            for tensor in module.parameters():
                step = 0.3 * flow.arange(tensor.numel()).view(tensor.shape).sin()
                tensor.add_(step.tril(-1) if options.get("orthogonal_map") else step)
            for vector in module.buffers() if name == "spectral_norm" else ():
                vector.copy_(flow.arange(len(vector)).cos())
        if undo:
            flow.nn.utils.parametrize.remove_parametrizations(module, "weight")
        return called(module)

    return Case(call, *inputs, name=f"nn.utils.parametrizations.{name}", **kwargs)


def pruning_of(flow):
    """PyTorch imports it only on demand. The mock's is not in `sys.modules` beside the real one."""
    return getattr(flow.nn.utils, "prune", None) or import_module(f"{flow.__name__}.nn.utils.prune")


def pruned(name, *args, again=False, **kwargs):
    """A row for a function of `prune`, which `again` applies to a tensor that has been pruned."""

    def call(flow, weight, *args, **kwargs):
        prune, module = pruning_of(flow), holder(flow, weight)
        if again:
            prune.l1_unstructured(prune.ln_structured(module, "weight", 1, 2, 0), "weight", 3)
        return called(getattr(prune, name)(module, "weight", *args, **kwargs))

    title = f"nn.utils.prune.{name}{' again' * again}"
    return Case(call, WEIGHT, *args, name=title, reads=again, contiguous=True, **kwargs)


def bad_pruning(error, pattern, name, *args):
    return Refused(error, pattern, pruned(name).op, *args, name=f"nn.utils.prune.{name}")


def global_unstructured(flow, first, second, scores, amount):
    prune = pruning_of(flow)
    modules = prune.l1_unstructured(holder(flow, first), "weight", 5), holder(flow, second)
    places = [(module, "weight") for module in modules]
    scores = None if scores is None else {places[1]: scores}
    prune.global_unstructured(places, prune.L1Unstructured, scores, amount=amount)
    return [(module().detach(), prune.is_pruned(module)) for module in modules]


def vector_to_parameters(flow, vector):
    parameters = [flow.nn.Parameter(flow.zeros(shape)) for shape in [(2, 3), (), (2,)]]
    flow.nn.utils.vector_to_parameters(vector, iter(parameters))
    return [parameter.detach() for parameter in parameters]


CASES = [
    Case(
        weight_norm,
        WEIGHT + typed("float64", (3, 2), requires_grad=False),
        dim=[OMITTED, 1, -1, None],
        name="nn.utils.weight_norm",
        reference=old_weight_norm,
        # PyTorch's fused kernel treats the norms as constants in its second derivative.
        second_order=False,
    ),
    Case(
        weight_norm,
        WEIGHT + floats((3,), requires_grad=False),
        undo=True,
        name="nn.utils.remove_weight_norm",
        reference=old_weight_norm,
    ),
    Case(
        spectral_norm,
        WEIGHT,
        training=[True, True, False],
        n_power_iterations=[OMITTED, 3],
        eps=[OMITTED, OMITTED, 50.0],
        dim=[OMITTED, 1, 2],
        name="nn.utils.spectral_norm",
    ),
    Case(spectral_norm, WEIGHT, undo=True, name="nn.utils.remove_spectral_norm"),
    parametrized(
        "weight_norm", WEIGHT, dim=[OMITTED, 2, None], undo=[False, True], second_order=False
    ),
    parametrized(
        "spectral_norm",
        WEIGHT + floats((3,), requires_grad=False),
        n_power_iterations=[OMITTED, 3],
        undo=[False, True],
    ),
    parametrized(
        "orthogonal",
        floats((3, 3), (2, 3, 3), requires_grad=False),
        orthogonal_map=["matrix_exp", "cayley", "householder"],
        tolerance=10,
    ),
    parametrized(
        "orthogonal",
        floats((4, 2), (2, 4), (3, 3), requires_grad=False),
        orthogonal_map=["matrix_exp", "cayley", "householder"],
        use_trivialization=False,
        reads=True,
        tolerance=10,
    ),
    pruned("identity"),
    pruned("custom_from_mask", bools((4, 3, 2))),
    pruned("l1_unstructured", [0, 5, 0.3, 1.0], importance_scores=SCORES),
    pruned("ln_structured", [0, 1, 0.5], [1, 2, inf, "fro"], [0, 1, -1], importance_scores=SCORES),
    pruned("random_unstructured", [0, 1.0]),
    pruned("random_structured", [0.0, 3], 1),
    pruned("custom_from_mask", bools((4, 3, 2)), again=True),
    pruned("l1_unstructured", [2, 0.5], again=True),
    pruned("ln_structured", [1, 0.5], 1, [0, -2], again=True),
    pruned("remove", again=True),
    Case(
        global_unstructured,
        WEIGHT,
        floats((5,), requires_grad=False),
        [None, *like(1)],
        [7, 0.5],
        name="nn.utils.prune.global_unstructured",
        reads=True,
    ),
    Case("nn.utils.parameters_to_vector", tuple(floats((2, 3), (), (0,), (2,))), contiguous=True),
    Case(
        vector_to_parameters,
        floats((9,), (10,)) + typed("float64", (9,)),
        name="nn.utils.vector_to_parameters",
    ),
    # Bad input.
    Refused(IndexError, "range", weight_norm, WEIGHT, dim=3, name="nn.utils.weight_norm"),
    Refused(
        ValueError,
        "positive",
        spectral_norm,
        WEIGHT,
        n_power_iterations=0,
        name="nn.utils.spectral_norm",
    ),
    Refused(
        RuntimeError,
        "of 9",
        vector_to_parameters,
        floats((8,)),
        name="nn.utils.vector_to_parameters",
    ),
    bad_pruning(ValueError, "amount=", "l1_unstructured", WEIGHT, [-1, 1.5, 25]),
    bad_pruning(TypeError, "amount", "random_unstructured", WEIGHT, "half"),
    bad_pruning(ValueError, "importance_scores", "l1_unstructured", WEIGHT, 1, floats((24,))),
    bad_pruning(ValueError, "2 dimensions", "random_structured", floats((3,)), 1, 0),
    bad_pruning(IndexError, "range", "ln_structured", WEIGHT, 1, 2, 3),
    bad_pruning(ValueError, "mask has shape", "custom_from_mask", WEIGHT, bools((2,))),
    bad_pruning(ValueError, "not applied", "remove", WEIGHT),
]
