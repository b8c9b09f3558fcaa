// Everything else: each check in full, the methods, the provenance and the TRIPOD+AI items.

#import "style.typ": *
#import "blocks.typ": show-block

#let appendix = data.appendix

#pagebreak()
#heading(numbering: none)[Appendix] <appendix>

#set heading(offset: 1)
#show heading.where(level: 2): set heading(numbering: (_, at) => "A" + str(at), outlined: true)
#show heading.where(level: 2): set text(size: 13pt)
#show heading.where(level: 2): set block(above: 26pt, below: 10pt)
#show heading.where(level: 3): set heading(outlined: false, bookmarked: true)
#show heading.where(level: 3): set text(size: 11pt)
#show heading.where(level: 3): set block(above: 16pt, below: 8pt)

Each check is given in full, but for the tables and figures that the chapters have. A check that is
marked #badge("descriptive") measures and explains, and gives no verdict.

#{
  show outline.entry: entry => {
    let number = counter(heading).at(entry.element.location()).last()
    let outcome = appendix.sections.at(number - 1, default: (outcome: none)).outcome
    block(above: 9pt, link(entry.element.location(), grid(
      columns: (26pt, 1fr, auto, 26pt),
      entry.prefix(), entry.body(), if outcome != none { badge(outcome) },
      align(right, entry.page()),
    )))
  }
  outline(title: none, target: heading.where(level: 2).after(<appendix>))
}

#if appendix.skipped != () {
  block(above: 18pt, sticky: true, text(weight: "bold", fill: accent)[Checks that did not apply])
  for check in appendix.skipped {
    block(above: 7pt, grid(
      columns: (140pt, 1fr),
      column-gutter: 8pt,
      strong(check.title), check.reason + auditors-note(check.note),
    ))
  }
}

// Typst sets the pages between two breaks on a core of their own.
#for (at, section) in appendix.sections.enumerate() {
  if at == appendix.halfway { pagebreak() }
  [#heading(section.title)#section-label(section.position)]
  if section.summary != "" {
    block(sticky: section.summary.len() < 1000, callout(accent, section.summary))
  }
  block(above: 12pt, findings(section.findings))
  if section.advice != () {
    heading(depth: 2)[What to do]
    list(..section.advice)
  }
  section.blocks.map(show-block).join()
}

#if appendix.later_answers != () [
  = Answers for the other models
  #for entry in appendix.later_answers { block(above: 7pt, answer-box(entry)) }
]

#pagebreak()
= Methods and assumptions

#appendix.methods.design.map(par).join()

A tested finding is a concern only if its test rejects and its size is above a minimum. It is clear
only if the upper end of its 95% interval is below that minimum, and otherwise it is inconclusive.
The minimums are among the settings in the provenance. A 5% chance of a false alarm is divided among
the questions, and each check corrects for the number of its own tests. Printed p-values and
intervals are not corrected, so an interval may exclude zero where no concern is raised.

An answer is a concern if any finding on its question is one. It is clear only if every finding that
measures the harm itself is clear, and no fault in the data voids the scores. The verdict on page one
follows from the answers by a fixed rule. It weighs no benefit against any harm.

#for part in appendix.methods.parts {
  heading(depth: 2, part.title)
  for entry in part.entries {
    block(above: 12pt, below: 6pt, sticky: true)[#strong(entry.title) #h(3pt) #aside(entry.id)]
    block(above: 6pt, below: 6pt)[#entry.how#if entry.cites != "" [~\[#entry.cites\]]]
    if entry.assumes != "" {
      block(above: 6pt)[#text(fill: accent)[Assumptions and limits:] #entry.assumes]
    }
  }
}

#if appendix.methods.references != () {
  heading(depth: 2)[References]
  enum(numbering: "[1]", ..appendix.methods.references)
}

= Provenance

#if appendix.notes != () {
  heading(depth: 2)[What was assumed, pooled or sampled]
  list(..appendix.notes)
}
#appendix.provenance.map(show-block).join()

#if data.repeating.has_study [
  = Repeating this audit

  #if data.repeating.command != "" [
    #block(sticky: true)[
      The audit itself is the attachment study.toml, or this command, run in the report's folder.
      Files from elsewhere are named without their folders.
      #if "\n" in data.repeating.command [On Windows, type it as one line without the backslashes.]
    ]
    #command(data.repeating.command)
  ] else [
    #block(sticky: true)[The audit itself is the attachment study.toml. Save it beside the report:]
    #command("auditor run study.toml --out repeated.pdf")
  ]
]

= TRIPOD+AI

This is an aid to writing a paper, and no completed checklist. The items are paraphrased from:
#appendix.tripod_source

#appendix.tripod.map(show-block).join()
