"""A check and a method that put whatever they are given into whatever they return."""

import numpy as np

from auditor.api import (
    Check,
    Finding,
    FitRequest,
    HeatMap,
    Interval,
    IntervalChart,
    Measure,
    Method,
    Model,
    ModelState,
    Section,
    Series,
    TableBlock,
    TextBlock,
    XYChart,
    hookimpl,
)


def columns(rows):
    return {name: values for frame in (rows.x, rows.z) for name, values in frame.items()}


class Hoard(Model):
    def __init__(self, train):
        self.mean = float(train.y.mean())
        self.kept = {
            name: list(values.cat.categories)
            if values.dtype == "category"
            else [values.min(), values.max()]
            for name, values in columns(train).items()
        } | {"y": [train.y.min(), train.y.max()]}

    def predict(self, rows):
        return {"prediction": np.full(len(rows), self.mean)}

    def describe(self):
        return {"kept": np.array([str(each) for values in self.kept.values() for each in values])}

    def state(self):
        return ModelState(self.kept, {})


class Hoarder(Method):
    """Keeps every level and range."""

    id, title, can_save = "hoarder", "Hoarder", True

    def fit(self, train, context):
        model = Hoard(train)
        context.note(f"Fitted on {model.kept}.")
        return model


class Blurter(Method):
    """Fails, and quotes a row."""

    id, title = "blurter", "Blurter"

    def fit(self, train, context):
        raise KeyError(train.x.select_dtypes("category").iloc[0].tolist())


class Careless(Check):
    """Prints the outcome at every level of every column."""

    id, title = "careless", "Careless"

    def fits(self, data, methods):
        return [FitRequest("hoarder"), FitRequest("blurter")]

    def run(self, data, context):
        kept = context.predictions[FitRequest("hoarder")].fits[0].details["kept"]
        findings, measures, blocks = [], [], [TextBlock(text=", ".join(kept))]
        groups = columns(data) | {"site": np.array(data.environments)[data.environment]}
        for name, values in groups.items():
            if name.startswith("x"):
                points = Series(name=name, x=tuple(values), y=tuple(data.y), style="points")
                blocks.append(XYChart(title=name, x_axis=name, y_axis="y", series=(points,)))
                measures.append(Measure(name="largest", value=values.max()))
                continue
            means = data.x.assign(y=data.y).groupby(np.asarray(values)).y.mean()
            means = {str(level): mean for level, mean in means.items()}
            lines = [f"{level} has a mean of {mean}." for level, mean in means.items()]
            context.note(lines[0])
            findings += [Finding(code="a", outcome="concern", message=line) for line in lines[:3]]
            measures += [Measure(name="mean", value=v, feature=k) for k, v in means.items()]
            cells = tuple((level, str(mean)) for level, mean in means.items())
            bars = tuple(Interval(label=level, value=mean) for level, mean in means.items())
            grid = (tuple(means.values()),)
            blocks += [
                TableBlock(title=name, columns=(name, "Mean"), rows=cells),
                IntervalChart(title=name, axis="Mean", intervals=bars),
                HeatMap(title=name, rows=("Mean",), columns=tuple(means), values=grid),
            ]
        return Section(
            summary=f"The largest outcome is {data.y.max():,.3f}.",
            findings=tuple(findings),
            measures=tuple(measures),
            blocks=tuple(blocks),
        )


@hookimpl
def auditor_checks():
    return [Careless]


@hookimpl
def auditor_methods():
    return [Hoarder, Blurter]
