"""What a check may ask of the engine: analyses, variants of a fit, transforms and subgroups."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from auditor.api import InputError
from auditor.engine.audit.run import run_audit
from auditor.engine.deploy.deployment import apply_model
from auditor.engine.deploy.final_model import fit_final_model
from auditor.engine.deploy.saved_models import load_model
from auditor.engine.plugins.registry import Registry
from auditor.engine.reports.predictions_file import predictions_frame
from auditor.engine.running.workers import Workers
from auditor.engine.study import Study, revise

ROWS = np.arange(200)
FRAME = pd.DataFrame(
    {
        "site": np.where(ROWS < 120, "A", "B"),
        "x": np.random.default_rng(0).normal(np.where(ROWS < 120, 10, 14)).round(3),
        "y": np.where(ROWS % 2, 9.5, 0.5) + ROWS / 1e4,
        "sex": np.where(ROWS == 0, "Zq77", np.where(ROWS % 3, "f", "m")),
    }
)


class Bench:
    def __init__(self, folder, workers):
        self.folder, self.workers, self.registry = folder, workers, Registry()
        FRAME.to_csv(folder / "rows.csv", index=False)

    def study(self, **choices):
        usual = {"target": "y", "environment": "site", "holdout": ["B"], "ignore": ["sex"]}
        files = {"files": [self.folder / "rows.csv"], "methods": ["echo"]}
        return revise(Study(), usual | files | choices)

    def audit(self, fresh=True, **choices):
        """The audit, and what the plugins logged during it."""
        (self.folder / "log").write_text("")
        audit = run_audit(self.study(**choices), self.registry, self.workers, fresh=fresh)
        return audit, (self.folder / "log").read_text().split()


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    folder = tmp_path_factory.mktemp("asking")
    with pytest.MonkeyPatch.context() as patch, Workers(1) as workers:
        patch.setenv("AUDITOR_PLUGIN_FILES", str(Path(__file__).with_name("asking_plugins.py")))
        patch.setenv("ASKING_LOG", str(folder / "log"))
        yield Bench(folder, workers)


def values(audit, check):
    [section] = [each for each in audit.report.sections if each.check == check]
    return {measure.name: measure.value for measure in section.measures}


def failures(audit):
    sections = audit.report.sections
    return {s.check: f.message for s in sections for f in s.findings if f.outcome == "failed"}


@pytest.mark.parametrize("checks", [["source", "reader", "second"], ["reader"], ["source"]])
def test_an_analysis_runs_once_for_all_that_use_it(bench, checks):
    audit, log = bench.audit(checks=checks)
    assert log == ["analysis"]
    assert [values(audit, check) for check in checks] == [{"seen": 200}] * len(checks)
    assert len(audit.report.sections) == len(checks)


def test_a_kept_result_is_reused_only_while_its_analysis_is_the_same(bench):
    bench.audit(checks=["reader"])
    assert bench.audit(fresh=False, checks=["reader"])[1] == []
    audit, _ = bench.audit(fresh=False, checks=["reader"], settings={"source": {"scale": 2}})
    assert values(audit, "reader") == {"seen": 100}


def test_a_check_gets_the_workings_that_it_builds_on_and_does_without_them(bench):
    def seen(checks, scale=1):
        settings = {"source": {"scale": scale}}
        audit, _ = bench.audit(fresh=False, checks=checks, settings=settings)
        assert all(section.workings is None for section in audit.report.sections)
        return values(audit, "builder")["seen"]

    both = ["builder", "source"]
    # A scale of 0 makes the other check fail.
    assert [seen(both), seen(both, 2), seen(both, 0), seen(["builder"])] == [200, 100, None, None]


def test_an_analysis_that_does_not_apply_is_none_and_one_that_fails_is_named(bench):
    audit, log = bench.audit(checks=["reader"], environment=None, holdout=[])
    assert (values(audit, "reader"), log) == ({"seen": None}, [])
    audit, _ = bench.audit(checks=["reader", "inputs"], settings={"source": {"scale": 0}})
    assert list(failures(audit)) == ["reader"]
    assert 'analysis of "source". ZeroDivisionError' in failures(audit)["reader"]


def test_a_result_that_cannot_be_unpickled_fails_its_job_and_hangs_nothing(bench):
    audit, _ = bench.audit(checks=["reader"], settings={"source": {"garbled": True}})
    assert "cannot be unpickled" in failures(audit)["reader"]


def test_a_fit_may_name_settings_transforms_and_weights(bench):
    audit, _ = bench.audit(checks=["variants"])
    found = values(audit, "variants")
    [train] = [
        f.split.train for f in next(iter(audit.predictions.values())).fits if f.split.kind == "ood"
    ]
    plain, trained = FRAME.x[120:].mean(), FRAME.iloc[train]
    assert found == pytest.approx(
        {
            "plain": plain,
            "settings": plain + 3,
            "transforms": plain - trained.x.mean(),
            "weights": plain + trained.y[trained.y > 5].mean(),
        }
    )
    written = predictions_frame(audit).query("split == 'ood'")
    assert written.prediction.tolist() == pytest.approx(FRAME.x[120:].tolist())


def test_weights_are_never_ignored_in_silence(bench):
    audit, _ = bench.audit(checks=["variants"], methods=["deaf"])
    assert list(values(audit, "variants")) == ["plain", "settings", "transforms"]
    assert "a variant" in failures(audit)["deaf"] and "no weights" in failures(audit)["deaf"]


def test_altered_rows_cost_no_fit_and_a_bad_alteration_only_its_own_check(bench):
    _, alone = bench.audit(checks=["performance"])
    audit, log = bench.audit(checks=["performance", "altered", "badly"])
    assert log == alone != []
    assert values(audit, "altered") == {"ratio": 2}
    assert list(failures(audit)) == ["badly"] and "KeyError" in failures(audit)["badly"]


def test_a_transform_is_fitted_on_each_training_set_and_on_nothing_else(bench):
    bench.audit(checks=["performance"], holdout=[])
    audit, _ = bench.audit(fresh=False, checks=["performance"], holdout=[], transforms=["centre"])
    [predictions] = audit.predictions.values()
    for fit in predictions.fits:
        expected = FRAME.x[fit.split.test] - FRAME.x[fit.split.train].mean()
        assert fit.outputs["prediction"] == pytest.approx(expected.to_numpy())
    assert ("transform", "centre") in [(s.kind, s.id) for s in audit.report.provenance.statements]


def test_a_check_of_the_inputs_sees_them_transformed_and_says_so(bench):
    audit, _ = bench.audit(checks=["inputs"], transforms=["centre"])
    assert values(audit, "inputs") == pytest.approx({"rows": 200, "trained_mean": 0})
    assert audit.report.sections[0].summary == 'These are the inputs after "centre".'
    audit, _ = bench.audit(checks=["inputs"], transforms=["supervised"])
    assert values(audit, "inputs")["rows"] == 200 - 120 / 2


def test_the_users_own_model_is_checked_on_the_inputs_that_it_gets(bench):
    own = {"predictions": ["x"], "covariates": ["x"], "scale": ["x=score"]}
    audit, _ = bench.audit(checks=["inputs"], transforms=["centre"], **own)
    assert values(audit, "inputs")["trained_mean"] == pytest.approx(FRAME.x[:120].mean())
    with pytest.raises(InputError, match="only on methods that are trained"):
        bench.audit(checks=["inputs"], transforms=["centre"], methods=[], **own)


def test_a_transform_is_saved_with_the_model_or_refused(bench):
    path, engine = bench.folder / "model.safetensors", (bench.registry, bench.workers)
    path.write_bytes(fit_final_model(bench.study(transforms=["centre"]), *engine).to_bytes())
    new = revise(Study(), {"files": [bench.folder / "rows.csv"]})
    predicted = apply_model(load_model(path), new, *engine).predictions.prediction
    assert predicted.to_numpy() == pytest.approx((FRAME.x - FRAME.x[:120].mean()).to_numpy())
    with pytest.raises(InputError, match='"supervised" cannot be saved'):
        fit_final_model(bench.study(transforms=["supervised"]), *engine)


@pytest.mark.parametrize(("ignore", "inputs"), [([], "x sex"), (["sex"], "x")])
def test_a_check_reads_subgroups_through_the_gate(bench, ignore, inputs):
    audit, _ = bench.audit(checks=["groups"], subgroups=["sex"], ignore=ignore)
    [section] = audit.report.sections
    assert section.summary.startswith(f"{inputs} Whatever")
    assert [f.message for f in section.findings[:2]] == ["f has 80 rows.", "m has 39 rows."]
    assert "Zq77" not in audit.report.model_dump_json()
    assert (section.concerns[0].headline, section.findings[0].advice) == ("A gap", "Mind it.")


def test_subgroups_that_no_check_compares_are_noted(bench):
    answers = bench.audit(checks=["inputs"], subgroups=["sex"])[0].report.answers
    [answer] = [each for each in answers if each.question == "groups"]
    assert answer.outcome == "not_applicable" and "not among those chosen" in answer.message
    [finding] = bench.audit(checks=["groups"])[0].report.findings
    assert finding.outcome == "not_applicable" and "subgroups" in finding.message
