"""Headers line up with their columns, and only cases are read as rows."""

import numpy as np
import pandas as pd
import pytest

from auditor.api import InputError, Roles

RANDOM = np.random.default_rng(4)
CASES = pd.DataFrame(
    {
        "id": [f"K{n:03}" for n in range(60)],
        "ward": np.repeat(["east", "west", "north"], 20),
        "crp": RANDOM.gamma(3, 4, 60).round(2),
        "bmi": RANDOM.normal(26, 4, 60).round(1),
        "age": RANDOM.integers(20, 90, 60),
        "died": RANDOM.integers(0, 2, 60),
    }
)
NUMBERS = ["crp", "bmi", "age", "died"]
HEADER, *LINES = CASES.to_csv(index=False, lineterminator="\n").splitlines()
NO_ID = [line.split(",", 1)[1] for line in (HEADER, *LINES)]


def text(*lines):
    return "\n".join(lines) + "\n"


def summary(label, statistic, rows=slice(None)):
    return ",".join([label, *(f"{n:.2f}" for n in CASES[rows][NUMBERS].agg(statistic))])


def assert_cases(table, columns=tuple(CASES), rows=slice(None)):
    expected = CASES[rows][list(columns)].astype(str).reset_index(drop=True)
    assert table.cells.astype(str).to_dict("list") == expected.to_dict("list")
    assert list(table.cells.index) == list(expected.index)


def by_ward(lines, label):
    for at, ward in zip((0, 20, 40), ("east", "west", "north"), strict=True):
        yield from lines[at : at + 20]
        yield summary(label.format(ward), "mean", slice(at, at + 20))


IMPORT_IDS = ",".join(f'"{{""ImportId"":""QID{n}""}}"' for n in range(6))
QUESTIONS = "Response ID,Which ward?,Your CRP,Your BMI,How old are you?,Did the patient die?"
HEADERS = {
    "Qualtrics": [HEADER, QUESTIONS, IMPORT_IDS],
    "questions": [HEADER, QUESTIONS],
    "labels and units": [HEADER, QUESTIONS, ",,mg/l,kg/m2,years,"],
    "numbered": [HEADER, "1,2,3,4,5,6"],
    "pandas' workbook": [",place,tests,,facts,", HEADER[2:], "id,,,,,"],
    "types": [HEADER, "string,string,numeric,numeric,numeric,numeric"],
    "Orange": [HEADER, "s,d,c,c,c,d", "meta,,,,,class"],
    "Orange, in words": [HEADER, "string,east west north,continuous,continuous,c,0 1", ",,,,,"],
    "two levels": ["id,ward,Tests,,age,died", ",,crp,bmi,,"],
    "two levels, mostly lower": ["id,Facts,,,,died", ",ward,crp,bmi,age,"],
    "two levels from pandas": ["who,who,tests,tests,facts,outcome", HEADER],
    "with the index's name": [",place,tests,tests,facts,facts", HEADER[2:], "id,,,,,"],
}
SUMMARIES = {
    "mean and SD": [*LINES, summary("Mean,", "mean"), summary("SD,", "std")],
    "at the top": [summary("Mean,", "mean"), summary("Max,", "max"), *LINES],
    "in the middle": [*LINES[:30], summary("Total,", "sum"), *LINES[30:]],
    "of each ward": list(by_ward(LINES, "Mean,{}")),
    "in the second column": list(by_ward(LINES, ",{} average")),
    "in German": [*LINES, summary("Mittelwert,", "mean"), summary("Streuung,", "std")],
    "with no label": [*LINES, summary(",", "sum")],
    "of any kind": [
        *LINES,
        summary("Mean,", "mean"),
        "Missing,,0,0,0,0",
        "95% CI,,1-2,3-4,5-6,0-1",
    ],
    "out of date": [*LINES, "Mean,,11.1,25.5,50.5,0.4", "SD,,6,4,20,0.5"],
    "both in one cell": [*LINES, "Mean (SD),,11.1 (6.0),25.5 (4.1),50.5 (20),0.4 (0.5)"],
    "between remarks": [*LINES, "", "Summary", summary("Mean,", "mean"), "Source: our wards"],
    "described": LINES
    + [
        summary(f"{name},", lambda c, name=name: c.describe()[name])
        for name in CASES.describe().index
    ],
}


@pytest.mark.parametrize("form", HEADERS)
@pytest.mark.parametrize("count", [1, 3, 60])
def test_further_header_rows(form, count, read):
    assert_cases(read(text(*HEADERS[form], *LINES[:count])), rows=slice(count))


def test_orange_declares_categories(read):
    cells = read(text(*HEADERS["Orange"], *LINES)).cells
    assert list(cells.select_dtypes("category")) == ["ward", "died"]


