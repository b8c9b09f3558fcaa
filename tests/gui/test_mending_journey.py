"""From a finding to its action, and from a miscalibrated score to a mended model in use."""

import numpy as np
import pandas as pd
from pypdf import PdfReader

from auditor.api import Roles
from auditor.gui.blocks.table import CellsView
from sample_tables import clinic, overconfident


def audited(user, frame, path, roles, **choices):
    frame.to_csv(path, index=False)
    user.open(path)
    user.session.update(roles=roles, **choices)
    user.session.run()
    user.wait()
    return user.bench.results


def test_a_score_is_mended_saved_compared_and_applied(user, tmp_path):
    roles = Roles(target="sick", environment="site", predictions=("risk",))
    checks = "performance", "calibration", "remedies"
    page = audited(user, overconfident(), tmp_path / "risks.csv", roles, checks=checks)
    user.export("Export JSON", earlier := tmp_path / "earlier.json")
    user.click('Use the remedy "Recalibrating overall"', page)
    user.click("It never saw these rows", page)
    study = user.session.study
    assert (study.remedy, study.roles.trained_on) == ("recalibrate", "none")
    user.click("Run again", page)
    user.wait()
    assert 'For "risk after recalibrating overall"' in user.reads(page)
    assert "Use the remedy" not in user.reads(page)

    user.click("See what changed", page)
    user.wait()
    assert "(all rows, paired), log loss went from" in user.reads(page)
    user.will_answer(pdf := tmp_path / "both.pdf")
    user.click("Export this comparison", page)
    user.wait()
    assert "Before and after" in PdfReader(pdf).pages[0].extract_text()
    for path, seen in ((pdf, "It compares two audits"), (earlier, "remedy from none")):
        user.export("Compare with a saved report", path)
        assert seen in user.reads()

    page.open("answers")
    user.wait()
    user.will_answer(tmp_path / "mended.safetensors")
    user.click("Save the mended model", page)
    user.wait()
    user.click("Apply it to new rows")
    user.wait()
    dialog, new = user.bench.apply_dialog, overconfident().head(40)
    assert 'after the remedy "recalibrate"' in user.reads(dialog)
    new.drop(columns="risk").to_csv(path := tmp_path / "new.csv", index=False)
    user.will_answer(path)
    user.click("Add tables", dialog)
    user.wait()
    user.click("Predict", dialog)
    user.wait()
    assert 'needs the column "risk"' in user.reads(dialog) and "--" not in user.reads(dialog)
    new.to_csv(path, index=False)
    user.click("Predict", dialog)
    user.wait()
    assert "The first 8 of 40 predictions" in user.reads(dialog)
    for name, said in (("new.csv", "is an input"), ("out.csv", "Wrote 40 predictions")):
        user.will_answer(tmp_path / name)
        user.click("Save predictions", dialog)
        user.wait()
        assert said in user.reads(dialog)
    written = pd.read_csv(tmp_path / "out.csv")
    assert np.allclose(written["before_remedy"], new["risk"])
    assert written["prediction"].std() < new["risk"].std()


def test_faults_are_mended_in_one_click_each_and_undone(user, tmp_path):
    frame = clinic(400)
    frame = frame.assign(a=frame["sick"], b=1 - frame["sick"], patient_id=np.arange(400) // 2)
    frame.loc[:20, "x"] = -9999
    roles = Roles(target="sick", environment="site")
    page = audited(user, frame, tmp_path / "faulty.csv", roles, checks=("data",))
    before = user.session.study
    user.click("Ignore these leaks (2)", page)
    assert set(user.session.study.roles.ignore) == {"a", "b"}
    user.click("Undo", page)
    assert user.session.study == before
    page.open("Can these data be trusted?")
    user.wait()
    user.click('Tag "patient_id" as the subject', page)
    user.click('Blank -9999 in "x"', page)
    user.click("Ignore these leaks", page)
    user.click("Run again", page)
    user.wait()
    report = user.session.document.shown.report
    assert not {"leak", "placeholder", "identifier"} & {
        each.code for each in report.findings if each.outcome == "concern"
    }
    page.open("answers")
    user.wait()
    user.click("See what changed", page)
    user.wait()
    [cells] = (v.cells for v in page.findChildren(CellsView) if v.accessibleName() == "The study")
    assert "table.missing" in [cells.cell(at, 0) for at in range(cells.rowCount())]
