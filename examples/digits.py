"""Train a small CNN on 8x8 handwritten digits: first eagerly, then as a Graph with accumulation.

The data is scikit-learn's copy of the UCI set by E. Alpaydin and C. Kaynak.
"""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from tqdm import tqdm

import oneflow as flow
from oneflow import nn
from oneflow.utils.data import DataLoader, TensorDataset

EPOCHS = 8


def load_data():
    digits = load_digits()
    images = (digits.images[:, None] / 16).astype("float32")
    parts = train_test_split(images, digits.target, stratify=digits.target, random_state=0)
    train_x, test_x, train_y, test_y = map(flow.tensor, parts)
    return TensorDataset(train_x, train_y), TensorDataset(test_x, test_y)


def block(inputs, outputs):
    convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


class TrainGraph(nn.Graph):
    def __init__(self, model, criterion, steps):
        super().__init__()
        self.model, self.criterion = model, criterion
        optimizer = flow.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
        self.add_optimizer(
            optimizer, lr_sch=flow.optim.lr_scheduler.CosineDecayLR(optimizer, steps)
        )
        self.config.set_gradient_accumulation_steps(4)

    def build(self, images, labels):
        loss = self.criterion(self.model(images), labels)
        loss.backward()
        return loss


def train(name, step, loader):
    before = flow.engine.statistics()
    with tqdm(total=EPOCHS * len(loader), desc=name, unit="step") as progress:
        for _ in range(EPOCHS):
            for images, labels in loader:
                loss = step(images, labels)
                progress.set_postfix(loss=f"{loss.numpy().mean():.3f}", refresh=False)
                progress.update()
    spent = flow.engine.statistics() - before
    print(f"{name}: {progress.n} steps, {spent.compiles} compiled, {spent.launches} fused launches")


def main():
    flow.manual_seed(0)
    train_set, test_set = load_data()
    model = nn.Sequential(
        block(1, 16),
        block(16, 32),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Dropout(0.2),
        nn.Linear(512, 10),
    )
    criterion = nn.CrossEntropyLoss()
    optimizer = flow.optim.AdamW(model.parameters(), lr=3e-3, weight_decay=0.01)

    def eager_step(images, labels):
        loss = criterion(model(images), labels)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss

    train("eager", eager_step, DataLoader(train_set, 32, shuffle=True, drop_last=True))
    loader = DataLoader(train_set, 128, shuffle=True, drop_last=True)
    train("Graph", TrainGraph(model, criterion, EPOCHS * len(loader)), loader)

    model.eval()
    images, labels = test_set.tensors
    with flow.no_grad():
        accuracy = (model(images).argmax(dim=1) == labels).float().mean().item()
    print(f"test accuracy: {accuracy:.1%}")


if __name__ == "__main__":
    main()