def test_lower_names_that_cannot_stand_alone(read):
    table = read(text("id,ward,Test,,age,died", ",,1,2,,", *LINES))
    assert list(table.cells)[2:4] == ["Test 1", "Test 2"] and len(table.cells) == 60
    table = read(text("id,ward,pre,,post,", ",,a,b,a,b", *LINES))
    assert list(table.cells) == ["id", "ward", "pre a", "pre b", "post a", "post b"]


def test_labels_over_a_table_of_few_numbers(read):
    rows = [f"{ward},{died}" for ward, died in zip(CASES["ward"], CASES["died"], strict=True)]
    assert_cases(read(text("ward,died", "Which ward?,Died?", *rows)), ["ward", "died"])


def test_joined_files_repeat_their_whole_header(read):
    top = HEADERS["Qualtrics"]
    assert_cases(read(text(*top, *LINES[:30], "\ufeff" + HEADER.upper(), *top[1:], *LINES[30:])))
    with pytest.raises(InputError, match=r"Row 32 .* another header"):
        read(text(HEADER, *LINES[:30], "id,ward,bmi,crp,age,died", *LINES[30:]))


@pytest.mark.parametrize("form", SUMMARIES)
def test_summary_rows(form, read):
    table = read(text(HEADER, *SUMMARIES[form]))
    assert_cases(table)
    assert any("table.summary_rows" in note for note in table.notes)


def test_summaries_with_nothing_but_their_numbers_to_show_it(read):
    assert_cases(read(text(NO_ID[0], *by_ward(NO_ID[1:], "Average"))), list(CASES)[1:])


def test_means_with_no_label_under_a_table_of_numbers(read):
    lines = CASES[NUMBERS].to_csv(index=False).splitlines()
    assert_cases(read(text(*lines, summary("", "mean")[1:], summary("", "std")[1:])), NUMBERS)
    assert len(read(text(*lines, "9.5,20.5,40.5,1")).cells) == 61


def test_an_odd_case_above_the_means_is_kept(read):
    assert len(read(text(*NO_ID, "south,9.5,20.5,40.5,1", summary("Mean", "mean"))).cells) == 61


def test_the_row_with_the_users_names_is_the_header(read):
    assert_cases(read(text("Q1,Q2,Q3,Q4,Q5,Q6", HEADER, *LINES), roles=Roles(target="died")))


def test_a_doubtful_summary_is_asked_about(read):
    content = text(HEADER, *LINES[:30], "Total,,1,2,3,4", *LINES[30:])
    with pytest.raises(InputError, match="Row 32") as error:
        read(content)
    assert error.value.option.key == "table.summary_rows"
    assert_cases(read(content, summary_rows="drop"))
    assert len(read(content, summary_rows="keep").cells) == 61


@pytest.mark.parametrize("level", ["Average", "Total", "SD", "N", "Max", "Total hip", "St Mary"])
def test_a_level_that_sounds_like_a_summary_is_data(level, read):
    odd = f"{level},12.5,24.1,50,1"
    for rows in (
        [odd],
        [odd, *NO_ID[1:3]],
        [*NO_ID[1:3], odd],
        [*NO_ID[1:], odd],
        [odd, *NO_ID[1:]] * 3,
    ):
        assert len(read(text(NO_ID[0], *rows)).cells) == len(rows)


@pytest.mark.parametrize(
    "odd",
    ["K900,east,clotted,absent,,", "K900,,,,,", "K900,south,refused,not done,n/a,", ",,,,40,"],
)
def test_an_odd_case_is_read_alike_in_any_company(odd, read):
    for rows in ([odd], [odd, LINES[0]], [LINES[0], odd], [odd, *LINES], [*LINES, odd]):
        table = read(text(HEADER, *rows))
        assert list(table.cells) == list(CASES) and len(table.cells) == len(rows)


def test_one_row_with_no_header(read):
    assert_cases(read(text(LINES[0]), names=list(CASES)), rows=slice(1))
    assert_cases(read(text(HEADER, LINES[0]), names=list(CASES)), rows=slice(1))


NUMBERED = [f"{n},{line}" for n, line in enumerate(NO_ID[1:], start=1)]
ONE_NAME_OFF = {
    "row names and an empty last column": (
        [NO_ID[0] + ",note", *(f"{r}," for r in NUMBERED)],
        "right",
    ),
    "row names, padded by a spreadsheet": ([NO_ID[0] + ",", *NUMBERED], "right"),
    "row names of text": ([NO_ID[0], *LINES], "right"),
    "no last name": ([HEADER, *(f"{line},7" for line in LINES)], "left"),
    "no last name, and no ids": ([NO_ID[0], *(f"{line},7" for line in NO_ID[1:])], "left"),
    "a name for absent row names": (["id," + NO_ID[0], *NO_ID[1:]], "right"),
    "a name for an absent last column": ([HEADER + ",note", *LINES], "left"),
}


