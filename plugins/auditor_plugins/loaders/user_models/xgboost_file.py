"""Predictions from a saved XGBoost model.

Its file omits some of what predictions depend on: which value meant "missing", any offset, and
before version 3.1 the levels of categories. The trees often show these, and otherwise we ask.
"""

import json
import re
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xgboost

from auditor.api import (
    Context,
    Floats,
    InputError,
    InputMatcher,
    ModelInputs,
    ModelOutput,
    Option,
    OutputKind,
    format_names,
    missing_codes,
)
from auditor.api.pipeline import ROWS_AT_ONCE

if TYPE_CHECKING:
    from auditor_plugins.loaders.user_models import XgboostSettings

_SCALES: dict[str, OutputKind] = {
    "binary:logistic": "probability",
    "binary:logitraw": "logit",
    "binary:hinge": "class",
    "multi:softprob": "probability",
    "multi:softmax": "logit",
}
# One predicts a hazard ratio, and the other a time.
_RISK_SIGNS = {"survival:cox": 1, "survival:aft": -1}
_LOG_LINKS = ("count:poisson", "reg:gamma", "reg:tweedie")


class SavedBooster:
    def __init__(
        self, path: Path, inputs: ModelInputs, settings: "XgboostSettings", context: Context
    ) -> None:
        try:
            self._booster = xgboost.Booster({"nthread": context.threads}, model_file=path)
        except (xgboost.core.XGBoostError, UnicodeDecodeError):
            raise InputError(
                f'"{path.name}" is not a whole XGBoost model. Save one with '
                'save_model("model.json"); a text dump of the trees cannot be loaded.'
            ) from None
        self._name, self._inputs, self._settings = path.stem, inputs, settings
        self._note, self._spill = context.note, context.spill
        self._matcher = InputMatcher(self._name, inputs, context.note)
        learner = json.loads(self._booster.save_raw("json"))["learner"]
        self._objective = learner["objective"]["name"]
        trees = learner["gradient_booster"]
        self._model = trees.get("gbtree", trees)["model"]
        self._splits = _numeric_splits(self._model.get("trees", []))

    def predict(self) -> ModelOutput:
        booster, matcher = self._booster, self._matcher
        names = matcher.find(booster.feature_names, booster.num_features())
        types = list(booster.feature_types or ["q"] * len(names))
        table = self._spill(np.zeros((len(names), self._inputs.rows))).T
        for at, name in enumerate(names):
            table[:, at] = self._category(name, at) if types[at] == "c" else matcher.numbers(name)
        matcher.check_cuts(table, {at: cuts for at, (cuts, _) in self._splits.items()})
        missing = self._missing(table, names)
        self._check_indicators(names, missing)
        best = booster.attr("best_iteration") if "trees" in self._model else None
        rounds = int(best) + 1 if best else 0
        if 0 < rounds < booster.num_boosted_rounds():
            self._note(f'"{self._name}" predicts with its best {rounds} rounds, as it was stopped.')
        scale, offset = _SCALES.get(self._objective), self._offset()

        def predict_from(start: int) -> Floats:
            batch = slice(start, start + ROWS_AT_ONCE)
            matrix = xgboost.DMatrix(
                table[batch],
                missing=missing,
                base_margin=None if offset is None else offset[batch],
                feature_types=types,
                enable_categorical=True,
            )
            return booster.predict(
                matrix,
                output_margin=scale == "logit",
                iteration_range=(0, rounds),
                validate_features=False,
            )

        output = np.concatenate([predict_from(at) for at in range(0, len(table), ROWS_AT_ONCE)])
        if self._inputs.survival and self._objective in _RISK_SIGNS:
            output, scale = output * _RISK_SIGNS[self._objective], "score"
        return ModelOutput(output.astype(float), scale=scale, by_position=matcher.by_position)

    def _category(self, name: str, position: int) -> Floats:
        """The column as the codes that the trees split on."""
        matcher, coding = self._matcher, self._settings.categories
        stored = self._model.get("cats", {}).get("enc")
        if stored and (own := stored[position])["values"]:
            levels = self._words(name, own) if "offsets" in own else own["values"]
            return matcher.codes(name, levels)
        text = matcher.text(name)
        numbers = pd.to_numeric(text, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
        numeric = np.count_nonzero(~np.isnan(numbers)) > text.count() / 2
        levels = (
            np.unique(numbers[~np.isnan(numbers)]) if numeric else sorted(text.dropna().unique())
        )
        if coding == "codes" or (numeric and np.array_equal(levels, np.arange(len(levels)))):
            return np.where(numbers < 0, np.nan, matcher.numbers(name))
        if coding == "sorted":
            return matcher.codes(name, list(levels))
        raise InputError(
            f'The model "{self._name}" takes "{name}" as a category, and keeps none of its levels, '
            "as files from before XGBoost 3.1 do not. Are they this table's levels, all of them, "
            "sorted as pandas does? Otherwise the column must hold the codes from training "
            "(cat.codes).",
            Option("xgboost_file.categories", ("sorted", "codes")),
        )

    def _words(self, name: str, stored: dict[str, list[int]]) -> list[str]:
        """A category's levels. XGBoost counts their letters and then keeps only that many bytes,
        so after an accent the last levels are cut short, and the table has to complete them."""
        content, offsets = bytes(byte % 256 for byte in stored["values"]), stored["offsets"]
        in_bytes = [content[a:b].decode(errors="replace") for a, b in pairwise(offsets)]
        if content.isascii():
            return in_bytes
        words = sorted(self._matcher.text(name).dropna().unique())
        lengths = np.diff(offsets).tolist()
        if "".join(words).encode().startswith(content) and list(map(len, words)) == lengths:
            return words
        if {word for word in in_bytes if not word.isascii()} <= set(words):
            return in_bytes
        letters = content.decode(errors="ignore")
        levels = [letters[start:end] for start, end in pairwise(offsets)]
        spare = [word for word in words if word not in levels]
        for at, length in enumerate(lengths):
            if len(levels[at]) < length:
                found = [w for w in spare if len(w) == length and w.startswith(levels[at])]
                if len(found) > 1 or (found and found[0] in levels[:at]):
                    raise InputError(
                        f'XGBoost cut short the levels of "{name}" in "{self._name}", as it does '
                        "after an accent, and this table does not settle them. Add the model's "
                        "predictions as a column (--prediction), or train it on levels in ASCII."
                    )
                levels[at] = found[0] if found else f"(level {at + 1}, cut short)"
        return levels

    def _missing(self, table: Floats, names: list[str]) -> float:
        """The value, besides NaN, that the model takes for missing."""
        if self._settings.missing is not None:
            return float(self._settings.missing)
        wrapper = json.loads(self._booster.attr("scikit_learn") or "{}")
        recorded = float(np.nan if wrapper.get("missing") is None else wrapper["missing"])
        if not np.isnan(recorded):
            return recorded
        used = {at: table[:, at] for at in self._splits}
        if self._learned_without_zeros(used, names):
            self._note(
                f'"{self._name}" was trained on a sparse matrix, so 0 was given to it as missing.'
            )
            return 0.0
        if "missing" in wrapper:
            return np.nan
        codes = {code: names[at] for at in used for code in missing_codes(used[at])}
        if codes:
            written = [f"{code:.10g}" for code in codes]
            raise InputError(
                f"The table has {' and '.join(written)} in {format_names(codes.values())}, and "
                f'the file of "{self._name}" does not say which value it took for missing in '
                "training: nan is XGBoost's default.",
                Option("xgboost_file.missing", ("nan", *written)),
            )
        return np.nan

    def _learned_without_zeros(self, used: dict[int, Floats], names: list[str]) -> bool:
        """A sparse matrix leaves its zeros out, so XGBoost takes them for missing."""
        signs, doubtful = 0, []
        for at, values in used.items():
            cuts, left = self._splits[at]
            if not (values == 0).any():
                continue
            whole = np.nanmin(values) == 0 and not (values % 1 > 0).any()
            # Only a model that saw zeros cuts between 0 and 1.
            if whole and ((cuts > 0) & (cuts <= 1)).any():
                return False
            if np.isnan(values).any():
                continue
            if whole and values.max() <= 1:
                # Such a split sends 0 and 1 one way, and nothing but "missing" the other.
                if (left == (cuts <= 0)).any():
                    doubtful.append(names[at])
                    # XGBoost makes it a hair above 2 or below 0. A count is cut at 2 exactly.
                    hair = bool((cuts % 1 > 0).all() and np.isin(cuts.round(3), (0, 2)).all())
                    signs += 2 if names[at] in self._matcher.indicators else hair
            # A model that saw no missing value sends them all the same way.
            elif (values == 0).mean() > 0.05 and left.any() and not left.all():
                doubtful.append(names[at])
        if signs >= 2:
            return True
        if doubtful:
            raise InputError(
                f'"{self._name}" learned from missing values in {format_names(doubtful)}, where '
                "this table has zeros and no blanks. If it was trained on a sparse matrix, it "
                "takes 0 for missing, and otherwise nan.",
                Option("xgboost_file.missing", ("nan", "0")),
            )
        return False

    def _check_indicators(self, names: list[str], missing: float) -> None:
        """An input that is cut at several values is a quantity, whatever its name suggests."""
        for at, (cuts, _) in self._splits.items():
            if names[at] not in self._matcher.indicators:
                continue
            usual = (0.5, 1, 2, 0) if missing == 0 else (0.5, 1)
            if not np.isin(cuts.round(3), usual).all():
                raise InputError(
                    f'The model "{self._name}" takes "{names[at]}" as a quantity, and the table '
                    "lacks that column. Inputs are matched by name."
                )

    def _offset(self) -> Floats | None:
        """What training was given as `base_margin`."""
        settings, inputs = self._settings, self._inputs
        column = settings.offset or settings.exposure
        if column is None:
            self._ask_for_offset()
        if column is None or column == "none":
            return None
        if column not in inputs.columns:
            raise InputError(f'There is no column "{column}" for the offset of "{self._name}".')
        values = inputs.numbers(column)
        if not (np.isfinite(values) if settings.offset else values > 0).all():
            wanted = "a number" if settings.offset else "above 0"
            raise InputError(f'"{column}" must be {wanted} in every row, to serve as an offset.')
        return values if settings.offset else np.log(values)

    def _ask_for_offset(self) -> None:
        unused = [c for c in self._inputs.columns if c not in self._matcher.columns.values()]
        if named := [c for c in unused if re.search(r"(?i)^offset$|base.?margin", c)]:
            raise InputError(
                f'The file of "{self._name}" does not say whether it was trained with an offset '
                "(base_margin), and the table has a column that may be one.",
                Option("xgboost_file.offset", ("none", *named)),
            )
        if self._objective not in _LOG_LINKS or not self._model.get("trees"):
            return
        named = [c for c in self._inputs.columns if re.search(r"(?i)expos|person.?(year|time)", c)]
        # With no offset, training starts at the target's mean, and the first root has no gradient.
        if set(named) & set(unused) or abs(self._model["trees"][0]["base_weights"][0]) > 0.02:
            choices = dict.fromkeys(["none", *named, *filter(self._is_positive, unused)])
            raise InputError(
                f'"{self._name}" may have been trained with the logarithm of an exposure as its '
                "offset (base_margin), which its file does not keep. Which column is the exposure?",
                Option("xgboost_file.exposure", tuple(choices)[:12]),
            )

    def _is_positive(self, column: str) -> bool:
        numbers = pd.to_numeric(self._inputs.text(column), errors="coerce")
        return bool((numbers.fillna(0) > 0).all())


def _numeric_splits(trees: list[dict[str, Any]]) -> dict[int, tuple[Floats, Any]]:
    """By input, each split's cut, below which a value goes left, and whether a missing one does."""
    keys = ("split_indices", "split_conditions", "default_left", "left_children", "split_type")
    nodes = pd.DataFrame({key: [v for tree in trees for v in tree[key]] for key in keys})
    splits = nodes[(nodes.left_children >= 0) & (nodes.split_type == 0)]
    return {
        int(own.split_indices.iloc[0]): (
            own.split_conditions.to_numpy(dtype=float),
            own.default_left.to_numpy(dtype=bool),
        )
        for _, own in splits.groupby("split_indices")
    }
