// The report's content, colours and small parts. Strings from `data` are only ever shown as text.

#let data = json(bytes(sys.inputs.content))
#let size = data.sizes.pairs().map(((name, points)) => (name, points * 1pt)).to-dict()
#let ink = rgb(data.colours.ink)
#let muted = rgb(data.colours.muted)
#let rule = rgb(data.colours.rule)
#let stripe = rgb(data.colours.stripe)
#let accent = rgb("#12405F")

#let outcome-colour(outcome) = rgb(data.outcomes.at(outcome).colour)
#let section-label(index) = label("section-" + str(index))
#let chapter-label(index) = label("chapter-" + str(index))
#let aside(body) = text(size: size.table, fill: muted, body)

#let badge(outcome, label: none) = box(
  fill: outcome-colour(outcome).lighten(90%),
  radius: 2pt,
  inset: (x: 4pt),
  outset: (y: 2.8pt),
  text(size: 8pt, weight: "bold", fill: outcome-colour(outcome).darken(10%), {
    if label == none { data.outcomes.at(outcome).label } else { label }
  }),
)

#let callout(colour, body) = block(
  width: 100%,
  fill: colour.lighten(94%),
  stroke: (left: 2.5pt + colour),
  inset: (x: 10pt, y: 9pt),
  body,
)

// The badge hangs in the margin of the first line. A grid would set the whole text twice.
#let beside-badge(outcome, body, label: none) = block(
  width: 100%,
  inset: (left: 68pt),
  h(-68pt) + box(width: 68pt, badge(outcome, label: label)) + body,
)

#let answer-box(entry) = block(
  width: 100%,
  breakable: false,
  fill: outcome-colour(entry.outcome).lighten(95%),
  outset: (x: 5pt),
  inset: (y: 8pt),
  radius: 2pt,
  beside-badge(entry.outcome, label: entry.label, {
    if entry.heading != "" [#strong(entry.heading): ]
    entry.message
  }),
)

#let command(line) = block(
  width: 100%,
  fill: stripe,
  inset: 8pt,
  breakable: false,
  text(font: ("DejaVu Sans Mono", ..data.fonts), size: size.chart, line),
)

#let auditors-note(note) = if note != "" {
  block(above: 6pt, stroke: (left: 1.5pt + accent), inset: (left: 6pt, y: 1.5pt), {
    [#text(weight: "bold", fill: accent, "Auditor's note.") #note]
  })
}

#let statement(finding) = {
  finding.message
  if finding.at("about", default: "") != "" [ #aside[(#finding.about)]]
  if finding.at("also", default: "") != "" [ #aside(finding.also)]
  auditors-note(finding.at("note", default: ""))
}

#let findings(items, gap: 9pt) = for finding in items {
  let long = "others" in finding or (finding.message + finding.at("note", default: "")).len() > 800
  block(above: gap, below: gap, breakable: long, beside-badge(finding.outcome, {
    if finding.at("headline", default: "") != "" [#strong(finding.headline). ]
    statement(finding + (note: ""))
    if "section" in finding and data.appendix != none {
      let at = data.appendix.sections.position(section => section.position == finding.section)
      if at != none [ #link(section-label(finding.section), aside[Appendix~A#(at + 1)])]
    }
    auditors-note(finding.at("note", default: ""))
    if "others" in finding {
      block(above: 7pt, aside(list(spacing: 0.65em, ..finding.others.map(statement))))
    }
  }))
}
