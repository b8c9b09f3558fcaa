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

#let beside-badge(outcome, body, label: none) = grid(
  columns: (68pt, 1fr),
  pad(top: 0.8pt, badge(outcome, label: label)), body,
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
    if "headline" in finding {
      let place = aside[#finding.where~#(finding.section + 1)]
      block(below: 5.5pt, grid(
        columns: (1fr, auto),
        column-gutter: 8pt,
        strong(finding.headline), link(section-label(finding.section), place),
      ))
    }
    statement(finding)
    if "others" in finding {
      block(above: 7pt, aside(list(spacing: 0.65em, ..finding.others.map(statement))))
    }
  }))
}
