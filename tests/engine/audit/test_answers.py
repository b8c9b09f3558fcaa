"""How findings become answers, on made-up sections. `test_verdicts` audits tables."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from auditor.api import OUTCOME_LABELS, Concern, Finding, Outline, Roles, Section
from auditor.api.answers import QUESTIONS
from auditor.engine.audit.answers import Examiner, make_answers, qualified
from auditor.engine.audit.plan import choose_checks
from auditor.engine.study import Study

ROLES = Roles(target="y", environment="site", confounders=("age",))
# The check, its code, and that code's question, gravity and whether it decides.
DECLARED = [
    ("table", "leaky", "data", 5, True),
    ("table", "named", "data", 10, False),
    ("skill", "useless", "performance", 12, True),
    ("scores", "drop", "transfer", 22, True),
    ("inputs", "moved", "transfer", 70, False),
    ("cause", "why", "transfer", 68, False),
    ("bias", "leans", "confounding", 20, True),
    ("cures", "wins", "remedy", 36, False),
]
CONCERNS = {
    code: Concern(
        code=code,
        headline=f"Headline of {code}",
        gravity=gravity,
        question=question,
        remedy=f"Mend {code}.",
        decides=decides,
        restates=("drop",) if code == "why" else (),
    )
    for _, code, question, gravity, decides in DECLARED
}
CHECKS = {code: check for check, code, *_ in DECLARED}
EXAMINERS = list(
    {
        check: Examiner(check, check.title(), question, decides)
        for check, _, question, _, decides in reversed(DECLARED)
    }.values()
)


def finding(code, outcome, method=None, **fields):
    brief = f"<{code} {outcome} {method}>."
    return Finding(code=code, outcome=outcome, method=method, message="…", brief=brief, **fields)


def sections_of(findings, **fields):
    own = {}
    for each in findings:
        own.setdefault(CHECKS.get(each.code, each.code), []).append(each)
    return [
        Section(check=id, title=id.title(), summary="Fine.", findings=found, **fields).declaring(
            CONCERNS.values()
        )
        for id, found in own.items()
    ]


def answer(question, *findings, supplied=("m",), trained=(), roles=ROLES):
    answers = make_answers(sections_of(findings), EXAMINERS, roles, supplied, trained)
    return next(each for each in answers if each.question == question)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.lists(
        st.builds(
            finding,
            st.sampled_from(list(CONCERNS)),
            st.sampled_from(list(OUTCOME_LABELS)),
            st.sampled_from([None, "m", "n"]),
        ),
        max_size=14,
    )
)
def test_nothing_reassures_beside_a_concern_on_the_same_question(findings):
    sections = qualified(sections_of(findings), EXAMINERS)
    answers = make_answers(sections, EXAMINERS, ROLES, ("m", "n"), ())
    assert [(a.method, a.question) for a in answers] == [(m, q) for m in "mn" for q in QUESTIONS]
    found = [each for section in sections for each in section.findings]
    for each in answers:
        own = [f for f in found if f.question == each.question and f.method in (None, each.method)]
        concerns = [f for f in own if f.outcome == "concern"]
        assert (each.outcome == "concern") == bool(concerns)
        assert all(f"{other}>" not in each.message for other in {"m", "n"} - {each.method})
        if concerns:
            gravest = min(CONCERNS[f.code].gravity for f in concerns)
            assert " clear " not in each.message
            assert CONCERNS[re.search(r"<(\w+)", each.message)[1]].gravity == gravest
            assert {CHECKS[f.code] for f in concerns} <= set(each.evidence)
        if each.outcome == "clear" and each.question != "remedy":
            deciding = {f.outcome for f in own if CONCERNS[f.code].decides}
            assert deciding - {"not_applicable"} == {"clear"}
    for section in sections:
        outcomes = {f.outcome for f in section.findings}
        cleared = {(f.question, f.method) for f in section.findings if f.outcome == "clear"}
        if "concern" not in outcomes and any(
            f.outcome == "concern" and (f.question, f.method) in cleared for f in found
        ):
            assert "This is no all-clear" in section.summary


def test_a_clear_names_what_it_covers_and_ignores_what_does_not_decide():
    found = answer("transfer", finding("drop", "clear", "m"), finding("moved", "inconclusive"))
    assert (found.outcome, found.evidence) == ("clear", ("scores",))
    assert found.message.startswith("<drop clear m>. This says nothing of an environment unlike")
    assert '"age", as recorded' in answer("confounding", finding("leans", "clear", "m")).message


def test_a_concern_quotes_the_scores_without_their_verdict():
    drop = finding("drop", "clear", "m", figures="Its AUC is 0.7 there.")
    found = answer("transfer", drop, finding("moved", "concern"))
    assert found.message == "<moved concern None>. Its AUC is 0.7 there."


def test_the_cause_of_a_drop_follows_it():
    found = answer(
        "transfer", *(finding(code, "concern", "m") for code in ("moved", "why", "drop"))
    )
    assert re.findall(r"<(\w+)", found.message) == ["drop", "why", "moved"]


@pytest.mark.parametrize(
    ("fault", "supplied", "outcome"),
    [("leaky", True, "inconclusive"), ("named", True, "clear"), ("named", False, "inconclusive")],
)
def test_a_fault_that_voids_the_scores_leaves_no_clear(fault, supplied, outcome):
    models = {"supplied": ("m",)} if supplied else {"supplied": (), "trained": ("m",)}
    findings = finding(fault, "concern"), finding("useless", "clear", "m")
    found = answer("performance", *findings, **models)
    assert found.outcome == outcome
    assert (f"headline of {fault}" in found.message) == (outcome != "clear")
    assert f"mend {fault}." in answer("remedy", *findings, **models).message.lower()


def test_a_question_that_was_not_examined_says_why():
    untagged = answer("confounding", roles=Roles(target="y"))
    assert untagged.message.endswith("No column was tagged as a suspected confounder.")
    left_out = answer("confounding", finding("drop", "clear", "m"))
    assert '"Bias" was not among those chosen, which leaves "age" unchecked' in left_out.message
    assert untagged.outcome == left_out.outcome == "not_applicable"


def test_a_check_that_failed_or_was_left_out_leaves_no_clear():
    drop = finding("drop", "clear", "m")
    assert answer("transfer", drop, finding("inputs", "failed")).outcome == "failed"
    absent = Examiner("more", "More", "transfer", decides=True)
    for examiner, outcome in (
        (absent, "inconclusive"),
        (Examiner("more", "More", "transfer", True, unmet="It needs images."), "clear"),
    ):
        answers = make_answers(sections_of([drop]), [*EXAMINERS, examiner], ROLES, ("m",), ())
        assert answers[2].outcome == outcome


def test_only_a_remedy_that_was_measured_has_an_outcome():
    drop = finding("drop", "concern", "m")
    untried = answer("remedy", drop)
    assert untried.outcome == "not_applicable" and untried.message.endswith("drop: Mend drop.")
    helped = answer("remedy", drop, finding("gain", "clear", "m", advice="Go.", question="remedy"))
    assert (helped.outcome, helped.message) == ("clear", "<gain clear m>. Go.")
    in_vain = answer("remedy", drop, finding("wins", "clear", "m"))
    assert in_vain.message == "<wins clear m>. On the concern that headline of drop: Mend drop."


def test_answers_are_for_the_users_models_or_else_for_the_leader():
    sections = sections_of([finding("drop", "clear", "b")], leader="b")

    def models(supplied, trained):
        return {a.method for a in make_answers(sections, EXAMINERS, ROLES, supplied, trained)}

    assert models(("m", "n"), ("a", "b")) == {"m", "n"}
    assert models((), ("a", "b")) == {"b"}
    assert models((), ("a", "c")) == {"a"}
    assert models((), ()) == {None}


def test_a_clear_points_to_its_checks_concern_on_another_question():
    blanks = finding("named", "concern", question="transfer")
    found = answer("data", finding("leaky", "clear"), blanks)
    assert found.outcome == "clear" and "bears on another question" in found.message


def test_a_further_check_takes_only_from_those_of_its_own_question(registry):
    def shares(*ids):
        planned = choose_checks(Study(checks=ids), Outline("binary", 2, 3, 1), registry)
        return {each.plugin.id: each.alpha for each in planned}

    few, more = shares("data", "shift", "control"), shares("data", "shift", "control", "features")
    assert sum(few.values()) == pytest.approx(0.05) == sum(more.values())
    assert (few["data"], few["control"]) == pytest.approx((more["data"], more["control"]))
    assert few["shift"] == pytest.approx(more["shift"] + more["features"])


def test_an_answer_has_three_sentences_at_most_and_no_name_is_cut():
    text = 'In "St. Mary. East" it is 0.5. Two. Three! Four.'
    long = Finding(code="drop", outcome="concern", message=text, figures="Five.")
    assert (
        answer("transfer", long).message == 'Headline of drop. In "St. Mary. East" it is 0.5. Two.'
    )
