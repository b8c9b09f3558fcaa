"""The results open on the answers."""

from auditor.api import Roles


def test_each_answer_is_shown_and_leads_to_its_evidence(user, table):
    user.open(table)
    user.session.update(roles=Roles(target="y", confounders=("age",)), checks=("data",))
    user.click("Run audit")
    user.wait()
    results = user.bench.results
    shown = user.reads(results.sheet)
    assert shown.startswith("Answers")
    assert "Can these data be trusted? · Clear" in shown
    assert "Does it lean on a confounder? · Not examined" in shown
    assert 'leaves "age" unchecked' in shown
    user.click("Data →", results.sheet)
    assert results.contents.currentItem().text() == "Data"
