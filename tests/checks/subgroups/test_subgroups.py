from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.metrics import roc_auc_score

from auditor.api import Fit, FitRequest, Predictions, Roles, Split
from auditor.engine.audit.run import run_audit
from auditor.engine.data.loading import from_frame
from auditor.engine.study import Study
from auditor.testing import make_context, make_dataset, run_check
from auditor_plugins.checks.subgroups import Subgroups
from auditor_plugins.checks.subgroups.search import Conditions


def table(rows, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 4)), columns=["x1", "x2", "x3", "x4"])
    frame["sex"], frame["ward"] = rng.choice(list("FM"), rows), rng.choice(list("ABC"), rows)
    return frame, (frame.x1 + frame.x2 - 0.5).to_numpy(), rng


def draw(margin, rng):
    return (rng.random(len(margin)) < special.expit(margin)).astype(int)


def audit(frame, prediction, scale="mean", trained_on="none", **roles):
    data = make_dataset(frame, target="y", trained_on=trained_on, **roles)
    split = Split("id", (), np.arange(0), np.arange(len(data)))
    fit = Fit(split, {"prediction": np.asarray(prediction, dtype=float)}, {})
    own = Predictions(FitRequest("own"), (fit,), supplied=True, scale=scale)
    context = replace(make_context(), alpha=0.003, predictions={own.request: own})
    return Subgroups().run(replace(data, supplied=("own",)), context)


def found(section, code):
    return [each for each in section.findings if each.code == code]


def test_scores_are_those_of_plain_formulas():
    frame, margin, rng = table(1500)
    frame["y"], risk = draw(margin, rng), special.expit(margin)
    section = audit(frame, risk, subgroups=("sex", "ward"), threshold=(0.3,))
    values = {(m.name, m.subgroup, m.level): m.value for m in section.measures}
    cell = (frame.sex == "F") & (frame.ward == "B")
    for keys, own in {("sex", "F"): frame.sex == "F", ("sex × ward", "F × B"): cell}.items():
        y, called = frame.y[own], risk[own] > 0.3
        assert values["auc", *keys] == pytest.approx(roc_auc_score(y, risk[own]))
        assert values["false_negative_rate", *keys] == pytest.approx(1 - called[y == 1].mean())
        assert values["false_positive_rate", *keys] == pytest.approx(called[y == 0].mean())


def test_a_model_that_serves_all_alike_is_clear_only_on_new_rows():
    frame, margin, rng = table(20_000)
    frame["y"] = draw(margin, rng)
    section = audit(frame, special.expit(margin), subgroups=("sex",))
    assert [each.outcome for each in section.findings] == ["clear", "clear"]
    unsure = audit(frame, special.expit(margin), trained_on=None, subgroups=("sex",))
    assert found(unsure, "subgroup-gap")[0].outcome == "inconclusive"


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (lambda margin, rng: rng.permutation(margin), "its AUC is 0."),
        (lambda margin, rng: margin - 1.2, "have the outcome"),
        (lambda margin, rng: 3 * margin, "less steeply"),
    ],
)
@pytest.mark.parametrize("scale", ["mean", "score"])
def test_the_failed_group_is_named_and_comes_first(fault, words, scale):
    frame, margin, rng = table(6000)
    frame["y"] = draw(margin, rng)
    stated = np.where(frame.ward == "C", fault(margin, rng), margin)
    prediction = special.expit(stated) if scale == "mean" else stated
    first, *others = found(
        audit(frame, prediction, scale, subgroups=("sex", "ward")), "subgroup-gap"
    )
    assert (first.outcome, first.subgroup, first.level) == ("concern", "ward", "C")
    assert words in first.message
    assert [each.subgroup for each in others] == ["sex"] and others[0].outcome != "concern"


def test_a_pair_is_found_where_neither_column_shows_it():
    frame, margin, rng = table(8000)
    sign = np.where(frame.sex == "F", 1, -1) * frame.ward.map({"A": 1, "B": -1, "C": 0})
    frame["y"] = draw(margin + sign, rng)
    section = audit(frame, special.expit(margin), subgroups=("sex", "ward"))
    concerns = [each for each in found(section, "subgroup-gap") if each.outcome == "concern"]
    assert concerns[0].subgroup == "sex × ward"


