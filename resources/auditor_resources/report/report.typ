// The whole report: page one, contents, a section for each check that ran, and the closing parts.

#import "style.typ": *
#import "blocks.typ": show-block
#import "first_page.typ": fitted-first-page
#import "page.typ": on-pages

#show: on-pages

#pdf.attach(
  "report.json",
  bytes(sys.inputs.report),
  mime-type: "application/json",
  relationship: "data",
  description: "The whole report as data, with every measure",
)
#if sys.inputs.study != "" {
  pdf.attach(
    "study.toml",
    bytes(sys.inputs.study),
    mime-type: "application/toml",
    relationship: "source",
    description: "The study, which repeats the audit",
  )
}

#fitted-first-page()
#pagebreak()

#heading(numbering: none, outlined: false, bookmarked: true)[Contents]
#{
  show outline.entry: entry => {
    let number = counter(heading).at(entry.element.location()).first()
    let outcome = data.sections.at(number - 1, default: (outcome: none)).outcome
    block(above: 9pt, link(entry.element.location(), grid(
      columns: (18pt, 1fr, auto, 26pt),
      entry.prefix(), entry.body(), if outcome != none { badge(outcome) },
      align(right, entry.page()),
    )))
  }
  outline(title: none, depth: 1)
}

#if data.skipped != () [
  == Checks that did not apply

  #for check in data.skipped {
    block(above: 7pt, grid(
      columns: (140pt, 1fr),
      column-gutter: 8pt,
      strong(check.title), check.reason + auditors-note(check.note),
    ))
  }
]

== How to read this report

#block(below: 14pt, findings((
  concern: "The problem is large enough to matter, and chance is an unlikely explanation.",
  failed: "The computation did not finish. It shows nothing, for or against.",
  inconclusive: "The data neither show the problem nor rule it out. This is no all-clear.",
  clear: "The check found no problem large enough to matter in these data.",
  descriptive: "The check measures and explains, but gives no verdict.",
  not_applicable: "The question does not arise, or needs something that this study lacks.",
).pairs().map(((outcome, message)) => (outcome: outcome, message: message))))

An *environment* is a group of rows, such as a hospital, scanner or year. A score *in distribution*
is on unseen rows from the environments that the model was trained on; one *out of distribution* is
on environments that it never saw. A *confounder* affects both the inputs and the outcome. A range
such as 0.047 to 0.061 is a *95% interval*: the values that are consistent with the data. *Bits*
measure information: 0 is none, and 1 is enough to tell two equally large groups apart without error.

#if data.used_codes [
  A code such as \[U+0E01\] stands for a character that is invisible, or that no font on the
  computer could draw.
]

#pagebreak(weak: true)

#for (index, section) in data.sections.enumerate() {
  [#heading(section.title)#section-label(index)]
  if section.summary != "" {
    block(sticky: section.summary.len() < 1000, callout(accent, section.summary))
  }
  block(above: 12pt, findings(section.findings))
  if section.advice != () {
    heading(level: 2)[What to do]
    list(..section.advice)
  }
  section.blocks.map(show-block).join()
}

#include "closing.typ"
