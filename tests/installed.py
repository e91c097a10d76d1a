"""What a new user writes. `.ci/installs` runs it outside the checkout, and has mypy read it."""

from typing import assert_type

import ofjax
import oneflow as flow
import oneflow.nn.functional as F
from oneflow import nn
from oneflow.utils.data import DataLoader, TensorDataset


class Train(nn.Graph):
    def __init__(self, model: nn.Module, optimizer: flow.optim.Optimizer) -> None:
        super().__init__()
        self.model = model
        self.add_optimizer(optimizer)

    def build(self, x: flow.Tensor, y: flow.Tensor) -> flow.Tensor:
        loss = F.mse_loss(self.model(x), y)
        loss.backward()
        return loss


def main() -> None:
    flow.manual_seed(0)
    x, model = assert_type(flow.randn(64, 3), ofjax.Tensor), nn.Linear(3, 1)
    loader = DataLoader(TensorDataset(x, assert_type(ofjax.sum(x, 1, True), flow.Tensor)), 16)
    optimizer = flow.optim.SGD(model.parameters(), lr=0.1)
    graph = Train(model, optimizer)
    for inputs, targets in [*loader] * 10:
        F.mse_loss(model(inputs), targets).backward()
        optimizer.step()
        optimizer.zero_grad()
    for inputs, targets in [*loader] * 10:
        graph(inputs, targets)
    flow.save(model.state_dict(), "model")
    flow.testing.assert_close(flow.load("model")["weight"].detach(), flow.ones(1, 3))


if __name__ == "__main__":
    main()
