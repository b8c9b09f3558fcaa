from auditor.api import Concern, Finding, Section, topics
from auditor.api.topics import distinct_topics

GRAVITIES = {"leak": 5, "performance-drop": 20, "concept-shift": 30, "label-shift": 60}
CONCERNS = [
    Concern(code=code, headline=code.upper(), gravity=gravity, question="transfer")
    for code, gravity in GRAVITIES.items()
]


def section(*findings):
    return Section(findings=findings).declaring(CONCERNS)


def finding(code, outcome="concern", **about):
    return Finding(code=code, outcome=outcome, message="So.", **about)


def test_topics_go_by_outcome_and_then_by_gravity():
    first = section(finding("leak", "clear"), finding("label-shift"), finding("x", "failed"))
    second = section(finding("leak", "inconclusive"), finding("mine"), finding("concept-shift"))
    assert [(t.section, t.lead.code, t.outcome) for t in topics([first, second])] == [
        (1, "concept-shift", "concern"),
        (1, "mine", "concern"),
        (0, "label-shift", "concern"),
        (0, "x", "failed"),
        (1, "leak", "inconclusive"),
        (0, "leak", "clear"),
    ]


def test_a_code_means_only_what_its_own_section_declares():
    silent = Section(findings=(finding("leak"),))
    found = topics([silent, section(finding("leak", "clear"), finding("concept-shift"))])
    assert [(t.section, t.headline) for t in found] == [(1, "CONCEPT-SHIFT"), (0, None), (1, None)]


def test_alike_findings_are_one_topic_that_names_how_the_others_differ():
    blanks = (finding("missingness-shift", feature=name, environment="A") for name in "abcd")
    drops = (finding("performance-drop", method=name, environment="A") for name in "mn")
    leak, drop, blank = topics([section(*blanks, *drops, finding("leak"))])
    assert (blank.others, blank.is_long) == ('3 more like this, about "b", "c" and "d".', True)
    assert (drop.others, drop.is_long) == ('1 more like this, about "n".', False)
    assert leak.others == ""


def test_a_concern_that_restates_a_graver_one_takes_no_place_of_its_own():
    def echoing(**about):
        echo = Concern(code="echo", headline="Echo", question="transfer", restates=["leak"])
        return Section(findings=(finding("echo", **about),)).declaring([echo])

    grave = section(finding("leak", feature="a"))
    (folded,) = distinct_topics([echoing(method="m"), grave])
    assert folded.lead.code == "leak" and folded.also_seen_as.endswith(": Echo.")
    for sections in (
        [echoing(feature="b"), grave],
        [echoing(note="Known."), grave],
        [echoing(outcome="inconclusive"), grave],
        [echoing(), section(finding("leak", "clear"))],
    ):
        assert distinct_topics(sections) == topics(sections)
