// The whole report: page one, the chapters and the appendix.

#import "style.typ": *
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

#include "chapters.typ"

#if data.appendix != none { include "appendix.typ" }
