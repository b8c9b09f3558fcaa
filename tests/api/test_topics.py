from auditor.api import Finding, Section, topics


def section(*findings):
    return Section(findings=findings)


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


def test_alike_findings_are_one_topic_that_names_how_the_others_differ():
    blanks = (finding("missingness-shift", feature=name, environment="A") for name in "abcd")
    drops = (finding("performance-drop", method=name, environment="A") for name in "mn")
    leak, drop, blank = topics([section(*blanks, *drops, finding("leak"))])
    assert (blank.others, blank.is_long) == ('3 more like this, about "b", "c" and "d".', True)
    assert (drop.others, drop.is_long) == ('1 more like this, about "n".', False)
    assert leak.others == ""
