"""The sentences that an answer takes from findings."""

from auditor.api import Topic, format_count
from auditor.api.formats import uncapitalised
from auditor.api.plain_words import sentences

MOST_SENTENCES = 3


def about_the_model(topic: Topic) -> list[Topic]:
    """The two measures of its fact that are about the model itself, such as a drop and its cause.

    If all are about the data, the gravest alone.
    """
    return [each for each in (topic, *topic.restatements) if each.lead.method][:2] or [topic]


def brief_of(topic: Topic) -> str:
    return topic.lead.brief or topic.lead.message


def figures_of(found: list[Topic]) -> list[str]:
    """Those of a code that only describes come first, since no other sentence gives them."""
    ordered = sorted(found, key=lambda topic: topic.concern is not None)
    return [topic.lead.figures for topic in ordered if topic.lead.figures][:1]


def as_clause(topic: Topic) -> str:
    """Its headline, to stand within a sentence."""
    return uncapitalised(topic.headline or topic.lead.code)


def first_sentences(text: str) -> str:
    return " ".join(sentences(text)[:MOST_SENTENCES])


def in_short(others: list[Topic], lead: Topic) -> str:
    """One sentence for the concerns that there is no room to quote."""
    clauses = [f"the like for {t.other_names}" if t is lead else as_clause(t) for t in others]
    if others == [lead]:
        return f"There is a like concern about {lead.other_names}."
    if len(clauses) > MOST_SENTENCES:
        rest = len(clauses) - MOST_SENTENCES
        clauses[MOST_SENTENCES:] = [f"and {format_count(rest, 'further concern')}"]
    return f"Also: {'; '.join(clauses)}."
