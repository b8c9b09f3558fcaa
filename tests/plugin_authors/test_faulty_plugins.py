"""The conformance suites catch each fault, in the case that is meant for it and in no other."""

import itertools
import subprocess
import sys
import tempfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pydantic import Field

from auditor.api import (
    Backbone,
    Check,
    Concern,
    Estimate,
    Estimator,
    Exporter,
    FeatureMap,
    FileDigest,
    Finding,
    FitRequest,
    FittedRemedy,
    FittedTransform,
    Information,
    InputError,
    Loader,
    Method,
    Model,
    ModelState,
    Needs,
    Remedy,
    Section,
    Settings,
    Table,
    Transform,
)
from auditor.engine.plugins.declarations import DeclarationError
from auditor.testing import SCENARIOS, conformance_cases, make_dataset, run_check


def failing(base, example=None, **changes):
    plugin = type("Changed", (base,), {"__doc__": "Changed.", **changes})
    failed = set()
    for case in conformance_cases(plugin, example=example):
        try:
            case()
        except Exception:
            failed.add(case.__name__)
    return failed


class Formula(Model, FeatureMap):
    def __init__(self, formula):
        self.transform = formula

    def transform(self, rows): ...

    def predict(self, rows):
        return {"prediction": self.transform(rows)}

    def state(self):
        return ModelState({}, {})


def chance(rows):
    return 1 / (1 + np.exp(-rows.x["x1"].to_numpy()))


class Sound(Method):
    id, title, needs = "sound", "Sound", Needs(tasks=("binary",))
    formula = staticmethod(chance)

    def meddle(self, train, context): ...

    def fit(self, train, context):
        self.meddle(train, context)
        return Formula(self.formula)


class Undescribed(Settings):
    depth: int = Field(default=3)


def centre_in_place(self, train, context):
    train.x["x1"] -= 1


def keep_a_checkpoint(self, train, context):
    with tempfile.NamedTemporaryFile():
        context.progress(0.5)


def use_the_cache(self, train, context):
    (context.cache_folder("sound") / "checkpoint").write_text("")


def formula(function):
    return {"formula": staticmethod(function)}


class Batched(Formula):
    def takes_batches(self):
        return True

    def contained(self, id):
        return Formula(lambda rows: self.transform(rows) if id == "linear" else 1 - chance(rows))


def batched(function):
    return {"fit": lambda *_: Batched(function)}


def by_colour(rows):
    return np.array([{"amber": np.nan}.get(colour, 0.5) for colour in rows.x["colour"]])


@pytest.mark.parametrize(
    ("changes", "cases"),
    [
        ({}, set()),
        ({"meddle": use_the_cache}, set()),
        (formula(lambda rows: np.full(len(rows), 0.5)), set()),
        ({"__annotations__": {"settings": Undescribed}}, {"declaration"}),
        ({"needs": Needs(tasks=("binary", "multiclass"))}, {"shapes"}),
        (formula(lambda rows: 1 - chance(rows)), {"shapes", "missing_and_unseen"}),
        (formula(lambda rows: chance(rows) * np.random.rand()), {"determinism", "row_order"}),  # noqa: NPY002
        ({"meddle": centre_in_place}, {"inputs_unchanged", "missing_and_unseen"}),
        (formula(lambda rows: chance(rows) + 0 * rows.x["x3"].to_numpy()), {"missing_and_unseen"}),
        (formula(by_colour), {"missing_and_unseen"}),
        ({"meddle": keep_a_checkpoint}, {"cancellation"}),
        (formula(lambda rows: np.sort(chance(rows))), {"row_order"}),
        ({"can_save": True, "restore": lambda *_: Formula(lambda r: chance(r) / 2)}, {"saving"}),
        (batched(chance) | {"contains": ("linear",)}, set()),
        (batched(lambda rows: chance(rows) / chance(rows).max()), {"batches"}),
        (batched(chance) | {"contains": ("xgboost",)}, {"baselines"}),
        ({"contains": ("linear",)}, {"baselines"}),
    ],
)
def test_methods(changes, cases):
    assert failing(Sound, **changes) == cases