def test_a_group_with_no_event_is_a_concern_where_many_were_expected():
    frame, margin, rng = table(900)
    frame["y"] = draw(margin, rng) * (frame.ward != "B")
    [gap] = found(audit(frame, special.expit(margin), subgroups=("ward",)), "subgroup-gap")
    assert (gap.outcome, gap.level) == ("concern", "B")


def test_missed_cases_in_a_low_risk_group_are_a_concern_only_at_the_users_threshold():
    frame, margin, rng = table(30_000)
    margin = margin - 1.0 * (frame.sex == "F")
    frame["y"], risk = draw(margin, rng), special.expit(margin)
    [assumed] = found(audit(frame, risk, subgroups=("sex",)), "subgroup-gap")
    assert assumed.outcome == "inconclusive" and "misses" in assumed.brief
    [stated] = found(audit(frame, risk, subgroups=("sex",), threshold=(0.3,)), "subgroup-gap")
    assert (stated.outcome, stated.level, stated.threshold) == ("concern", "F", 0.3)
    assert "comes from the group's risks" in stated.message


def test_a_tiny_group_claims_no_gap_and_allows_no_clear():
    frame, margin, rng = table(20_000)
    frame.loc[:7, "sex"], frame["y"] = "X", draw(margin, rng)
    [gap] = found(audit(frame, special.expit(margin), subgroups=("sex",)), "subgroup-gap")
    assert gap.outcome == "inconclusive" and '"X"' in gap.brief


def test_larger_errors_in_one_group_of_a_number():
    frame, margin, rng = table(2000)
    frame["y"] = 5 * margin + rng.normal(size=2000) * np.where(frame.sex == "M", 2, 1)
    [gap] = found(audit(frame, 5 * margin, subgroups=("sex",)), "subgroup-gap")
    assert (gap.outcome, gap.level) == ("concern", "M") and "times as large" in gap.brief


def test_labels_and_several_classes_are_compared_by_their_errors():
    frame, margin, rng = table(3000)
    classes = np.digitize(margin, [-1, 0.5])
    frame["y"] = np.array(list("abc"))[classes]
    wrong = rng.random(3000) < np.where(frame.sex == "F", 0.4, 0.1)
    labels = np.eye(3)[(classes + wrong) % 3]
    [gap] = audit(frame, labels, "label", subgroups=("sex",)).findings
    assert (gap.outcome, gap.level) == ("concern", "F") and "is wrong in" in gap.brief


@pytest.mark.parametrize("binary", [True, False])
def test_a_planted_segment_is_named(binary):
    frame, margin, rng = table(12_000)
    truth = np.where((frame.ward == "B") & (frame.x4 > 1), -margin, margin)
    frame["y"] = draw(truth, rng) if binary else truth + rng.normal(size=len(truth))
    weak = found(audit(frame, special.expit(margin) if binary else margin), "weak-segment")[0]
    assert weak.outcome == "concern"
    assert weak.level in {f'"x4" is over {cut} and "ward" is B' for cut in (0.8, 0.9, 1, 1.1)}


@pytest.mark.parametrize("case", ["uncertain", "overconfident", "one site off"])
def test_what_is_no_segments_fault_gives_none(case):
    frame, margin, rng = table(12_000)
    margin = np.where(frame.x4 > 1, 0, margin) if case == "uncertain" else margin
    frame["x3"] += 3 * (frame.ward == "A")
    frame["y"] = draw(margin + 1.5 * (frame.ward == "A") * (case == "one site off"), rng)
    risk = special.expit(margin * (2.5 if case == "overconfident" else 1))
    [weak] = audit(frame, risk, environment="ward").findings
    assert weak.outcome != "concern"


def test_conditions_sum_as_their_masks_do():
    frame, margin, _ = table(500)
    frame["x3"], frame["ward"] = frame.x3.mask(frame.x4 > 1), frame.ward.mask(frame.x2 > 1)
    frame["flag"], frame["empty"] = 1.0 * (frame.x1 > 0), np.nan
    conditions = Conditions.of(frame.astype({"sex": "category", "ward": "category"}))
    sums = conditions.sums(np.arange(500), margin[:, None])[:, 0]
    for at, each in enumerate(conditions.every):
        values = frame[each.column]
        value = each.value if each.column in ("sex", "ward") else float(each.value or "nan")
        plain = {"is": values.eq, "is over": values.gt, "is up to": values.le}.get(each.relation)
        inside = values.isna() if plain is None else plain(value)
        assert (conditions.meets((at,)) == inside).all(), str(each)
        assert sums[at] == pytest.approx(margin[inside].sum(), abs=1e-9)


