import pytest

from auditor.api import Interval, Measure, Roles, Series, TableBlock, XYChart
from auditor.api.chapters import about_models, chapters, lead_picture
from auditor.api.decision import decisions
from auditor.api.legible import abridged, legible
from auditor.api.plain_words import PlainWords
from exporters.pdf.sample_reports import answered, declared, finding, forest, report, section


def concern(code, question, method=None, **fields):
    return finding("concern", f"<{code}>", code, question=question, method=method, **fields)


def titles(chapter):
    return [each.block.title for each in chapter.exhibits]


def test_an_outside_check_that_marks_no_exhibit_can_lead():
    marked = section(forest("Usual", supports=("mild",)), findings=(concern("mild", "transfer"),))
    outside = section(*map(forest, "ABC"), findings=(concern("grave", "groups"),))
    sample = answered(report(declared(marked, mild=60), declared(outside, grave=20)))
    assert lead_picture(sample).block.title == "A"
    assert list(map(titles, chapters(sample))) == [[], [], ["Usual"], [], ["A", "B"], []]


def test_a_chapter_is_about_the_answered_model_and_names_the_others_concerns():
    methods = tuple(f"m{number}" for number in range(22))
    own = section(
        *(forest(method, method=method, supports=("off",)) for method in methods),
        findings=[concern("off", "performance", method) for method in methods],
    )
    sample = answered(report(own, methods=methods), ["m7"])
    chapter = chapters(sample)[1]
    assert titles(chapter) == ["m7"] and lead_picture(sample).block.title == "m7"
    assert [len(t.findings) for t in (*chapter.topics, *chapter.rivals)] == [1, 21]
    assert len(about_models(forest("All", methods), sample, ["m7"]).intervals) == 1


def test_a_chart_of_only_the_other_models_is_no_evidence():
    own = section(
        forest("Others", ("a", "b"), supports=("off", "on")),
        forest("Own", ("b", "c"), supports=("off",)),
        findings=(concern("off", "transfer", "c"),),
    )
    sample = answered(report(own, methods=("a", "b", "c")), ["c"])
    assert titles(chapters(sample)[2]) == ["Own"]


def test_findings_on_no_question_get_a_last_chapter():
    assert len(chapters(answered(report()))) == 6 and lead_picture(report()) is None
    last = chapters(answered(report(section(findings=(concern("odd", None),)))))[-1]
    assert (last.title, last.label) == ("Other findings", "Concern")


OPEN, UNSEEN = ("inconclusive", "Open."), ("not_applicable", "Unseen.")


@pytest.mark.parametrize(
    ("findings", "said", "outcome", "verdict"),
    [
        ([], {}, "clear", "Nothing found stands against deploying it"),
        ([], {"groups": UNSEEN}, "clear", "or not at all: whether it fails some group"),
        ([], {"transfer": UNSEEN}, "inconclusive", "beats guessing here, but is unproven"),
        ([], {"performance": OPEN}, "inconclusive", "not yet shown to work"),
        ([], {"confounding": OPEN}, "inconclusive", "Still open: whether it leans"),
        ([finding("failed", "No.")], {}, "failed", "Part of the audit failed"),
        ([concern("void", "data")], {}, "concern", "until the data are mended"),
        ([concern("harm", "transfer", "forest")], {}, "concern", "cannot be relied on everywhere"),
        ([concern("harm", "groups", "forest")], {}, "concern", "as it is. Headline of harm"),
        ([concern("mild", "transfer")], {}, "concern", "No harm to the model itself was shown"),
        ([concern("odd", None)], {}, "concern", 'The check "Drift" raised a concern'),
        ([concern("harm", "transfer", "rival")], {}, "clear", "judge whether its scores are good"),
    ],
)
def test_the_verdict_follows_from_the_outcomes(findings, said, outcome, verdict):
    ranks = {"void": 5, "harm": 20, "mild": 70}
    known = {each.code: ranks[each.code] for each in findings if each.code in ranks}
    (found,) = decisions(answered(report(declared(section(findings=findings), **known)), **said))
    assert found.outcome == outcome and verdict in f"{found.verdict}. {found.reason}"
    assert found.steps


