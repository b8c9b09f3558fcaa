"""Plugins that use what a check may ask of the engine, and nothing but the API."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from auditor.api import (
    Alteration,
    Check,
    Concern,
    Finding,
    FitRequest,
    FittedTransform,
    Measure,
    Method,
    Model,
    ModelState,
    Needs,
    Section,
    Settings,
    Transform,
    hookimpl,
)


def log(line):
    with Path(os.environ["ASKING_LOG"]).open("a") as file:
        file.write(line + "\n")


def measures(**values):
    return Section(measures=tuple(Measure(name=name, value=v) for name, v in values.items()))


@dataclass(frozen=True)
class Shifted(FittedTransform):
    by: float

    def apply(self, rows):
        assert not hasattr(rows, "y")
        return replace(rows, x=rows.x.assign(x=rows.x["x"] - self.by))

    def state(self):
        return ModelState({}, {"by": np.array([self.by])})


class Centre(Transform):
    """Takes the training mean from "x"."""

    id, title = "centre", "Centre"
    learns_from_target, can_save = False, True

    def fit(self, train, context):
        return Shifted(train.x["x"].mean())

    def restore(self, state, context):
        return Shifted(state.tensors["by"][0])


class Supervised(Centre):
    id, learns_from_target, can_save = "supervised", True, False


@dataclass(frozen=True)
class Line(Model):
    intercept: float

    def predict(self, rows):
        return {"prediction": self.intercept + rows.x["x"].to_numpy()}

    def state(self):
        return ModelState({"intercept": self.intercept}, {})


class EchoSettings(Settings):
    plus: float = 0.0


class Echo(Method):
    """Predicts "x", plus a setting, plus the weighted mean of the target if it has weights."""

    id, title = "echo", "Echo"
    needs, can_save = Needs(weights=True), True
    settings: EchoSettings

    def fit(self, train, context):
        log("fit")
        mean = 0 if train.weight is None else np.mean(train.weight * train.y)
        return Line(float(self.settings.plus + mean))

    def restore(self, state, context):
        return Line(state.description["intercept"])


class Deaf(Echo):
    id, needs = "deaf", Needs()


def only_large(train, new):
    assert not hasattr(new, "y")
    return 7.0 * (train.y > 5)


def doubled(rows):
    return replace(rows, x=2 * rows.x)


def broken(rows):
    raise KeyError("age")


class Variants(Check):
    id, title = "variants", "Variants"

    def requests(self, method):
        return {
            "plain": FitRequest(method),
            "settings": FitRequest(method, settings={"plus": 3}),
            "transforms": FitRequest(method, transforms=("centre",)),
            "weights": FitRequest(method, weights=only_large),
        }

    def fits(self, data, methods):
        return list(self.requests(methods[0]).values())

    def run(self, data, context):
        method = next(iter(context.predictions)).method
        made = {n: r for n, r in self.requests(method).items() if r in context.predictions}
        return measures(**{n: context.predictions[r].scored("ood").mean() for n, r in made.items()})


class Altered(Check):
    id, title = "altered", "Altered"
    alteration = Alteration("doubled", doubled)

    def fits(self, data, methods):
        return [FitRequest(methods[0], alterations=(self.alteration,))]

    def run(self, data, context):
        [own] = context.predictions.values()
        return measures(ratio=np.mean(own.altered("ood", self.alteration.name) / own.scored("ood")))


class BadlyAltered(Altered):
    id, alteration = "badly", Alteration("broken", broken)


class SourceSettings(Settings):
    scale: float = 1.0
    garbled: bool = False


class Garbled:
    def __reduce__(self):
        return int, ("no number",)


class Source(Check):
    id, title = "source", "Source"
    needs = Needs(environments=2)
    settings: SourceSettings

    def analyse(self, data, context):
        log("analysis")
        return Garbled() if self.settings.garbled else len(data) / self.settings.scale

    def run(self, data, context):
        seen = context.analysis(self.id) or self.analyse(data, context)
        return measures(seen=seen).model_copy(update={"workings": seen})


class Builder(Check):
    id, title, order = "builder", "Builder", 101
    builds_on = ("source", "builder")

    def run(self, data, context):
        return measures(seen=context.workings.get("source"))


class Reader(Check):
    id, title = "reader", "Reader"
    uses = ("source",)

    def run(self, data, context):
        return measures(seen=context.analysis("source"))


class SecondReader(Reader):
    id = "second"


class Inputs(Check):
    id, title = "inputs", "Inputs"
    sees_transforms = True

    def run(self, data, context):
        return measures(rows=len(data), trained_mean=data.x["x"][data.environment == 0].mean())


class Groups(Check):
    id, title = "groups", "Groups"
    needs = Needs(subgroups=1)
    concerns = (Concern(code="gap", headline="A gap", question="groups", remedy="Mind it."),)

    def run(self, data, context):
        rows = data.take(data.environment == 0)
        counts = rows.subgroups.iloc[:, 0].value_counts()
        findings = (
            Finding(code="gap", outcome="concern", message=f"{level} has {count} rows.")
            for level, count in counts.items()
        )
        return Section(findings=tuple(findings), summary=" ".join(data.x.columns))


@hookimpl
def auditor_transforms():
    return [Centre, Supervised]


@hookimpl
def auditor_methods():
    return [Echo, Deaf]


@hookimpl
def auditor_checks():
    return [Variants, Altered, BadlyAltered, Source, Builder, Reader, SecondReader, Inputs, Groups]