def test_a_trained_method_is_audited_and_few_rows_are_not_searched():
    frame, margin, rng = table(150)
    frame["y"] = draw(margin, rng)
    [finding] = run_check(Subgroups(), make_dataset(frame, target="y"), ("linear",)).findings
    assert finding.outcome == "not_applicable"
    data = make_dataset(frame, target="y", subgroups=("sex",))
    [finding] = run_check(Subgroups(), data, ("linear",)).findings
    assert (finding.code, finding.outcome, finding.method) == (
        "subgroup-gap",
        "inconclusive",
        "linear",
    )


def test_a_miscalibrated_pair_is_not_hidden_by_larger_gaps_in_the_rates():
    frame, margin, rng = table(12_000)
    frame["old"] = 1.0 * (frame.x1 > 0)
    frame["y"] = draw(margin + 1.2 * frame.old * (frame.sex == "F"), rng)
    section = audit(frame, special.expit(margin), subgroups=("sex", "old"), threshold=(0.3,))
    assert "F × 1" in [each.level for each in found(section, "subgroup-gap")]


def test_every_rule_is_weak_in_all_of_its_rows():
    frame, margin, rng = table(12_000)
    sign = np.where((frame.sex == "F") == (frame.x3 > 0), 1, -1)
    frame["y"] = draw(margin + sign, rng)
    rules = [each.level for each in audit(frame, special.expit(margin)).findings]
    assert rules and all("sex" in rule and "x3" in rule for rule in rules)


def test_a_leak_makes_no_segment(registry, workers):
    frame, margin, rng = table(2000)
    frame["y"], frame["risk"] = draw(margin, rng), special.expit(margin)
    frame["discharge"] = np.where(frame.y ^ (rng.random(2000) < 0.005), "dead", "home")
    study = Study(roles=Roles(target="y", predictions=("risk",)), checks=("data", "subgroups"))
    findings = run_audit(study, registry, workers, table=from_frame(frame)).report.findings
    outcomes = {each.code: each.outcome for each in reversed(findings)}
    assert outcomes["leak"] == "concern" and outcomes["weak-segment"] == "inconclusive"


def test_a_group_too_small_to_compare_is_not_said_to_rank_as_well_as_the_rest():
    frame, margin, rng = table(30_000)
    frame["y"], few = draw(2 * margin, rng), np.flatnonzero(margin > 0.5)[:18]
    frame.loc[few, "sex"], frame.loc[few, "y"] = "X", 1 * (np.arange(18) % 3 == 0)
    [gap] = found(audit(frame, special.expit(2 * margin), subgroups=("sex",)), "subgroup-gap")
    assert "as well as" not in gap.brief and gap.outcome != "clear"


@pytest.mark.parametrize("slope", [1.5, 0.6])
def test_a_gap_in_slope_is_laid_to_the_group_whose_slope_is_off(slope):
    frame, margin, rng = table(8000)
    frame["y"] = rng.normal((margin + 0.5) * np.where(frame.sex == "F", slope, 1), 2)
    [gap] = found(audit(frame, margin + 0.5, subgroups=("sex",)), "subgroup-gap")
    assert gap.outcome == "concern"
    if slope < 1:
        assert gap.level == "F" and "for this group" in gap.advice
    else:
        # The other group is the less well ranked, but it is calibrated.
        assert 'Recalibrate the model where "sex" is F' in gap.advice


def test_a_group_that_fails_at_one_site_is_found_there():
    frame, margin, rng = table(30_000)
    frame["y"] = draw(margin + 0.6 * ((frame.sex == "F") & (frame.ward == "C")), rng)
    section = audit(frame, special.expit(margin), subgroups=("sex",), environment="ward")
    gap = found(section, "subgroup-gap")[0]
    assert (gap.outcome, gap.subgroup, gap.level) == ("concern", "sex × ward", "F × C")
    assert "in other groups there" in gap.brief


def test_a_site_that_is_off_for_everyone_is_no_gap_between_its_groups():
    frame, margin, rng = table(30_000)
    frame["y"] = draw(margin + 0.8 * (frame.ward == "C"), rng)
    section = audit(frame, special.expit(margin), subgroups=("sex",), environment="ward")
    [gap] = found(section, "subgroup-gap")
    assert gap.outcome == "clear" and gap.brief.startswith("Over the environments together")