def test_a_remedy_must_adapt_to_several_sites_as_to_each():
    class Shifted(FittedRemedy):
        def __init__(self, share=1.0):
            self.share = share

        def adapt(self, site):
            return type(self)(1 - 1 / len(site.rows))

        def adapt_each(self, sites):
            return [self.adapt(site) for site in sites]

        def predict(self, rows, prediction):
            return self.share / (1 + np.exp(-prediction))

    class Muddled(Shifted):
        def adapt_each(self, sites):
            return super().adapt_each(sites)[::-1]

    class Shift(Remedy):
        id, title, needs = "shift", "Shift", Needs(tasks=("binary",))

    assert failing(Shift, fit=lambda *_: Shifted()) == set()
    assert failing(Shift, fit=lambda *_: Muddled()) == {"adapting_together"}


def test_a_child_process_would_survive_cancelling():
    children = []

    def start_one(self, train, context):
        if not children:
            waits = [sys.executable, "-S", "-c", "import sys; sys.stdin.read()"]
            children.append(subprocess.Popen(waits, stdin=subprocess.PIPE))

    try:
        assert failing(Sound, meddle=start_one) == {"cancellation"}
    finally:
        children[0].communicate()


class Scaled(Backbone):
    id, title, needs = "scaled", "Scaled", Needs(tasks=("continuous",))

    def scale(self, train):
        return train.y[0]

    def fit(self, train, context):
        return Formula(lambda rows: rows.x[["x1"]].to_numpy() * self.scale(train))


def test_backbones():
    assert failing(Scaled) == set()
    assert failing(Scaled, learns_from_target=False) == {"blindness"}
    assert failing(Scaled, scale=lambda self, train: train.z["z1"].dropna().iloc[0]) == {
        "blindness"
    }


class Changed(FittedTransform):
    def __init__(self, change):
        self.change = change

    def apply(self, rows):
        return self.change(rows)

    def state(self):
        return ModelState({}, {})


def with_x1(rows, values):
    return replace(rows, x=rows.x.assign(x1=values))


class Centred(Transform):
    id, title, needs = "centred", "Centred", Needs(tasks=("continuous",))
    learns_from_target = False

    def centre(self, train):
        return train.x["x1"].mean()

    def change(self, rows, centre):
        return with_x1(rows, rows.x["x1"] - centre)

    def fit(self, train, context):
        centre = self.centre(train)
        return Changed(lambda rows: self.change(rows, centre))


def change(function):
    return {"change": lambda self, rows, centre: function(rows)}


def in_place(rows):
    rows.x["x1"] -= 1
    return rows


def by_first_target(self, train):
    return train.y[0]


@pytest.mark.parametrize(
    ("changes", "cases"),
    [
        ({}, set()),
        ({"centre": by_first_target, "learns_from_target": True}, set()),
        ({"centre": by_first_target}, {"blindness"}),
        (change(lambda rows: with_x1(rows, "high")), {"shapes", "missing_and_unseen"}),
        (change(lambda rows: with_x1(rows, rows.x["x1"].cumsum())), {"row_order"}),
        (change(lambda rows: with_x1(rows, rows.x["x3"].astype(int) / 2)), {"missing_and_unseen"}),
        ({"can_save": True, "restore": lambda *_: Changed(lambda rows: rows)}, {"saving"}),
    ],
)
def test_transforms(changes, cases):
    assert failing(Centred, **changes) == cases


def test_a_transform_may_neither_edit_nor_drop_the_rows_that_it_is_given():
    assert "inputs_unchanged" in failing(Centred, **change(in_place))
    assert "shapes" in failing(Centred, **change(lambda rows: rows.take(np.arange(10))))


class Oracle(Estimator):
    """Recognises the suite's binary scenarios, and looks their answers up."""

    id, title, needs = "oracle", "Oracle", Needs(tasks=("binary",))
    unit = 1.0

    def estimate(self, sample, context):
        x1, site = sample.x["x1"], sample.environment - sample.environment.mean()
        name = "no shift"
        if abs((x1 * site).mean()) > 0.2:
            name = "covariate"
        elif abs((x1 * site * sample.y).mean()) > 0.05:
            name = "interaction"
        truth = SCENARIOS[f"binary, {name}"].truth().items()
        values = {k.removesuffix("_shift"): Estimate(bits * self.unit) for k, bits in truth}
        return Information(**values, overlap=1)


