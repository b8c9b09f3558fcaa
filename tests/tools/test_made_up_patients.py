"""Each made-up table holds what its example says that it does."""

import numpy as np
from sklearn.metrics import roc_auc_score

from auditor.tools import made_up_patients

ROWS = 20_000
# Four standard errors, at most, of an AUC or of a ratio of rates in so many rows.
AUC_ERROR, RATIO_ERROR = 0.02, 0.06


def test_the_risk_fails_at_two_hospitals_in_two_ways():
    sites = made_up_patients.sepsis_at_new_sites(ROWS).groupby("hospital")
    auc = {name: roc_auc_score(rows["died"], rows["risk"]) for name, rows in sites}
    ratio = (sites["died"].mean() / sites["risk"].mean()).to_dict()
    assert auc.pop("Rowan") < 0.65 and ratio.pop("Willow") > 1.4
    assert np.allclose(list(auc.values()), auc["Alder"], atol=AUC_ERROR)
    assert np.allclose(list(ratio.values()), 1, atol=RATIO_ERROR)


def test_only_the_new_clinic_lacks_outcomes_and_its_risks_vary_less():
    sites = made_up_patients.sepsis_with_a_new_clinic(500).groupby("hospital")
    counts, spread = sites["died"].count(), sites["risk"].std()
    assert counts.pop("New clinic") == 0 and (counts == 500).all()
    assert spread.pop("New clinic") < 0.6 * spread.min()


def test_the_risk_of_dementia_is_calibrated_and_does_worse_at_one_age():
    rows = made_up_patients.dementia_with_a_shortcut(5 * ROWS)
    same_age = rows[rows["age"].between(72, 74)]
    overall, within = (roc_auc_score(each["dementia"], each["risk"]) for each in (rows, same_age))
    assert abs(rows["dementia"].mean() / rows["risk"].mean() - 1) < RATIO_ERROR
    assert overall - within > 0.1


def test_the_assay_is_off_only_at_the_held_out_hospitals():
    sites = made_up_patients.stays_with_a_drifting_assay(ROWS).groupby("hospital")
    offsets = (sites["assay"].mean() - 60).abs()
    assert set(offsets[offsets > 10].index) == {"Hazel", "Maple"}
    assert np.ptp(sites["days_in_hospital"].mean()) < 0.2
