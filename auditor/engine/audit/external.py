"""Where every environment is held out, checks get one `id` split, and readers are told `ood`."""

from dataclasses import replace

from auditor.api import Predictions, Section


def section_as_ood(section: Section) -> Section:
    changes = {
        part: tuple(
            each.model_copy(update={"split": "ood"}) if each.split else each
            for each in getattr(section, part)
        )
        for part in ("findings", "measures")
    }
    return section.model_copy(update=changes)


def fits_as_ood(predictions: Predictions) -> Predictions:
    fits = (replace(fit, split=replace(fit.split, kind="ood")) for fit in predictions.fits)
    return replace(predictions, fits=tuple(fits))
