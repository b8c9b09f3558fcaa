// What follows the checks: methods, provenance, how to repeat the audit, and the place to sign.

#import "style.typ": *
#import "blocks.typ": show-block

#let command(line) = block(
  width: 100%,
  fill: stripe,
  inset: 8pt,
  breakable: false,
  text(font: ("DejaVu Sans Mono", ..data.fonts), size: size.chart, line),
)

#let signature(role, name) = block(above: 16pt, breakable: false, grid(
  columns: (5fr, 4fr, 2fr),
  column-gutter: 14pt,
  align: bottom,
  inset: (y: 4pt),
  grid.cell(colspan: 3, strong(role)),
  name, v(22pt), [],
  ..([Name and organisation], [Signature], [Date]).map(label => {
    grid.cell(stroke: (top: 0.5pt + muted), aside(label))
  }),
))

= Methods and assumptions

#data.methods.design

A tested finding is a concern only if its test rejects and its size is above a minimum. It is clear
only if the upper end of its 95% interval is below that minimum, and otherwise it is inconclusive.
The minimums are among the settings in the provenance. A 5% chance of a false alarm is divided among
the questions, and each check corrects for the number of its own tests. Printed p-values and
intervals are not corrected, so an interval may exclude zero where no concern is raised.

An answer is a concern if any finding on its question is one. It is clear only if every finding that
measures the harm itself is clear, and no fault in the data voids the scores.

#for part in data.methods.parts {
  heading(level: 2, part.title)
  for entry in part.entries {
    block(above: 12pt, below: 6pt, sticky: true)[#strong(entry.title) #h(3pt) #aside(entry.id)]
    block(above: 6pt, below: 6pt)[#entry.how#if entry.cites != "" [~\[#entry.cites\]]]
    if entry.assumes != "" {
      block(above: 6pt)[#text(fill: accent)[Assumptions and limits:] #entry.assumes]
    }
  }
}

#if data.methods.references != () {
  heading(level: 2)[References]
  enum(numbering: "[1]", ..data.methods.references)
}

= Provenance

#if data.provenance.notes != () {
  heading(level: 2)[What was assumed, pooled or sampled]
  list(..data.provenance.notes)
}
#data.provenance.blocks.map(show-block).join()

= Repeating this audit

#block(sticky: true)[
  The attachment report.json holds every result at full precision. With this file saved as audit.pdf,
  Confound Auditor shows them in its window:
]
#command("auditor open audit.pdf")

#if data.repeating.has_study [
  #block(sticky: true)[
    This runs the audit again, and says whether the data and the attached results still match. Add
    #"--data" and the table's path if it is not beside the report:
  ]
  #command("auditor verify audit.pdf")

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
] else if data.repeating.in_memory != "" [
  The audit cannot be run again from this file. It used #data.repeating.in_memory, which only its
  author's Python program held.
] else [
  No study is attached, so the audit cannot be run again from this file. The same data, roles,
  settings, seed and versions repeat it.
]

#block(breakable: false, above: 28pt)[
  = Signatures

  These are for the audit that was run on #data.created. Signing confirms that the data and roles in
  its provenance are those intended, and that its findings and their limits have been read. It
  does not certify a model as safe to use.

  #signature([Prepared by], data.signatory)
  #signature([Reviewed by], [])
]
