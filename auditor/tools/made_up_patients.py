"""Tables of made-up patients, one for each question of the start page. Each has a known answer."""

import numpy as np
import pandas as pd
from scipy.special import expit

from auditor.api import Floats

_HOSPITALS = ("Alder", "Birch", "Cedar", "Elm", "Hazel", "Maple", "Rowan", "Willow")


def sepsis_at_new_sites(each: int = 600, seed: int = 0) -> pd.DataFrame:
    """`risk` is right but at two hospitals.

    Rowan measures lactate after treatment, when it says little, so the risk ranks badly there. At
    Willow the odds of death are 2.5 times what it says.
    """
    rng = np.random.default_rng(seed)
    hospital = np.repeat(_HOSPITALS, each)
    age, lactate, pressure = rng.normal(size=(3, len(hospital)))
    before_treatment = np.where(hospital == "Rowan", rng.normal(size=len(hospital)), lactate)
    truth = _log_odds(age, before_treatment, pressure) + np.log(2.5) * (hospital == "Willow")
    return _admissions(hospital, age, lactate, pressure, rng.binomial(1, expit(truth)))


def sepsis_with_a_new_clinic(each: int = 900, seed: int = 0) -> pd.DataFrame:
    """`risk` is right everywhere, but the new clinic has no outcomes yet.

    Its patients are less ill and more alike, so the risk will tell them apart less well.
    """
    rng = np.random.default_rng(seed)
    hospital = np.repeat([*_HOSPITALS[:4], "New clinic"], each)
    new = hospital == "New clinic"
    age, lactate, pressure = rng.normal(size=(3, len(hospital))) * np.where(new, 0.5, 1)
    lactate -= 0.3 * new
    died = rng.binomial(1, expit(_log_odds(age, lactate, pressure)))
    frame = _admissions(hospital, age, lactate, pressure, died)
    return frame.assign(died=frame["died"].astype("Int64").mask(new))


def dementia_with_a_shortcut(rows: int = 3000, seed: int = 0) -> pd.DataFrame:
    """Age raises the odds of dementia, and so does amyloid. Hearing and grip only reflect age.

    `risk` is what a model that was trained without age would learn, so it leans on them.
    """
    rng = np.random.default_rng(seed)
    age, amyloid = rng.normal(size=(2, rows))
    hearing, grip = rng.normal(0.8 * age, 0.6), rng.normal(-0.8 * age, 0.6)
    # E[age | hearing, grip] = 0.49 (hearing − grip), and what remains of age flattens the slopes.
    learned = 0.93 * (-1.2 + 0.7 * amyloid + 1.4 * 0.49 * (hearing - grip))
    return pd.DataFrame(
        {
            "age": (72 + 7 * age).round(),
            "amyloid": (1.2 + 0.15 * amyloid).round(2),
            "hearing_loss": (35 + 9 * hearing).round(),
            "grip_strength": (28 + 6 * grip).round(1),
            "risk": expit(learned),
            "dementia": rng.binomial(1, expit(-1.2 + 0.7 * amyloid + 1.4 * age)),
        }
    )


def stays_with_a_drifting_assay(each: int = 500, seed: int = 0) -> pd.DataFrame:
    """The assay follows the length of stay, but each laboratory adds an offset of its own.

    The offsets are small at the first four hospitals and large at the last two, so a method that
    distrusts the assay does worse at home and better away.
    """
    rng = np.random.default_rng(seed)
    offset = np.repeat([-0.6, -0.2, 0.2, 0.6, -2.2, 2.2], each)
    age, frailty = rng.normal(size=(2, len(offset)))
    stay = rng.normal(0.5 * age + 0.8 * frailty, 0.7)
    return pd.DataFrame(
        {
            "hospital": np.repeat(_HOSPITALS[:6], each),
            "age": (64 + 9 * age).round(),
            "frailty": (5 + 1.2 * frailty).round(1),
            "assay": (60 + 8 * rng.normal(stay + offset, 0.75)).round(1),
            "days_in_hospital": (12 + 2.5 * stay).round(1),
        }
    )


def _log_odds(age: Floats, lactate: Floats, pressure: Floats) -> Floats:
    """Of death, from standardised inputs."""
    return np.asarray(-1.6 + 0.5 * age + 1.2 * lactate - 0.5 * pressure)


def _admissions(
    hospital: np.ndarray, age: Floats, lactate: Floats, pressure: Floats, died: np.ndarray
) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "hospital": hospital,
            "age": (62 + 10 * age).round(),
            "lactate": np.exp(0.8 + 0.35 * lactate).round(2),
            "blood_pressure": (112 + 16 * pressure).round(),
            "risk": expit(_log_odds(age, lactate, pressure)),
            "died": died,
        }
    )
