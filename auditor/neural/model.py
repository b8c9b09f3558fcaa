"""A method's network while it is trained, and once it predicts."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from auditor.api import Arrays, Context, Dataset, Floats, Model, Rows, Task
from auditor.api.stats import log_shares, margin_from_logs, prediction_from_margin
from auditor.neural.devices import CPU, BatchSize, choose_device, seeded
from auditor.neural.inputs import Inputs, Layout
from auditor.neural.objective import Batch, Objective
from auditor.neural.schedule import Schedule, row_weights, scaled_target, target_scaling
from auditor.neural.training import Reader, in_batches, tensors, train_network

_SAMPLE_ROWS = 1024
# While predicting. A trunk that embeds each column holds far more for each row.
_ROWS_AT_ONCE, _EMBEDDED_ROWS_AT_ONCE = 4096, 256


class Predictor(nn.Module):
    """A trunk, and a linear head on its `width` features. It starts as the constant predictor,
    which is where a few rows should leave it."""

    def __init__(self, trunk: nn.Module, width: int, start: Floats, rows_at_once: int) -> None:
        super().__init__()
        self.trunk, self.head = trunk, nn.Linear(width, len(start))
        self.rows_at_once = rows_at_once
        with torch.no_grad():
            self.head.weight.zero_()
            self.head.bias.copy_(torch.from_numpy(start))

    def features(self, table: Tensor) -> Tensor:
        features: Tensor = self.trunk(table)
        return features

    def forward(self, table: Tensor) -> Tensor:
        scores: Tensor = self.head(self.features(table))
        return scores

    def over_rows(self, function: Callable[..., Tensor], *arrays: Floats) -> Tensor:
        """`function` of these arrays, a batch of rows at a time, on this network's device."""
        rows, batch = np.arange(len(arrays[0])), BatchSize(self.rows_at_once)
        return in_batches(function, _reader(*arrays), rows, batch, self.head.weight.device)


@dataclass(frozen=True)
class NetworkModel(Model):
    """`y_mean` and `y_sd` undo `scaled_target`."""

    inputs: Inputs
    network: Predictor
    task: Task
    y_mean: float
    y_sd: float

    def predict(self, rows: Rows) -> Arrays:
        hidden = self.network.over_rows(self.network.features, self.inputs.table(rows))
        scores = self.network.head(hidden).detach().cpu().numpy().astype(float)
        if self.task.link == "log":
            scores = self.y_mean * np.exp(scores)
        elif self.task.link == "identity":
            scores = self.y_mean + self.y_sd * scores
        prediction = prediction_from_margin(scores, len(self.task.classes))
        return {"prediction": prediction, "features": hidden.cpu().numpy()}


class Trainer:
    """One fit: the training `rows`, their `table` of inputs, and the `network`."""

    def __init__(
        self,
        rows: Dataset,
        inputs: Inputs,
        table: Floats,
        make_trunk: Callable[[Layout], nn.Module],
        schedule: Schedule,
        reads_levels: bool,
        context: Context,
    ) -> None:
        self.rows, self.inputs, self.table = rows, inputs, table
        self.schedule, self.context = schedule, context
        start = np.zeros(1)
        if rows.classes:
            shares = log_shares(rows.y, len(rows.classes), row_weights(rows))
            start = margin_from_logs(shares[None])[0]
        drawn = np.random.default_rng(context.seed).permutation(len(rows))[:_SAMPLE_ROWS]
        layout = Layout(len(inputs.centre), inputs.levels, torch.from_numpy(table[drawn]))
        # Parameters are drawn on the CPU, so that a seed gives the same start on every device.
        with CPU, seeded(context.seed):
            trunk = make_trunk(layout).eval()
            width = trunk(layout.sample[:2]).shape[1]
            at_once = _EMBEDDED_ROWS_AT_ONCE if reads_levels else _ROWS_AT_ONCE
            self.network = Predictor(trunk, width, start, at_once)
        # A batch meets each weight once, or once for each column where those are embedded.
        uses = schedule.batch * (layout.columns if reads_levels else 1)
        weights = sum(each.numel() for each in self.network.parameters())
        self.network.to(choose_device(context, uses * weights))

    def run(self, objective: Objective | None = None, schedule: Schedule | None = None) -> None:
        """Train on from where the network is: by default on the mean loss, as the settings say."""
        objective = Objective(self.rows.task) if objective is None else objective
        read, schedule = _reader(self.table), schedule or self.schedule
        train_network(self.network, read, self.rows, objective, schedule, self.context)

    def whole_batch(self) -> Batch:
        """Every training row, as the network now scores it."""
        scores, weight = self.network.over_rows(self.network, self.table), row_weights(self.rows)
        y, environment = tensors(
            (scaled_target(self.rows), self.rows.environment.copy()), scores.device
        )
        weights = None if weight is None else torch.as_tensor(weight, device=scores.device)
        return Batch(scores, y, environment, weights)

    def fade(self, factors: Floats) -> None:
        """From now on, multiply each input by its factor."""
        self.inputs = replace(self.inputs, scale=self.inputs.scale * factors)
        self.table = self.inputs.table(self.rows)

    def model(self) -> NetworkModel:
        return NetworkModel(self.inputs, self.network, self.rows.task, *target_scaling(self.rows))


def _reader(*arrays: Floats) -> Reader:
    return lambda chosen: tuple(array[chosen] for array in arrays)
