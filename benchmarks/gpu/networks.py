"""The choice of a device, and the training loop with each network and loss, beside the CPU."""

from dataclasses import dataclass, replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import torch
from torch import nn

from auditor.neural.alignment import AlignmentLoss, gaussian_kernel, moment_kernel
from auditor.neural.devices import CPU, BatchSize, choose_device, seeded, trial
from auditor.neural.group_losses import WorstGroupLoss
from auditor.neural.invariance import IrmLoss, VrexLoss
from auditor.neural.networks import Architecture, Network
from auditor.neural.objective import Objective
from auditor.neural.placement import NUMBERS_WORTH_A_GPU
from auditor.neural.resnet import STAGES, ResNet
from auditor.neural.schedule import Schedule, scaled_target
from auditor.neural.training import in_batches, train_on_folds
from benchmarks.gpu.measuring import Context, host_waits, timed
from benchmarks.races.timing import Line

LOSSES = {
    "mean loss": lambda rows: Objective(rows.task),
    "coral": lambda rows: AlignmentLoss(rows, 1, moment_kernel),
    "mmd": lambda rows: AlignmentLoss(rows, 1, gaussian_kernel),
    "groupdro": lambda rows: WorstGroupLoss(rows.task, rows.environment, 0.01),
    "irm": lambda rows: IrmLoss(rows, 1),
    "vrex": lambda rows: VrexLoss(rows, 1),
}
_COLUMNS = 16
_FEW_STEPS = 3
# Half precision takes other steps, so a card need only remove most of the loss that the CPU does.
_LEAST_GAIN = 0.8


@dataclass(frozen=True)
class Exercise:
    """One training. With a `volume`, the target shows only in the scans' brightness."""

    name: str
    steps: int
    batch: int = 128
    rate: float = 3e-3
    hidden: tuple[int, ...] = (64, 32)
    volume: tuple[int, ...] = ()
    resnet: bool = False
    link: str = "logit"
    classes: int = 2
    weighted: bool = False
    loss: str = "mean loss"

    def draw(self):
        """As much of a `Dataset` as the loop reads, and the network's inputs."""
        random, count = np.random.default_rng(0), self.batch * 6 // 5 + 200
        table = random.standard_normal((count, _COLUMNS), np.float32)
        signal, inputs = table[:, 0].copy(), [table]
        if self.volume:
            table[:, 0], scans = 0, random.standard_normal((count, *self.volume), np.float32)
            inputs.append((scans.T + signal).T)
        y = {
            "identity": signal,
            "log": random.poisson(np.exp(signal)),
            "logit": np.digitize(signal, np.linspace(-1, 1, self.classes + 1)[1:-1]),
        }[self.link]
        rows = SimpleNamespace(
            y=y,
            weight=random.uniform(0.5, 2, count) if self.weighted else None,
            environment=random.integers(3, size=count),
            task=SimpleNamespace(link=self.link),
        )
        return rows, lambda chosen: tuple(each[chosen] for each in inputs)

    def network(self, device):
        if self.resnet:
            return _Tuned(len(self.volume), device)
        outputs = self.classes if self.classes > 2 else 1
        sizes = {"columns": _COLUMNS, "volume": self.volume, "hidden": self.hidden}
        return Network(Architecture(**sizes, outputs=outputs), seed=0).to(device)

    def train(self, network, rows, read):
        """The notes that it leaves."""
        schedule = Schedule(self.steps, self.batch, self.rate, 0.01, patience=8)
        fold, context = np.arange(len(rows.y)) % 6, Context("auto")
        train_on_folds(network, read, rows, fold, LOSSES[self.loss](rows), schedule, context)
        return context.notes