def test_estimators():
    assert failing(Oracle) == set()
    assert failing(Oracle, unit=np.log(2)) == {"known_answers"}


class Mean(Check):
    id, title, needs = "mean", "Mean", Needs(tasks=("binary",))

    def run(self, data, context):
        return Section(summary=f"{round(data.x['x2'].mean())}")


def test_checks():
    assert failing(Mean) == set()
    stumbles = lambda self, data, context: Section(summary=f"{round(sum(data.x['x2']))}")  # noqa: E731
    assert failing(Mean, run=stumbles) == {"missing_and_unseen"}
    assert failing(Mean, analyse=lambda *_: lambda: 0) == {"pickling"}
    local = FitRequest("linear", select=lambda train: ("x1",))
    assert failing(Mean, fits=lambda *_: [local]) == {"pickling"}


@pytest.mark.parametrize(
    ("field", "value", "kind"), [("concerns", ("drift",), "Concern"), ("uses", "features", "str")]
)
def test_a_bad_declaration_of_a_check_is_named(field, value, kind):
    plugin = type("Slip", (Mean,), {"__doc__": "Slips.", field: value})
    with pytest.raises(DeclarationError, match=f"Slip.{field} must be a tuple of {kind}"):
        conformance_cases(plugin)[0]()


def test_run_check_gives_what_an_audit_would():
    class Columns(Check):
        id, title, uses, sees_transforms = "columns", "Columns", ("columns", "absent"), True
        concerns = (Concern(code="few", headline="Few", question="data", remedy="Add some."),)

        def analyse(self, data, context):
            return list(data.x.columns)

        def run(self, data, context):
            assert context.analysis("absent") is None
            message = " ".join(context.analysis("columns"))
            return Section(findings=(Finding(code="few", outcome="concern", message=message),))

    frame = SCENARIOS["numeric, interaction"].draw(2000, seed=0, columns=2)
    data = make_dataset(frame, target="y", environment="site")
    plain = run_check(Columns(), data)
    assert (plain.check, plain.title, plain.concerns) == ("columns", "Columns", Columns.concerns)
    assert (plain.findings[0].message, plain.findings[0].advice) == ("x1 x2", "Add some.")
    after = run_check(Columns(), data, transforms=("stable-features",))
    assert after.summary == 'These are the inputs after "stable-features".'
    assert "x1" not in after.findings[0].message


class Csv(Loader):
    id, title, suffixes = "plain", "Plain", (".csv",)
    expected = ValueError

    def mend(self, table):
        return table

    def load(self, source, roles, context):
        try:
            cells = pd.read_csv(source.files[0])
        except self.expected as error:
            raise InputError(str(error)) from None
        return self.mend(Table(cells, (FileDigest(name="a", sha256="", size=0),)))


def write_csv(frame, folder):
    frame.to_csv(folder / "visits.csv", index=False)
    return folder / "visits.csv"


def test_loaders():
    def zero_for_blank(self, table):
        return replace(table, cells=table.cells.fillna({"x2": 0}))

    def from_one(self, table):
        return replace(table, cells=table.cells.set_axis(table.cells.index + 1))

    assert failing(Csv, write_csv) == set()
    assert failing(Csv, write_csv, expected=OSError) == {"damaged_file"}
    assert failing(Csv, write_csv, mend=zero_for_blank) == {"missing_and_unseen"}
    assert failing(Csv, write_csv, mend=from_one) == {"shapes", "missing_and_unseen"}


class Lines(Exporter):
    id, title, suffix = "lines", "Lines", ".txt"

    def render(self, report):
        return f"{report.sections[0].measures[0].value}".encode()


def test_exporters():
    def rounded(self, report):
        return f"{report.sections[0].measures[0].value:.2f}".encode()

    calls = itertools.count()
    assert failing(Lines) == set()
    assert failing(Lines, render=rounded) == {"missing_and_unseen"}
    assert failing(Lines, render=lambda *_: str(next(calls)).encode()) == {"determinism"}
