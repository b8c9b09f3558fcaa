"""Made-up reports that exercise the layout."""

import numpy as np

from auditor.api import (
    Answer,
    Concern,
    FileDigest,
    Finding,
    HeatMap,
    Interval,
    IntervalChart,
    Panel,
    PanelChart,
    Provenance,
    Report,
    Roles,
    Section,
    Series,
    Statement,
    TableBlock,
    TextBlock,
    Volume,
    VolumeSlices,
    XYChart,
)
from auditor.api.answers import QUESTIONS

LONG = "Wxyz" * 30
AWKWARD = (
    "a<b",
    "#x$",
    "[mm]",
    "=SUM(A1)",
    "_lead",
    "$x^2$",
    "*b*\\",
    "年龄",
    "나이",
    "العمر",
    LONG,
)


def report(*sections, **changes):
    provenance = {
        "created": "2026-03-04T10:00:00+00:00",
        "data": (FileDigest(name="clinics.csv", sha256="0123456789abcdef" * 4, size=54321),),
        "credit": "Generated for the tests.",
        "roles": Roles(target="died", positive=("yes",), environment="site", covariates=("age",)),
        "classes": {"no": 701, "yes": 199},
        "environments": {"North": 523, "South": 377},
        "rows_read": 917,
        "rows_used": 900,
        "rows_dropped": {"the target is blank": 17},
        "notes": ("The task was guessed to be binary.",),
        "splits": "Each environment is left out in turn.",
        "methods": ("forest",),
        "checks": {"drift": 0.025},
        "estimator": "counting",
        "settings": {"forest": {"trees": 321}},
        "seed": 4711,
        "device": "abacus",
        "versions": {"numpy": "9.8.7"},
        "builds": {"confound-auditor": "b0a710ad"},
        "worker_versions": {"numpy": "6.5.4"},
    }
    return Report(provenance=Provenance(**provenance | changes), sections=sections)


def section(*blocks, title="Drift", findings=(), **fields):
    return Section(check="drift", title=title, blocks=blocks, findings=findings, **fields)


def finding(outcome, message, code="drift", **fields):
    return Finding(code=code, outcome=outcome, message=message, **fields)


def declared(own, **gravities):
    """The section with a concern for each code, on the question that its first finding names."""
    questions = {each.code: each.question or "data" for each in reversed(own.findings)}
    return own.declaring(
        Concern(code=code, headline=f"Headline of {code}", gravity=rank, question=questions[code])
        for code, rank in gravities.items()
    )


def answered(sample, models=("forest",), **said):
    """With six answers for each model: clear, unless `said` has a question's outcome and text."""
    answers = [
        Answer(question=question, method=model, outcome=outcome, message=text.format(model=model))
        for model in models
        for question in QUESTIONS
        for outcome, text in [said.get(question, ("clear", f"All is well with {question}."))]
    ]
    return sample.model_copy(update={"answers": tuple(answers)})


def forest(title, labels=("North", "South"), **fields):
    intervals = tuple(Interval(label=name, value=0.7, low=0.6, high=0.8) for name in labels)
    return IntervalChart(title=title, intervals=intervals, **{"axis": "AUC"} | fields)


def blob(shape, centre, width=2.0):
    offsets = np.indices(shape) - np.reshape(centre, (3, 1, 1, 1))
    return np.exp(-(offsets**2).sum(axis=0) / (2 * width**2))


