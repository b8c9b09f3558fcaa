// Page one, which stands alone. It shows the answers, and as much else as fits.

#import "style.typ": *

#let summary = data.first_page
#let part(name) = block(above: 13pt, below: 7pt, sticky: true, heading(level: 2, name))

#let answers(listed) = if listed.entries != () {
  part(listed.title)
  for entry in listed.entries {
    let numbers = entry.sections.map(at => link(section-label(at), str(at + 1)))
    let noun = if numbers.len() == 1 [Section] else [Sections]
    block(above: 9pt, below: 9pt, breakable: false, beside-badge(entry.outcome, label: entry.label, {
      block(below: 5pt, grid(
        columns: (1fr, auto),
        column-gutter: 8pt,
        strong(entry.heading), if numbers != () { aside[#noun~#numbers.join(", ")] },
      ))
      entry.message
    }))
  }
}

#let first-page(digest) = {
  set par(leading: 0.55em, spacing: 0.85em)
  title(data.title)
  block(above: 9pt, below: 12pt, text(fill: muted, data.byline))
  callout(outcome-colour(summary.outcome), {
    heading(level: 1, numbering: none, outlined: false, bookmarked: true, summary.verdict)
    if summary.tally != "" { block(above: 0pt, below: 10pt, summary.tally) }
    for entry in summary.checks {
      let titles = text(size: size.table, entry.titles.join([~#text(fill: muted)[·] ]))
      block(above: 7pt, below: 0pt, beside-badge(entry.outcome, pad(top: 0.5pt, titles)))
    }
  })

  part[What was audited]
  par(summary.audited)

  answers(digest.answers)
  if digest.later_answers.entries != () {
    pad(left: 68pt, aside[The answers for the other models are on the next page.])
  }

  if digest.findings != () {
    part(if digest.answers.entries == () [Main findings] else [Other findings])
    findings(digest.findings, gap: 10.5pt)
  }
  if digest.more_findings != "" { pad(left: 68pt, aside(digest.more_findings)) }

  if digest.steps != () {
    part[What to do next]
    enum(..digest.steps)
    if digest.more_steps != "" { aside(digest.more_steps) }
  } else if not digest.is_advised {
    part[What to do next]
    if summary.outcome == "clear" {
      par[Repeat the audit with data from each new place before relying on a model there.]
    } else {
      par[Before relying on a model, read the sections and settle what they leave open.]
    }
  }

  part[What this audit cannot show]
  list(..summary.limits)

  if digest.terms != "" {
    block(above: 13pt, width: 100%, stroke: (top: 0.5pt + rule), inset: (top: 7pt), {
      aside(digest.terms)
    })
  }
}

#let fitted-first-page() = {
  show heading.where(level: 1): set text(size: 12.5pt, fill: ink)
  show heading.where(level: 1): set block(above: 0pt, below: 8pt)
  context {
    let width = (data.paper.width - 2 * data.paper.margin) * 1pt
    let room = (data.paper.height - 2 * data.paper.margin - 6) * 1pt
    let fits(digest) = measure(first-page(digest), width: width).height <= room
    let chosen = summary.digests.find(fits)
    if chosen == none { chosen = summary.digests.last() }
    first-page(chosen)
    if chosen.later_answers.entries != () {
      pagebreak()
      answers(chosen.later_answers)
    }
  }
}
