"""Deepchecks' train-test suite on each CSV file named. Prints the checks that did not pass.

Rows whose `site` is 0 are the training rows, and `y` is the label.
"""

import argparse
import json

import pandas as pd
from deepchecks.tabular import Dataset
from deepchecks.tabular.suites import train_test_validation

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("files", nargs="+")
parser.add_argument("--html", help="Write the report to this file.")
options = parser.parse_args()


def failed_checks(file):
    frame = pd.read_csv(file, na_values="?", low_memory=False)
    words = list(frame.select_dtypes("object"))
    train, test = (
        Dataset(rows.drop(columns="site"), label="y", cat_features=words)
        for _, rows in frame.groupby("site")
    )
    result = train_test_validation().run(train, test, with_display=bool(options.html))
    if options.html:
        result.save_as_html(options.html)
    # A check that needs a date or an index is skipped. Any other error is no all-clear.
    for each in result.get_not_ran_checks():
        if type(each.exception).__name__ != "DatasetValidationError":
            raise each.exception
    return [each.get_header() for each in result.get_not_passed_checks()]


print(json.dumps([failed_checks(file) for file in options.files]))
