from auditor.api import Roles
from auditor.engine.deploy.saved_models import load_model
from sample_tables import overconfident


def test_the_export_offers_the_remedies_with_the_best_first(user, tmp_path):
    overconfident().to_csv(table := tmp_path / "risks.csv", index=False)
    user.open(table)
    roles = Roles(target="sick", environment="site", predictions=("risk",), trained_on="none")
    user.session.update(roles=roles, checks=("remedies",))
    user.session.run()
    user.wait()
    user.export("Export fitted model", path := tmp_path / "best.safetensors")
    assert "(the best): needs nothing" in user.offered[0]
    assert load_model(path).card.remedy.id == "recalibrate"
    assert 'where p is "risk"' in user.reads(user.window.banner)
    user.export("Export fitted model", path := tmp_path / "local.safetensors", "outcomes")
    assert load_model(path).card.remedy.id == "recalibrate-locally"
