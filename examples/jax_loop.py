"""Train an ofjax module on handwritten digits in a hand-written jax.jit loop, with optax."""

import jax
import numpy as np
import optax
from sklearn.datasets import load_digits

import oneflow as flow

nn = flow.nn
EPOCHS, BATCH, TRAINING_SIZE = 10, 50, 1500


def main():
    images, labels = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(labels))
    images, labels = images[order].astype(np.float32) / 16, labels[order]

    flow.manual_seed(0)
    model = nn.Sequential(
        nn.Linear(64, 128), nn.BatchNorm1d(128), nn.ReLU(), nn.Dropout(0.2), nn.Linear(128, 10)
    )
    apply, state = flow.interop.pure(model)
    optimizer = optax.adam(5e-3)

    @jax.jit
    def step(state, moments, key, x, y):
        def loss(params):
            logits, new = apply(state | {"params": params}, key, x)
            return optax.softmax_cross_entropy_with_integer_labels(logits, y).mean(), new

        grads, state = jax.grad(loss, has_aux=True)(state["params"])
        updates, moments = optimizer.update(grads, moments)
        return state | {"params": optax.apply_updates(state["params"], updates)}, moments

    moments, key = optimizer.init(state["params"]), jax.random.key(0)
    for start in [*range(0, TRAINING_SIZE, BATCH)] * EPOCHS:
        key, own = jax.random.split(key)
        rows = slice(start, start + BATCH)
        state, moments = step(state, moments, own, images[rows], labels[rows])

    flow.interop.load_state(model, state)
    guesses = model.eval()(flow.tensor(images[TRAINING_SIZE:])).argmax(1).numpy()
    print(f"test accuracy: {(guesses == labels[TRAINING_SIZE:]).mean():.1%}")


if __name__ == "__main__":
    main()
