// What follows page one: what was audited, a chapter for each question, and the place to sign.

#import "style.typ": *
#import "blocks.typ": show-block

#let signature(role, name) = block(above: 12pt, breakable: false, grid(
  columns: (5fr, 4fr, 2fr),
  column-gutter: 14pt,
  align: bottom,
  inset: (y: 4pt),
  grid.cell(colspan: 3, strong(role)),
  name, v(16pt), [],
  ..([Name and organisation], [Signature], [Date]).map(label => {
    grid.cell(stroke: (top: 0.5pt + muted), aside(label))
  }),
))

#heading(numbering: none)[What was audited]

#table(
  columns: (68pt, 1fr),
  inset: (x: 0pt, y: 5pt),
  stroke: (_, _) => (bottom: 0.5pt + rule),
  ..data.study.use
    .map(row => (strong(row.heading), if row.text == "" { aside[Not stated] } else { row.text }))
    .flatten(),
)
#data.study.design.map(par).join()
#data.study.blocks.map(show-block).join()

#for (index, chapter) in data.chapters.enumerate() {
  [#heading(chapter.title)#chapter-label(index)]
  for entry in chapter.answers { block(above: 7pt, below: 7pt, answer-box(entry)) }
  if chapter.is_empty { par[No finding bears on this.] }
  findings(chapter.findings, gap: 8pt)
  for line in chapter.rest { block(above: 8pt, pad(left: 68pt, aside(line))) }
  if chapter.advice != () {
    block(above: 10pt, breakable: false, grid(
      columns: (68pt, 1fr),
      text(weight: "bold", fill: accent)[What to do], list(spacing: 0.65em, ..chapter.advice),
    ))
  }
  chapter.blocks.map(show-block).join()
}

#heading(numbering: none)[Reading and checking this report]

#block(breakable: false, below: 12pt, findings(gap: 6pt, (
  concern: "The problem is large enough to matter, and chance is an unlikely explanation.",
  failed: "The computation did not finish. It shows nothing, for or against.",
  inconclusive: "The data neither show the problem nor rule it out. This is no all-clear.",
  clear: "No problem large enough to matter was found in these data.",
).pairs().map(((outcome, message)) => (outcome: outcome, message: message))))

An *environment* is a group of rows, such as a hospital, scanner or year. A score *in distribution*
is on unseen rows from the environments that the model was trained on; one *out of distribution* is
on environments that it never saw. A *95% interval* holds the values that are consistent with the
data. *Bits* measure information: 0 is none, and 1 tells two equally large groups apart without error.
#if data.used_codes [
  A code such as \[U+0E01\] stands for a character that is invisible, or that no font on the
  computer could draw.
]

#if data.appendix == none [The appendix, with every check in full, was left out.]
The attachment report.json holds every result at full precision: open this file in Confound Auditor
to see them.
#if data.repeating.has_study [
  With it saved as audit.pdf, this command runs the audit again, and says whether the data and the
  attached results still match. Add #"--data" and the table's path if that is not beside the report.
  #command("auditor verify audit.pdf")
] else if data.repeating.in_memory != "" [
  The audit cannot be run again from this file. It used #data.repeating.in_memory, which only its
  author's Python program held.
] else [
  No study is attached, so the audit cannot be run again from this file. The same data, roles,
  settings, seed and versions repeat it.
]

#block(breakable: false, above: 20pt)[
  #heading(numbering: none)[Signatures]

  These are for the audit that was run on #data.created. Signing confirms that the data and roles
  are those intended, and that the findings and their limits have been read. It does not certify a
  model as safe to use.

  #signature([Prepared by], data.signatory)
  #signature([Reviewed by], [])
]