@pytest.mark.parametrize("form", ONE_NAME_OFF)
def test_a_header_that_is_one_name_off_is_asked_about(form, read):
    lines, side = ONE_NAME_OFF[form]
    with pytest.raises(InputError) as error:
        read(text(*lines))
    assert error.value.option.key == "table.align" and side in error.value.option.choices
    assert read(text(*lines), align=side).cells["crp"].tolist() == list(map(str, CASES["crp"]))


def test_a_header_that_is_one_name_off_for_a_plain_reason(read):
    assert_cases(read(text(HEADER, *(f"{n},{line}" for n, line in enumerate(LINES)))))
    assert_cases(read(text(HEADER, *(f"{line}," for line in LINES))))
    assert_cases(read(text("# " + HEADER, *LINES).replace(",", " ")))


def test_spaces_and_tabs_together(read):
    rows = [f'{c.crp:6}  {c.bmi:5} {c.age:3}\t"{c.ward}"' for c in CASES.itertuples()]
    names = ["crp", "bmi", "age", "ward"]
    assert_cases(read(text(*rows), "a.data", names=names), names)
    assert_cases(read(text(" ".join(names), *rows), "a.test"), names)
    assert read("a\tb\nSt Mary\t1 2\nSt Jude\t3 4\n").cells.shape == (2, 2)


@pytest.mark.parametrize("sign", ";\t")
@pytest.mark.parametrize("count", [1, 19, 60])
def test_a_sign_that_the_header_lacks_is_no_delimiter(sign, count, read):
    rows = [f"{n},5 mg/L{sign}({n}.000,25 €)" for n in range(1, count + 1)]
    assert list(read(text(f"crp{sign}debt", *rows)).cells) == ["crp", "debt"]


def test_a_row_that_lost_a_cell_in_its_middle(read):
    with pytest.raises(InputError, match=r"Row 62 .* 5 cells"):
        read(text(HEADER, *LINES, "K900,12.5,24.1,50,1"))
    with pytest.raises(InputError, match=r"Row 62 .* 5 cells"):
        read(text(HEADER, *LINES, "K900,east,24.1,50,1").replace(",", " "))
    assert len(read(text(HEADER, *LINES, "K900,east,12.5,24.1,50")).cells) == 61


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("", range(3, 183, 3)),
        ("", RANDOM.permutation(60)),
        ("", [*range(30)] * 2),
        ("", CASES["id"]),
        ("Unnamed: 0", range(60)),
        ("X", range(1, 121, 2)),
    ],
)
def test_row_names_are_no_input(name, labels, read):
    content = text(*map("{},{}".format, [name, *labels], NO_ID))
    assert_cases(read(content), list(CASES)[1:])
    assert read(content, row_names="keep").cells.shape == (60, 6)
    assert (name or "column_1") in read(content, roles=Roles(subject=name or "column_1")).cells


def test_a_first_column_of_data_stays(read):
    assert "column_1" in read(text(NO_ID[0].removeprefix("ward"), *NO_ID[1:])).cells
    assert "X" in read(text(*map("{},{}".format, ["X", *CASES["age"]], NO_ID))).cells


REDCAP = text(
    "record,redcap_repeat_instrument,redcap_repeat_instance,age,died,pulse",
    *("1,,,70,1,", "1,vitals,1,,,80", "2,vitals,1,,,60", "2,,,50,0,", "3,vitals,1,,,90"),
)


def test_redcap_base_rows_are_carried_to_their_repeats(read):
    cells = read(REDCAP).cells.fillna("")
    assert cells["age"].tolist() == ["70", "70", "50", "50", ""]
    assert cells["pulse"].tolist() == ["", "80", "60", "", "90"]
    assert read(REDCAP.replace("redcap_", "")).cells["age"].count() == 2


def test_a_records_one_outcome_is_copied_only_if_its_rows_stay_together(read):
    assert read(REDCAP, roles=Roles(target="died")).cells["died"].count() == 2
    assert read(REDCAP, roles=Roles(target="died", subject="record")).cells["died"].count() == 4


def test_redcap_events(read):
    header = "record,redcap_event_name,redcap_repeat_instance,sex,weight"
    rows = ("1,start,,f,70", "1,later,,,72", "1,later,1,,", "2,start,,m,80", "2,later,,,")
    cells = read(text(header, *rows)).cells.fillna("")
    assert cells["sex"].tolist() == list("fffmm")
    assert cells["weight"].tolist() == ["70", "72", "72", "80", ""]
