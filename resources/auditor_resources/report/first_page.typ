// Page one, which stands alone: what was audited, the decision, the answers and one picture.

#import "style.typ": *
#import "blocks.typ": drawings

#let summary = data.first_page
#let small = 7.8pt
#let part(name) = block(above: 11pt, below: 6pt, heading(level: 2, name))

#let fields(..rows) = grid(
  columns: (68pt, 1fr),
  row-gutter: 6.5pt,
  ..rows.pos().map(((name, body)) => (text(weight: "bold", fill: accent, name), body)).flatten(),
)

#let several(items, marker) = if items.len() == 1 { items.first() } else {
  marker(spacing: 5.5pt, body-indent: 4pt, ..items)
}

#let step(item) = {
  item.text
  // A green badge would read as "fixed".
  if item.measured [ #item.limit #badge("not_applicable", label: "Measured")]
}

#let decision(version) = callout(outcome-colour(summary.outcome), {
  block(below: 6pt, text(size: small, weight: "bold", fill: muted, upper[Should it be deployed?]))
  heading(level: 1, numbering: none, outlined: false, bookmarked: true, summary.verdict)
  if version.reason != "" { block(above: 0pt, below: 9pt, version.reason) }
  let steps = version.steps.map(step)
  let failures = version.failures.map(statement)
  fields(
    ..if version.figures != "" { (([How it scores], version.figures),) },
    (
      if version.is_of_model [Where it fails] else [What is wrong],
      if failures == () { version.no_failure } else { several(failures, list) },
    ),
    ([What to do], if steps == () [Read the chapters before relying on a model.] else {
      several(steps, enum)
      block(above: 5.5pt, text(size: small, fill: muted, if version.steps.any(item => item.measured) [
        Only the marked step was tried in this audit.
      ] else [This is standard advice, whose effect was not measured here.]))
    }),
  )
})

#let answer(entry) = block(above: 6.5pt, below: 6.5pt, {
  beside-badge(entry.outcome, label: entry.at("label", default: none), {
    let heading = strong(entry.heading)
    [#if "chapter" in entry { link(chapter-label(entry.chapter), heading) } else { heading } ]
    entry.message
  })
})

#let first-page(version) = {
  title(data.title)
  block(above: 7pt, below: 10pt, text(fill: muted, data.byline))
  fields(..version.audited.map(row => (row.heading, row.text)))
  block(above: 11pt, decision(version))

  if version.answers != () {
    part[The answers, each with its own chapter]
    version.answers.map(answer).join()
  }
  if version.rest != "" { block(above: 6.5pt, pad(left: 68pt, text(fill: muted, version.rest))) }
  if version.other_models != () {
    part[The other models]
    version.other_models.map(answer).join()
  }
  if summary.picture != none {
    let picture = summary.picture
    part(picture.title)
    let caption = (picture.caption, picture.at("note", default: "")).join(" ")
    block(above: 0pt, below: 5pt, text(size: small, fill: muted, caption))
    drawings(picture)
  }
  block(above: 8pt, width: 100%, stroke: (top: 0.5pt + rule), inset: (top: 6pt), {
    text(size: small, fill: muted, version.terms)
  })
}

#let fitted-first-page() = page(margin: (rest: data.paper.first * 1pt, bottom: data.paper.margin * 1pt), {
  set text(size: 9pt, kerning: true)
  set par(leading: 0.5em, spacing: 0.8em)
  show title: set text(size: 18pt)
  show heading.where(level: 1): set text(size: 14pt, fill: ink)
  show heading.where(level: 1): set block(above: 0pt, below: 7pt)
  show heading.where(level: 2): set text(size: 10.5pt)
  show heading.where(level: 2): set block(above: 0pt, below: 0pt)
  context {
    let width = (data.paper.width - 2 * data.paper.first) * 1pt
    let room = (data.paper.height - data.paper.first - data.paper.margin) * 1pt
    let height(version) = measure(first-page(version), width: width).height
    // A slightly smaller page is better than a barer one, and any size better than two pages.
    let chosen = summary.versions.find(version => version.least_scale * height(version) <= room)
    if chosen == none { chosen = summary.versions.last() }
    let factor = calc.min(1, room / height(chosen)) * 100%
    let sheet = block(width: width, height: height(chosen), breakable: false, first-page(chosen))
    place(top + left, scale(factor, origin: top + center, sheet))
  }
})
