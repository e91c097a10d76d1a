"""What rows cannot show of the fused ops and quantisation: dropout, state and overflow."""

import numpy as np
import pytest

import oneflow as flow
from oneflow import _C, nn


@pytest.mark.parametrize(
    "drop",
    [
        lambda x, **options: _C.fused_bias_add_dropout(x / 50, flow.zeros(50), axis=1, **options),
        lambda x, **options: _C.fused_scale_mask_softmax_dropout(x, x > 0, **options)[0],
        lambda x, **options: _C.fused_bias_add_scale_mask_softmax_dropout(x, x, x, **options)[0],
        lambda x, **options: _C.fused_scale_tril_softmax_mask_scale(
            x, diagonal=50, tril_scale_value=1, **options
        )[0],
        lambda x, p, generator: _C.fused_matmul_bias_add_relu_dropout(
            x / 50, [flow.eye(50)], [flow.zeros(50)], True, [p], generator
        ),
    ],
)
def test_fused_dropout_follows_its_rate_and_its_generator(drop):
    first, second = (
        drop(flow.ones(40, 50), p=0.2, generator=flow.Generator().manual_seed(1)).numpy()
        for _ in "12"
    )
    np.testing.assert_array_equal(first, second)
    np.testing.assert_allclose(np.unique(first), [0, 1 / 50 / 0.8], rtol=1e-6)
    assert (first == 0).mean() == pytest.approx(0.2, abs=0.03)


def test_half_precision_scores_are_scaled_without_overflow():
    scores = flow.tensor([6e4, 3e4], dtype=flow.float16)
    assert _C.fused_scale_mask_softmax(scores, scores > 0, scale=8).tolist() == [1, 0]


def test_an_mlp_drops_only_in_training():
    mlp = nn.FusedMLP(2, [3], 4, out_dropout_rate=1.0, skip_final_activation=True)
    assert list(mlp.state_dict()) == ["weight_0", "bias_0", "weight_1", "bias_1"]
    assert not mlp(flow.ones(1, 2)).any() and mlp.eval()(flow.ones(1, 2)).all()


def test_a_graph_moves_the_observers_of_a_convolution_until_they_are_frozen():
    conv = nn.QatConv1d(1, 1, 1, input_quant_momentum=0.5)

    class Step(nn.Graph):
        def __init__(self):
            super().__init__()
            self.conv = conv

        def build(self, x):
            return self.conv(x)

    step, observer = Step(), conv.input_min_max_observer
    step(flow.full((1, 1, 2), 2.0))
    step(flow.full((1, 1, 2), -4.0))
    conv.current_train_step.fill_(2)
    step(flow.full((1, 1, 2), 100.0))
    assert conv.state_dict()["input_min_max_observer.moving_max"].item() == 3
    observer.reset_running_stats()
    assert observer.moving_max.item() == observer.moving_min.item() == 0


def test_the_native_observers_give_the_grid_that_quantization_uses():
    x, grid = flow.tensor([-127.0, 3.4]), ("google", 8, "symmetric")
    state = flow.zeros(1, dtype=flow.int64), flow.zeros(1), flow.zeros(1)
    for found in (
        _C.min_max_observer(x, *grid, True),
        _C.moving_average_min_max_observer(x, *state, True, 9, *grid, 0.9),
    ):
        assert _C.quantization(x, *found, *grid).tolist() == [-127, 3]
