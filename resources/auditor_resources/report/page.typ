// The paper, the fonts and the headings of every document.

#import "style.typ": *

#let on-pages(body) = {
  set document(title: data.title, author: if data.author == "" { () } else { data.author })
  set text(
    font: data.fonts,
    fallback: false,
    size: size.body,
    fill: ink,
    lang: "en",
    region: "gb",
    ligatures: false,
    // Kerning Lato takes a third of typst's time, so it is kept for large type and page one.
    // Other scripts need it: without it, typst drops letters from Arabic words.
    kerning: data.uses_fallback,
    hyphenate: false,
    overhang: false,
  )
  set page(
    width: data.paper.width * 1pt,
    height: data.paper.height * 1pt,
    margin: data.paper.margin * 1pt,
    footer: context text(size: size.chart, fill: muted)[
      #data.running_title #h(1fr) Page #counter(page).display() of #counter(page).final().first()
    ],
  )
  set par(leading: 0.62em, spacing: 1em)
  set list(spacing: 0.75em, tight: false)
  set enum(spacing: 0.75em, tight: false)
  // An option that broke at one of its hyphens could not be copied.
  show regex("--[a-z][a-z-]{1,20}"): box
  show title: set text(size: size.title, fill: accent, kerning: true)
  show heading: set text(fill: accent, kerning: true)
  show heading.where(level: 1): set heading(numbering: "1")
  show heading.where(level: 1): set text(size: size.heading)
  show heading.where(level: 1): set block(above: 24pt, below: 10pt)
  show heading.where(level: 2): set heading(outlined: false, bookmarked: true)
  show heading.where(level: 2): set text(size: 11pt)
  show heading.where(level: 2): set block(above: 16pt, below: 8pt)
  body
}
