"""The method `refit`, and its baselines `uncontrolled`, `posthoc` and `nam`.

After Pfeuffer, Rane, Ritter and Greven, "Controlling for Omitted Variable Bias in Deep Neural
Networks". The module `nam` imports torch, so it is imported only once a job runs.
"""

from copy import copy
from dataclasses import replace
from pathlib import Path

import pandas as pd

from auditor.api import (
    WITH_SURVIVAL,
    Context,
    Dataset,
    InputError,
    Method,
    Model,
    ModelState,
    Needs,
    Option,
    Outline,
    Source,
    count_distinct,
    format_names,
    hookimpl,
)
from auditor.api.confounder_terms import FEWEST_ROWS_OF_A_LEVEL, ConfounderTerms, LevelTerm
from auditor.api.formats import capitalised
from auditor.neural.backbone_choice import AUTOMATIC
from auditor.neural.placement import may_use_gpu
from auditor_plugins.methods.refit.model import PosthocModel, RefitModel, UncontrolledModel
from auditor_plugins.methods.refit.settings import (
    AdditiveNetworkSettings,
    LayerSettings,
    PosthocSettings,
    RefitSettings,
)
from auditor_plugins.shared.ages import names_age
from auditor_plugins.shared.references import CONTROL_VARIABLES

_FEWEST_TO_BALANCE = 30
# Jobs are placed before their rows are counted, so a table is taken to have this many.
_MANY_ROWS = 30_000


class LayerMethod(Method):
    """A last layer on a backbone's features."""

    uses_torch = True
    settings: LayerSettings

    def loads_torch(self, study: Outline, context: Context) -> bool:
        if may_use_gpu(context, _MANY_ROWS * study.covariates, float64=True):
            return True
        backbone = self.settings.in_force(context).backbone
        return study.images if backbone == AUTOMATIC else context.backbone(backbone).uses_torch


class Refit(LayerMethod):
    """Learns features, then fits the last layer again with the confounders beside them, so that
    the inputs get no credit for a confounder's own effect."""

    id = "refit"
    title = "Last-layer refit"
    family = "Confounder control"
    needs = Needs(WITH_SURVIVAL, weights=True)
    brings = contains = ("uncontrolled",)
    controls_confounders = True
    can_save = True
    how = (
        "A backbone learns features without seeing the confounders. A ridge-penalised last layer "
        "is then fitted together with a spline or level effect for each confounder, on other rows "
        "if the backbone learned from the target. What is scored is the marginalised prediction: "
        "the average over a population's confounders, which does not use the row's own. Several "
        "classes have a softmax layer, and ordered grades have cumulative logits. A time to an "
        "event is fitted as the outcome at the horizon, with weights for censoring."
    )
    assumes = (
        "The effects of inputs and confounders add on the link scale, alike at every cut between "
        "ordered grades, and confounders are measured without error. The prediction gives up the "
        "confounders' own signal, so it can score below an uncontrolled model where they relate to "
        "the target as in training."
    )
    references = (CONTROL_VARIABLES,)
    settings: RefitSettings
    _diagnoses = True

    @classmethod
    def by_default(cls, study: Outline) -> bool:
        return study.confounders > 0 or study.images

    def fit(self, train: Dataset, context: Context) -> RefitModel:
        terms = self.settings.terms(train)
        _note_unknown(train, terms, context, "the refit", "last layer")
        crossfit = self.settings.crossfit(train, context)
        balance = self._balances(train, context)
        model = RefitModel.fit(crossfit, train, terms, balance, self._diagnoses)
        return self._with_population(model, context)

    def without_diagnostics(self) -> Method:
        method = copy(self)
        method._diagnoses = False
        return method

    def restore(self, state: ModelState, context: Context) -> Model:
        """The saved population stands, unless the settings name another."""
        model = RefitModel.restore(state, context)
        if self.settings.population == "balanced" and model.balanced is None:
            raise InputError("A balanced population must be chosen when the model is fitted.")
        return self._with_population(model, context)

    def _balances(self, train: Dataset, context: Context) -> bool:
        """Classes need no such step: sampling by the outcome changes no odds ratio."""
        own, roles = self.settings, train.roles
        if own.population == "balanced" and train.classes:
            raise InputError(
                "A balanced population is for a numeric target. Classes need none.",
                Option("refit.population", ("auto",)),
            )
        if own.population_file or train.z.columns.empty or train.classes:
            return False
        if own.population == "balanced":
            reason = "as was asked"
        elif own.population != "auto" or count_distinct(train.unit) < _FEWEST_TO_BALANCE:
            return False
        elif train.arrays is not None and names_age(roles.target):
            reason = "since age causes the scans"
        elif train.arrays is None and set() < set(train.x.columns) <= set(roles.anti_causal):
            reason = "since every input is tagged as caused by the target"
        else:
            return False
        context.note(
            "The refit's marginalised prediction is for a population in which the confounders are "
            f"unrelated to the target, {reason}. refit.population=training gives the plain average."
        )
        return True

    def _with_population(self, model: RefitModel, context: Context) -> RefitModel:
        if self.settings.population_file or self.settings.population in ("training", "predicted"):
            model = replace(model, balanced=None)
        if path := self.settings.population_file:
            context.note(
                f'The refit averages over the confounders in "{path.name}", whose rows all count '
                "the same."
            )
            z = _read_population(path, model.confounder_effect.terms, context)
            return replace(model.over(z), follows_rows=False)
        if self.settings.population == "predicted":
            context.note("The refit averages over the confounders of the rows being predicted.")
            return replace(model, follows_rows=True)
        return model


