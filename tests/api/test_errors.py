"""An error's option is worded for the terminal as something that can be typed."""

import pickle

import pytest

from auditor.api import InputError, Option


@pytest.mark.parametrize(
    ("option", "sentence"),
    [
        (Option("target"), "The option for that is --target COLUMN."),
        (Option("table.last_year"), "The option for that is --set table.last_year=VALUE."),
        (Option("ignore", ("heart rate",)), "The option for that is --ignore 'heart rate'."),
        (Option("scale", ("score",), about="p"), "The option for that is --scale p=score."),
        (
            Option("trained_on", ("none", "all")),
            "Say which with --trained-on none or --trained-on all.",
        ),
        (
            Option("nifti.pattern", ("*T1w.nii",)),
            "The option for that is --set 'nifti.pattern=*T1w.nii'.",
        ),
        (
            Option("covariate", ("a", "b"), ordered=True),
            'Give the order with --covariate COLUMN, once for each of "a" and "b".',
        ),
    ],
)
def test_the_option_follows_the_message(option, sentence):
    error = pickle.loads(pickle.dumps(InputError("It is wrong.", option)))
    assert (str(error), error.message) == (f"It is wrong. {sentence}", "It is wrong.")
