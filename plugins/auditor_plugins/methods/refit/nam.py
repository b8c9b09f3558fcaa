"""The paper's neural additive baseline: f_X and f_Z are trained together, in one network."""

import numpy as np
from torch import Tensor, nn

from auditor.api import Context, Dataset, Encoder, Floats, Ints
from auditor.api.confounder_terms import ConfounderTerms
from auditor.api.stats import margin_width, whitening
from auditor.neural.devices import choose_device
from auditor.neural.networks import Architecture, Network
from auditor.neural.objective import Objective
from auditor.neural.schedule import Schedule, target_scaling
from auditor.neural.training import train_network
from auditor_plugins.methods.refit.confounders import Basis
from auditor_plugins.methods.refit.ensemble import CrossFit, Ensemble
from auditor_plugins.methods.refit.family import Family
from auditor_plugins.methods.refit.model import RefitModel
from auditor_plugins.shared.last_layer.layer import Readout
from auditor_plugins.shared.learned_features import LearnedFeatures, ScanScaling

# As in the backbones `mlp` and `cnn`, so that the refit and this differ only in their fitting.
_WIDTH, _WEIGHT_DECAY, _PATIENCE = 64, 0.01, 8
_FOR_TABLES, _FOR_SCANS = (128, 3e-3), (32, 1e-3)
# Adam moves each weight at one pace. f_X has thousands, so f_Z's few are scaled to keep up.
_GAIN = 10.0


class _Additive(nn.Module):
    """The scores of `network`, plus a linear function of the confounders' white terms."""

    def __init__(self, network: Network, terms: int) -> None:
        super().__init__()
        self.network = network
        self.gamma = nn.Parameter(self.head.weight.new_zeros(terms, self.head.out_features))

    @property
    def head(self) -> nn.Linear:
        return self.network.head

    def forward(self, terms: Tensor, *inputs: Tensor) -> Tensor:
        scores: Tensor = self.network(*inputs) + terms @ self.gamma
        return scores


def fit_additive_network(
    train: Dataset,
    terms: ConfounderTerms,
    features: int,
    steps: int,
    learning_rate: float | None,
    most_voxels: int,
    context: Context,
) -> RefitModel:
    """It learns from the rows in which every confounder is known, and predicts as a refit does."""
    known = train.take(terms.complete(train.z))
    encoder = Encoder.fit(known.x)
    scaling = ScanScaling.fit(known.arrays, most_voxels) if known.arrays else None
    architecture = Architecture(
        columns=encoder.width,
        volume=scaling.grid.blocks if scaling else (),
        hidden=(features,) if scaling else (_WIDTH, features),
        outputs=margin_width(len(train.classes)),
    )
    batch, rate = _FOR_SCANS if scaling else _FOR_TABLES
    device = choose_device(context, batch * architecture.multiplications_in_a_row)
    learned = LearnedFeatures(encoder, scaling, Network(architecture, context.seed).to(device))

    basis = terms.basis(known.z)
    basis -= basis.mean(axis=0)
    white = _GAIN * whitening(basis)
    columns, read_inputs = (basis @ white).astype(np.float32), learned.reader(known)

    def read(rows: Ints) -> tuple[Floats, ...]:
        return columns[rows], *read_inputs(rows)

    schedule = Schedule(steps, batch, learning_rate or rate, _WEIGHT_DECAY, _PATIENCE)
    both = _Additive(learned.network, columns.shape[1])
    train_network(both, read, known, Objective(train.task), schedule, context)

    weights, offset, gamma = (
        each.detach().cpu().double().numpy()
        for each in (both.head.weight.T, both.head.bias, both.gamma)
    )
    # The network learned a standardised number, or a count over its mean.
    family = Family("softmax" if len(train.classes) > 2 else train.task.link)
    mean, deviation = target_scaling(known)
    spread = deviation if family.link == "identity" else 1.0
    if family.link == "log":
        offset = offset + np.log(mean or 1)
    gamma = spread * white @ gamma
    offset = offset - terms.basis(known.z).mean(axis=0) @ gamma

    hidden = learned.transform(train)
    ensemble = Ensemble("cnn" if scaling else "mlp", (learned,), (hidden.shape[1],))
    fold = np.zeros(len(train), dtype=int)
    whole = CrossFit(ensemble, hidden, fold, train.unit, context, train.weight)
    gamma = gamma if family.link == "softmax" else gamma[:, 0]
    readout = Readout(spread * weights, offset)
    return RefitModel.of(whole, family, readout, Basis.of(terms, train), gamma, train)