class Uncontrolled(LayerMethod):
    """The refit's features and last layer with no confounder: the ordinary model."""

    id = "uncontrolled"
    title = "Ordinary model"
    family = "Confounder control"
    needs = Needs(WITH_SURVIVAL, weights=True)
    can_save = True
    how = (
        "A backbone's features with a ridge-penalised last layer, as in the refit, but with no "
        "term for any confounder. It stands for an ordinary model."
    )
    assumes = "If the inputs reveal a confounder, they are credited with its effect."
    references = (CONTROL_VARIABLES,)
    settings: LayerSettings

    def fit(self, train: Dataset, context: Context) -> Model:
        return UncontrolledModel.fit(self.settings.crossfit(train, context), train)

    def restore(self, state: ModelState, context: Context) -> Model:
        return UncontrolledModel.restore(state, context)


class Posthoc(LayerMethod):
    """The uncontrolled model, less the part of its score that the confounders explain. A common
    remedy that leaves the bias in: use it only for comparison."""

    id = "posthoc"
    title = "Post-hoc orthogonalisation"
    family = "Confounder control"
    needs = Needs(WITH_SURVIVAL, confounders=1, weights=True)
    how = (
        "The uncontrolled model's score, less its projection on the confounders. Nothing is fitted "
        "again."
    )
    assumes = (
        "It removes what acts through the inputs along with the bias, and what remains is still "
        "biased. It serves only for comparison."
    )
    references = (CONTROL_VARIABLES,)
    settings: PosthocSettings

    def fit(self, train: Dataset, context: Context) -> Model:
        crossfit = self.settings.crossfit(train, context)
        return PosthocModel.fit(crossfit, train, self.settings.terms(train))


class AdditiveNetwork(Method):
    """A network of the inputs and a term for each confounder, trained together. It needs more rows
    than the refit to tell their effects apart: use it for comparison."""

    id = "nam"
    title = "Neural additive model"
    family = "Confounder control"
    needs = Needs(WITH_SURVIVAL, confounders=1, weights=True)
    uses_torch = True
    can_save = True
    how = (
        "A perceptron, or for scans a convolutional network, is trained end to end beside a spline "
        "or level effect for each confounder. As for the refit, what is scored is the prediction "
        "averaged over the training rows' confounders."
    )
    assumes = (
        "The effects of inputs and confounders add on the link scale. A network that can read a "
        "confounder from the inputs may take up its effect before the confounder's own term does."
    )
    references = (CONTROL_VARIABLES,)
    settings: AdditiveNetworkSettings

    def fit(self, train: Dataset, context: Context) -> Model:
        from auditor_plugins.methods.refit.nam import fit_additive_network

        own, terms = self.settings, self.settings.terms(train)
        _note_unknown(train, terms, context, "the additive network", "training")
        return fit_additive_network(
            train, terms, own.features, own.steps, own.learning_rate, own.most_voxels, context
        )

    def restore(self, state: ModelState, context: Context) -> Model:
        return RefitModel.restore(state, context)


def _note_unknown(
    train: Dataset, terms: ConfounderTerms, context: Context, method: str, stage: str
) -> None:
    if lost := [name for name in train.z.columns if name not in terms.columns]:
        context.note(
            f"{capitalised(method)} could not control for {format_names(lost)}: too few training "
            f"rows have a value, or a level that is shared by at least {FEWEST_ROWS_OF_A_LEVEL} "
            "rows."
        )
    for term in terms.terms:
        if not term.known(train.z[term.column]).all():
            fault = "is missing"
            if isinstance(term, LevelTerm):
                fault += f" or has a level with under {FEWEST_ROWS_OF_A_LEVEL} training rows"
            context.note(
                f'Rows in which "{term.column}" {fault} were left out of {method}\'s {stage}. '
                "Their prediction is the marginalised one."
            )


def _read_population(path: Path, terms: ConfounderTerms, context: Context) -> pd.DataFrame:
    """A table's column for each of the confounders in `terms`."""
    cells = context.read_table(Source(files=(path,))).cells
    if absent := [name for name in terms.columns if name not in cells.columns]:
        raise InputError(
            f'The population table "{path.name}" has no column {format_names(absent)}. It needs '
            "one for each confounder, named as in the data."
        )
    columns = {}
    for term in terms.terms:
        name, known = term.column, term.levels if isinstance(term, LevelTerm) else None
        try:
            values = context.read_column(cells[name], known)
        except InputError as error:
            raise InputError(f'In the population table "{path.name}": {error}') from None
        unread = cells[name][values.isna()].astype("string")
        if known is not None:
            values = values.where(values.isin(known))
        elif len(stray := unread[unread.str.contains(r"\d", na=False)]):
            raise InputError(
                f'Column "{name}" of the population table "{path.name}" has '
                f'"{stray.iloc[0]}", which is not a plain number. Correct it, or '
                "leave the cell blank."
            )
        if values.isna().all():
            wanted = "numbers" if known is None else f"the levels {format_names(known)}"
            raise InputError(
                f'Column "{name}" of the population table "{path.name}" has no usable value. '
                f"It should hold {wanted}."
            )
        if blank := int(values.isna().sum()):
            context.note(
                f'In {blank:,} of the {len(values):,} rows of the population table, "{name}" is '
                "blank or a rare or unseen level. They were given the mean effect of the rest."
            )
        columns[name] = values
    return pd.DataFrame(columns, index=cells.index)


@hookimpl
def auditor_methods() -> list[type[Method]]:
    return [Refit, Uncontrolled, Posthoc, AdditiveNetwork]