@pytest.mark.parametrize(
    ("outcomes", "expected"),
    [
        (["clear"], "clear"),
        (["clear", "inconclusive"], "inconclusive"),
        (["not_applicable"], "not_applicable"),
        ([], "not_applicable"),
    ],
)
def test_a_report_without_answers_never_recommends_deploying(outcomes, expected):
    (found,) = decisions(report(section(findings=[finding(each, "So.") for each in outcomes])))
    assert found.outcome == expected and "Nothing found stands" not in found.verdict


def test_beside_a_fault_that_voids_the_scores_no_remedy_is_advised():
    best = finding("clear", "Helps.", "best", question="remedy", remedy="r", advice="Use r.")
    leak = concern("leak", "data", advice="Drop it.", feature="x")
    same = concern("same", "transfer", "forest", advice="Use r.", feature="x")
    (sound,) = decisions(answered(report(section(findings=(best, same)))))
    assert sum("se r." in step.text for step in sound.steps) == 1
    assert (sound.steps[0].text, sound.steps[0].was_measured) == ("Use r.", True)
    (void,) = decisions(answered(report(declared(section(findings=(best, leak)), leak=5))))
    assert void.steps[0].text == 'For "x": drop it.'
    assert not any(step.was_measured for step in void.steps)


def test_a_forecast_is_given_whatever_concern_leads():
    about = {"method": "forest", "environment": "East", "question": "transfer"}
    guess = finding("inconclusive", "In full.", "guess", brief="Expect 0.7 there.", **about)
    sections = (
        section(findings=(concern("harm", "transfer", "forest"),)),
        section(findings=(guess,)),
    )
    (found,) = decisions(answered(report(*sections, unlabelled={"East": 17})))
    assert found.figures == "Expect 0.7 there."


SIZES = {"A": 500, "B": 300, "C": 100, "D": 60, "E": 30, "F": 10}


def failing_in(*places, **provenance):
    harm = concern("harm", "transfer", "forest", places=places, advice="Mend it.")
    best = finding("clear", "Helps.", "best", question="remedy", remedy="r", advice="Use r.")
    blank = concern("blank", "data", feature="x")
    own = declared(section(findings=(harm, best, blank)), harm=44, blank=40)
    return decisions(answered(report(own, environments=SIZES, **provenance)))[0]


def test_a_local_failure_reads_differently_from_a_widespread_one():
    local, wide = failing_in("F", "E"), failing_in("F", "A")
    assert local.verdict == "Do not deploy it as it is: it fails in 2 of the 6 environments"
    assert local.outcome == "concern" and "Those hold 4% of the rows" in local.reason
    assert wide.reason == (
        "Headline of harm. It was shown to fail in 2 of the 6 environments, with 51% of the rows. "
        'Also, in "x", headline of blank.'
    )
    only_new = failing_in("F", roles=Roles(target="y", environment="site", holdout=("F",)))
    for each in (wide, only_new, failing_in()):
        assert "cannot be relied on everywhere" in each.verdict


def test_a_failure_that_the_remedy_is_not_for_has_its_own_step():
    barred, remedy, *_ = failing_in("F", "E").steps
    assert barred.text.startswith('Do not use it in "F" or "E" until')
    assert remedy.was_measured and 'not shown to end the failure in "F" or "E"' in remedy.limit


def test_a_site_is_barred_even_if_the_advice_on_its_failure_is_the_remedy():
    harm = concern("harm", "transfer", "forest", places=("C",), advice="Use r.")
    best = finding("clear", "Helps.", "best", question="remedy", remedy="r", advice="Use r.")
    own = declared(section(findings=(harm, best)), harm=44)
    remedy, barred, *_ = decisions(answered(report(own, environments=SIZES)))[0].steps
    assert remedy.was_measured and barred.text.startswith('Do not use it in "C"')