def blocks(names, groups):
    """One block of each kind, with a row for each name and some values undefined."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(len(names), len(groups))).round(3)
    cells = [[None if rng.random() < 0.1 else value for value in row] for row in values]
    shape = (20, 24, 10)
    return (
        TextBlock(title="Text", text=" ".join(names)),
        TableBlock(
            title="Table",
            caption="How to read the table.",
            columns=("Name", *groups),
            rows=tuple((name, *map(str, row)) for name, row in zip(names, values, strict=True)),
        ),
        IntervalChart(
            title="Intervals",
            caption="How to read the intervals.",
            axis=groups[-1],
            reference=0,
            intervals=tuple(
                Interval(label=name, series=group, value=v, low=v and v - 0.3, high=v and v + 0.5)
                for name, row in zip(names, cells, strict=True)
                for group, v in zip(groups[:2], row, strict=False)
            ),
        ),
        XYChart(
            title="Lines",
            x_axis=names[-1],
            y_axis=names[0],
            series=tuple(
                Series(
                    name=group,
                    x=range(len(names)),
                    y=[row[at] for row in cells],
                    low=values[:, at] - 0.2,
                    high=values[:, at] + 0.2,
                    style="points" if at % 2 else "line",
                )
                for at, group in enumerate(groups)
            ),
        ),
        HeatMap(title="Heat", rows=names, columns=groups, values=cells, scale=names[-1]),
        VolumeSlices(
            title="Slices",
            background=Volume.pack(names[0], blob(shape, (10, 12, 5), 6)),
            overlays=(
                Volume.pack(names[-1], blob(shape, (4, 16, 6))),
                Volume.pack(groups[0], -0.5 * blob(shape, (15, 6, 3))),
            ),
            voxel_size=(2, 2, 4),
            scale="Effect",
        ),
        PanelChart(
            title="Panels",
            x_axis=names[-1],
            y_axis=names[0],
            panels=tuple(
                Panel(
                    title=name,
                    series=(Series(name="", x=range(len(row)), y=row),),
                    edges=(0, 1, 2),
                    heights=(at % 2, 0),
                )
                for at, (name, row) in enumerate(zip(names[:13], cells, strict=False))
            ),
        ),
    )


def awkward():
    findings = tuple(
        finding("concern", f'"{name}" 0.054 (0.047 to 0.061).', name, advice=name, note=name)
        for name in AWKWARD
    )
    return report(
        section(*blocks(AWKWARD, AWKWARD), title=LONG, findings=findings, summary=LONG),
        section(title=LONG, findings=(finding("not_applicable", LONG, note=LONG),)),
        statements=(
            Statement(
                kind="method", id=LONG, title=LONG, how=LONG, assumes=LONG, references=AWKWARD
            ),
        ),
        environments=dict.fromkeys(AWKWARD, 5),
        roles=Roles(target=LONG, environment="年龄", covariates=AWKWARD),
    )


def crowded():
    """Twelve supplied models among 22, 40 sites, long names, and many concerns on each question."""
    sites = tuple(f"{LONG[:50]} University Hospital {number}" for number in range(40))
    models = tuple(f"{LONG[:60]}{number}" for number in range(22))
    long = f'It does worse in "{sites[37]}", and that is a great pity for "{LONG}". ' * 4
    sections = [
        declared(
            section(
                *blocks(sites, models)[1:5][:: 1 if at % 2 else -1],
                findings=tuple(
                    finding("concern", long, f"{question}{n}", question=question, advice=long[n:])
                    for n in range(7)
                ),
            ),
            **{f"{question}{n}": 20 + n for n in range(7)},
        )
        for at, question in enumerate(QUESTIONS)
    ]
    cells = ("1,234", "12%", "61.2 (11.0)", "55%", "3.1%")
    cohort = TableBlock(
        title="The cohort",
        columns=(LONG, "Rows", "Outcome rate", LONG[:40], f"sex: {LONG[:30]}", "Blank inputs"),
        rows=tuple((name, *cells) for name in ("All", *sites)),
    )
    sample = report(
        *sections,
        environments=dict.fromkeys(sites, 1234),
        cohort=cohort,
        methods=models,
        supplied=models[:12],
        roles=Roles(target=LONG, environment=LONG, confounders=sites, holdout=sites[:9]),
    )
    return answered(
        sample, models[:12], **dict.fromkeys(QUESTIONS, ("concern", "{model}. " + long))
    )


def large(features, environments):
    names = tuple(f"feature_{number}" for number in range(features))
    groups = tuple(f"Hospital {number}" for number in range(environments))
    findings = tuple(
        finding("concern", f'"{name}" moves a long way. ' * 6, advice=f"Look into {name}. " * 5)
        for name in names
    )
    return report(
        section(*blocks(names, groups), findings=findings, summary="Much has moved. " * 20),
        section(title="Last", findings=(finding("concern", "The last check's concern."),)),
        environments=dict.fromkeys(groups, 25),
        roles=Roles(target="died", environment="site", covariates=names),
    )