class _Tuned(nn.Module):
    """A small ResNet with random weights, all of which learn, under a linear head."""

    def __init__(self, dimensions, device, width=16):
        super().__init__()
        layers = {("conv1", "bn1"): 1}
        layers |= {(f"layer1.0.conv{at}", f"layer1.0.bn{at}"): width for at in (1, 2)}
        weights = {}
        with seeded(0):
            for (convolution, norm), inputs in layers.items():
                kernel = torch.empty(width, inputs, *[3] * dimensions)
                weights[f"{convolution}.weight"] = nn.init.kaiming_normal_(kernel)
                weights |= {f"{norm}.{n}": torch.ones(width) for n in ("weight", "running_var")}
                weights |= {f"{norm}.{n}": torch.zeros(width) for n in ("bias", "running_mean")}
            self.head = nn.Linear(width, 1).to(device)
        self.trunk = ResNet(weights, device, STAGES)

    def features(self, table, scans):
        return self.trunk(scans[:, None])

    def forward(self, table, scans):
        return self.head(self.features(table, scans))


def checks(device):
    rehearsal = device.type == "cpu"
    plain = Exercise("Perceptron", steps=10 if rehearsal else 200)
    # A head at 4 mm.
    volume, wide = ((6, 6, 6), 64) if rehearsal else ((40, 48, 34), 1024)
    scans = replace(plain, steps=plain.steps // 2, batch=32, rate=1e-3, volume=volume, hidden=(32,))
    exercises = [
        plain,
        replace(plain, name="Perceptron, numbers", link="identity"),
        replace(plain, name="Perceptron, counts", link="log"),
        replace(plain, name="Perceptron, three classes", classes=3),
        *(replace(plain, name=f"Weighted, {loss}", loss=loss, weighted=True) for loss in LOSSES),
        # Either side of the size at which "auto" turns to a GPU.
        *(
            replace(plain, name=f"Perceptron, two layers of {width}", hidden=(width, width))
            for width in (wide // 8, wide // 4, wide)
        ),
        replace(scans, name=f"`cnn`, {' × '.join(map(str, volume))}"),
        replace(scans, name="ResNet of slices", resnet=True, volume=volume[:2]),
        replace(scans, name="ResNet of volumes", resnet=True, volume=volume, batch=8),
    ]
    return [choice_of_device, *(partial(training, each) for each in exercises)]


def choice_of_device(device):
    fault = trial(device.type)
    sizes = NUMBERS_WORTH_A_GPU - 1, NUMBERS_WORTH_A_GPU
    asked = "cpu" if device == CPU else "auto"
    small, large = (choose_device(Context(asked), numbers) for numbers in sizes)
    result = fault or f"small on {small}, large on {large}"
    met = not fault and (small, large) == (CPU, device)
    return Line("The trial, and the choice of a device", "", "", result, "", met)


def training(exercise, device):
    rows, read = exercise.draw()

    def mean_loss(network, on):
        scores = in_batches(network, read, np.arange(len(rows.y)), BatchSize(64), on).cpu()
        losses = Objective(rows.task).row_losses(scores, torch.as_tensor(scaled_target(rows)))
        return float(losses.mean())

    def pace_and_gain(on):
        # The first steps load the device's libraries.
        replace(exercise, steps=_FEW_STEPS).train(exercise.network(on), rows, read)
        network = exercise.network(on)
        before = mean_loss(network, on)
        # Patience may end it sooner, so the batches are counted.
        sizes = []

        def counted(chosen):
            sizes.append(len(chosen))
            return read(chosen)

        taken = timed(partial(exercise.train, network, rows, counted), on)[0]
        return f"{sum(sizes) / taken:,.0f} rows a second", before - mean_loss(network, on)

    def waits(steps):
        brief = replace(exercise, steps=steps)
        return host_waits(partial(brief.train, exercise.network(device), rows, read), device)

    (ours, gain), (theirs, expected) = pace_and_gain(device), pace_and_gain(CPU)
    result, target = f"{gain / expected:.0%} of the CPU's gain", f"{_LEAST_GAIN:.0%}"
    met = gain >= _LEAST_GAIN * expected > 0
    # Both validate once, so what they differ by is the steps' own.
    few, more = waits(_FEW_STEPS), waits(2 * _FEW_STEPS)
    if few is not None:
        result += f", {(more - few) / _FEW_STEPS:.1f} host waits a step"
        target, met = f"{target}, no wait", met and more <= few
    return Line(exercise.name, ours, f"CPU, {theirs}", result, target, met)
