"""The network of the backbone `mlp`, in numpy.

The default refit of a table trains it for every fold of every split. It is so small that loading
torch takes longer than a whole audit's training, and that a GPU would only wait for the host.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from auditor.api import Context, Dataset, Encoder, FeatureMap, Floats, Ints, ModelState, Rows
from auditor.api.stats import margin_width
from auditor.neural.schedule import (
    LARGEST_GRADIENT,
    MOMENTUM,
    MOMENTUM_OF_SQUARES,
    Schedule,
    adam_step,
    row_weights,
    scaled_target,
    split_rows,
    steps_between_checks,
    validation_folds,
)
from auditor_plugins.shared.last_layer.arrays import weigh
from auditor_plugins.shared.last_layer.links import Link, means_and_losses

Dense = tuple[Floats, Floats]
"""A layer's weights (outputs, inputs) and biases (outputs, 1). Its inputs are (inputs, rows)."""


@dataclass(frozen=True)
class PerceptronFeatures(FeatureMap):
    """The last hidden layer, and then the encoded covariates. The last of `layers` reads both."""

    encoder: Encoder
    layers: Sequence[Dense]

    @classmethod
    def fit(
        cls, train: Dataset, hidden: tuple[int, ...], schedule: Schedule, context: Context
    ) -> Self:
        encoder = Encoder.fit(train.x)
        outputs = margin_width(len(train.classes))
        shapes = [*pairwise((encoder.width, *hidden)), (hidden[-1] + encoder.width, outputs)]
        weights = _trained(shapes, encoder.transform(train.x), train, schedule, context)
        return cls(encoder, as_layers(weights, shapes))

    def transform(self, rows: Rows) -> Floats:
        return forward(self.layers, self.encoder.transform(rows.x).T)[0][-1].T

    def state(self) -> ModelState:
        """In the layout of `LearnedFeatures`, so that `restore` also reads what `nam` saves."""
        architecture = {
            "columns": self.encoder.width,
            "hidden": [len(biases) for _, biases in self.layers[:-1]],
            "outputs": len(self.layers[-1][1]),
        }
        tensors: dict[str, Floats] = {}
        for name, (weights, biases) in zip(_names(len(self.layers) - 1), self.layers, strict=True):
            tensors |= {f"{name}.weight": weights, f"{name}.bias": biases[:, 0]}
        encoder = self.encoder.model_dump(mode="json")
        return ModelState({"architecture": architecture, "encoder": encoder}, tensors)

    @classmethod
    def restore(cls, state: ModelState) -> Self:
        saved, tensors = state.description, state.tensors
        names = _names(len(saved["architecture"]["hidden"]))
        layers = [(tensors[f"{name}.weight"], tensors[f"{name}.bias"][:, None]) for name in names]
        return cls(Encoder(**saved["encoder"]), layers)


def _names(hidden: int) -> list[str]:
    return [*(f"trunk.{2 * number}" for number in range(hidden)), "head"]


def as_layers(vector: Floats, shapes: Sequence[tuple[int, int]]) -> list[Dense]:
    """Views of one vector of parameters, for layers with these numbers of inputs and outputs."""
    sizes = [size for inputs, outputs in shapes for size in (inputs * outputs, outputs)]
    parts = iter(np.split(vector, np.cumsum(sizes)[:-1]))
    return [(next(parts).reshape(shape[::-1]), next(parts)[:, None]) for shape in shapes]


def forward(layers: Sequence[Dense], table: Floats) -> tuple[list[Floats], list[Floats]]:
    """What each layer reads, and the sigmoids s of the hidden layers' SiLU, a × s(a)."""
    inputs, sigmoids = [table], list[Floats]()
    for weights, biases in layers[:-1]:
        sums = weights @ inputs[-1]
        sums += biases
        sigmoids.append(0.5 + 0.5 * np.tanh(0.5 * sums))
        inputs.append(sums * sigmoids[-1])
    inputs[-1] = np.concatenate([inputs[-1], table])
    return inputs, sigmoids


def loss_and_gradient(
    layers: Sequence[Dense],
    table: Floats,
    y: Floats,
    link: Link,
    row_weights: Floats | None,
    gradients: Sequence[Dense] = (),
) -> float:
    """Half the mean deviance of `y` (outputs, rows). Its gradient is written to any `gradients`."""
    inputs, sigmoids = forward(layers, table)
    means, losses = means_and_losses(layers[-1][0] @ inputs[-1] + layers[-1][1], y, link)
    errors = weigh(means - y, row_weights) / y.shape[1]
    for number in reversed(range(len(gradients))):
        np.matmul(errors, inputs[number].T, out=gradients[number][0])
        errors.sum(axis=1, keepdims=True, out=gradients[number][1])
        if number:
            sigmoid = sigmoids[number - 1]
            # The SiLU's slope is s + a s (1 − s).
            slope = sigmoid + inputs[number][: len(sigmoid)] * (1 - sigmoid)
            errors = np.dot(layers[number][0][:, : len(sigmoid)].T, errors) * slope
    return float(weigh(losses, row_weights).sum() / y.shape[1])


def _trained(
    shapes: Sequence[tuple[int, int]],
    table: Floats,
    train: Dataset,
    schedule: Schedule,
    context: Context,
) -> Floats:
    """The parameters that validated best, under AdamW on minibatches."""
    random, outputs = np.random.default_rng(context.seed), shapes[-1][1]
    rows, held_back = split_rows(validation_folds(train, context.seed), random)
    target, weight = scaled_target(train)[None], row_weights(train)
    link: Link = "softmax" if outputs > 1 else train.task.link
    if outputs > 1:
        target = (target == np.arange(outputs)[:, None]).astype(np.float32)
    parameters = np.concatenate(
        [random.uniform(-1, 1, (ins + 1) * outs) / math.sqrt(ins or 1) for ins, outs in shapes],
        dtype=np.float32,
    )
    gradient, mean, squares = np.zeros((3, len(parameters)), np.float32)
    layers, gradients = as_layers(parameters, shapes), as_layers(gradient, shapes)

    def loss(at: Ints, gradients: Sequence[Dense] = ()) -> float:
        own = None if weight is None else weight[at]
        return loss_and_gradient(layers, table[at].T, target[:, at], link, own, gradients)

    batch, rate = min(schedule.batch, len(rows)), schedule.learning_rate
    interval = steps_between_checks(len(rows), batch)
    best, best_loss, waited = None, math.inf, 0
    for step in range(1, schedule.steps + 1):
        loss(random.choice(rows, batch, replace=False, shuffle=False), gradients)
        gradient /= max(1, math.sqrt(gradient @ gradient) / LARGEST_GRADIENT)
        mean += (1 - MOMENTUM) * (gradient - mean)
        squares += (1 - MOMENTUM_OF_SQUARES) * (gradient**2 - squares)
        length, epsilon = adam_step(rate, step)
        parameters *= 1 - rate * schedule.weight_decay
        parameters -= length * mean / (np.sqrt(squares) + epsilon)
        if step % interval and step < schedule.steps:
            continue
        context.progress(step / schedule.steps)
        waited += 1
        if (latest := loss(held_back)) < best_loss:
            best, best_loss, waited = parameters.copy(), latest, 0
        elif waited == schedule.patience:
            break
    if best is None:
        raise FloatingPointError("Training gave no finite loss. Lower the learning rate.")
    return best
