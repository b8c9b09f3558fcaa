// Two audits side by side: a summary, then each section's tables and charts.

#import "style.typ": *
#import "blocks.typ": show-block
#import "page.typ": on-pages

#show: on-pages

#pdf.attach(
  "comparison.json",
  bytes(sys.inputs.comparison),
  mime-type: "application/json",
  relationship: "data",
  description: "The whole comparison as data",
)

#title(data.title)
#block(above: 9pt, below: 12pt, text(fill: muted, data.byline))
#grid(
  columns: (44pt, 1fr),
  row-gutter: 7pt,
  strong[Before], data.before,
  strong[After], data.after,
)
#callout(accent, data.summaries.map(par).join())

#for section in data.sections {
  heading(section.title)
  if section.blocks == () { par(section.summary) }
  section.blocks.map(show-block).join()
}

#if data.used_codes {
  aside[A code such as \[U+0E01\] stands for a character that no font on the computer could draw.]
}