def test_the_step_names_the_sites_that_the_remedy_in_use_leaves_failing():
    before = concern("harm", "transfer", "forest", places=("B", "C"))
    after = concern("harm", "transfer", "forest + r", places=("C",))
    best = finding("clear", "Helps.", "best", question="remedy", remedy="r", advice="Use r.")
    own = declared(section(findings=(before, after, best)), harm=44)
    sample = report(own, environments=SIZES, remedy="r", mended={"forest + r": "forest"})
    [step] = [each for each in decisions(answered(sample))[0].steps if each.was_measured]
    assert step.limit == 'With it, the model still fails in "C".'


def test_a_site_that_was_not_scored_is_never_cleared():
    (found,) = decisions(answered(report(unlabelled={"East": 17})))
    assert found.outcome == "inconclusive" and 'not scored in "East"' in found.reason
    assert found.steps[0].text.startswith('Do not rely on it in "East"')


def test_errors_are_given_per_hundred_and_in_the_targets_units():
    about = {"method": "forest", "split": "id"}
    rates = (
        Measure(name="sensitivity", value=0.83, threshold=0.2, **about),
        Measure(name="specificity", value=0.999, threshold=0.2, **about),
    )
    (found,) = decisions(answered(report(section(measures=rates))))
    assert "20%, it misses 17 of 100 cases with the outcome, and flags under 1 of" in found.errors
    error = Measure(name="mean_absolute_error", value=6.476, **about)
    (found,) = decisions(answered(report(section(measures=(error,)), classes={})))
    assert "off by 6.5 on average" in found.figures and not found.errors


def test_undefined_rows_and_columns_are_left_out_and_named():
    rows = [
        ("A", "90", "0.7 (0.6 to 0.8)", "undefined", "0.2"),
        ("B", "5", "undefined", "undefined", "undefined"),
        ("C", "9", "undefined", "undefined", "12%"),
    ]
    table = legible(TableBlock(title="", columns=("Site", "Rows", "a", "b", "c"), rows=rows))
    assert table.rows == (("A", "90", "0.7 (0.6 to 0.8)", "0.2"), ("C", "9", "–", "12%"))
    assert '"B" and "b"' in table.caption and legible(table) == table
    chart = forest("").model_copy(update={"intervals": (Interval(label="B", value=None),)})
    assert legible(chart).intervals == () and '"B"' in legible(chart).caption


@pytest.mark.parametrize(("bands", "kind", "left"), [(3, "xy", 3), (5, "panels", 1), (22, "xy", 0)])
def test_many_bands_become_small_plots_or_plain_lines(bands, kind, left):
    ends = {"x": (0, 1), "y": (0, 1), "low": (0, 0), "high": (1, 1)}
    series = [Series(name=str(number), **ends) for number in range(bands)]
    chart = legible(XYChart(title="", x_axis="", y_axis="", series=series))
    plots = getattr(chart, "panels", [chart])
    assert chart.kind == kind and sum(len(plot.series) for plot in plots) == bands
    assert {sum(bool(each.low) for each in plot.series) for plot in plots} == {left}


def test_an_abridged_exhibit_keeps_the_rows_that_are_named():
    chart = abridged(forest("", [f"S{n} (9 rows)" for n in range(40)]), 3, {"S38"})
    assert [each.label[:3] for each in chart.intervals] == ["S0 ", "S1 ", "S38"]
    assert "3 of the 40 rows" in chart.caption


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ("Tag it (--subject). Use table.missing. It is 0.5.", "Tag it. It is 0.5."),
        ("It moved (0.3 bits). That is 2 bits.", "It moved."),
        (
            '"--x" and "a.b (bits)" are 0 in "my.file".',
            '"--x" and "a.b (bits)" are 0 in "my.file".',
        ),
    ],
)
def test_plain_words_leave_the_users_names_alone(text, plain):
    assert PlainWords().prose(text) == plain


@pytest.mark.parametrize(("failing", "outcome"), [(5, "inconclusive"), (2, "clear")])
def test_the_one_method_of_many_that_held_up_may_have_been_lucky(failing, outcome):
    methods = ("forest", *(f"m{number}" for number in range(6)))
    harms = tuple(concern("harm", "transfer", method) for method in methods[1 : failing + 1])
    (found,) = decisions(answered(report(section(findings=harms), methods=methods)))
    assert found.outcome == outcome
    assert ("may have been lucky" in found.reason) == (outcome != "clear")
