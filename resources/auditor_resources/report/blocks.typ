// Text, tables and charts. Widths and positions come ready from the exporter.

#import "style.typ": *

// The height of a line of Lato, whose capitals set it.
#let cap-height = 0.7165em

#let exhibit-title(kind, title) = block(sticky: true, above: 18pt, below: 7pt, {
  counter(kind).step()
  text(weight: "bold")[#text(fill: accent)[#kind #context counter(kind).display().] #title]
})

// A caption goes above its exhibit, since that may run over several pages.
#let caption(body) = if body != "" { block(sticky: true, above: 6pt, below: 8pt, aside(body)) }

#let text-block(item) = {
  if item.title.trim() != "" { heading(depth: 2, item.title) }
  par(item.text)
}

#let table-block(item) = {
  exhibit-title("Table", item.title)
  caption(item.caption)
  if item.parts == () { aside[There are no rows to show.] }
  set text(size: size.table)
  set par(leading: 0.5em)
  for (number, part) in item.parts.enumerate() {
    if number > 0 { block(sticky: true, above: 12pt, below: 4pt, aside[Further columns]) }
    set table.cell(breakable: part.rows.flatten().any(cell => cell.len() > 400))
    let padding = item.padding * 1pt
    let short = part.rows.len() <= 12 and part.rows.flatten().map(str.len).sum() < 1200
    block(breakable: not short, above: 6pt, table(
      columns: part.widths.map(width => width * 1pt),
      // A row whose height is given is set once. Any other is first measured.
      rows: part.one_line.map(is-one => if is-one { cap-height + 2 * padding } else { auto }),
      inset: part.indents.map(indent => (left: indent * 1pt, right: item.inset * 1pt, y: padding)),
      align: part.numeric.map(is-number => if is-number { right } else { left }),
      stroke: none,
      fill: (_, y) => if calc.odd(y) { stripe },
      table.header(..part.header.map(name => table.cell(
        align: bottom,
        stroke: (bottom: 0.6pt + muted),
        text(weight: "bold", name),
      ))),
      ..part.rows.flatten(),
      table.hline(stroke: 0.5pt + rule),
    ))
  }
}

// A label is placed from the side of its panel that it is aligned on, or from the middle.
#let chart-label(item, width) = {
  let (x, y, half) = (item.x * 1pt, item.y * 1pt, cap-height / 2)
  let line = text(fill: rgb(item.colour), item.text)
  if item.upright {
    place(top + left, dx: x - half, dy: y, rotate(-90deg, origin: top + left, line))
  } else {
    let (side, share) = (left: (left, 0), center: (center, 0.5), right: (right, 1)).at(item.align)
    place(top + side, dx: x - share * width, dy: y - half, line)
  }
}

#let legend(entries) = block(sticky: true, below: 7pt, par(
  entries
    .map(entry => box[#text(font: "DejaVu Sans", fill: rgb(entry.colour), entry.symbol)~#entry.name])
    .join([#h(9pt, weak: true)#sym.zws]),
))

#let colour-bar(bar) = block(sticky: true, below: 8pt, grid(
  columns: 100%,
  row-gutter: 4pt,
  bar.name,
  block(width: 160pt, stack(
    spacing: 3pt,
    rect(width: 100%, height: 6pt, fill: gradient.linear(..bar.stops.map(rgb), space: rgb)),
    grid(columns: (1fr,) * 3, align: (left, center, right), ..bar.ticks),
  )),
))

// Centred under the plot, unless it needs the whole width.
#let axis-name(axis, width) = context {
  let room = (width - axis.left - axis.right) * 1pt
  let sides = if measure(axis.name).width < room { (axis.left, axis.right) } else { (0, 0) }
  block(above: 3pt, width: 100%, inset: (left: sides.at(0) * 1pt, right: sides.at(1) * 1pt), {
    align(center, text(fill: muted, axis.name))
  })
}

#let drawings(item) = {
  set text(size: size.chart)
  for (number, panel) in item.panels.enumerate() {
    // A later panel may fall on another page, so it repeats the key.
    if number > 0 {
      let name = [Figure #context counter("Figure").display(), continued]
      block(sticky: true, above: 14pt, below: 6pt, aside(name))
    }
    let key = item.at("legend", default: ())
    if key != () and "keys" in panel { key = panel.keys.map(at => key.at(at)) }
    if key != () { legend(key) }
    if "colour_bar" in item { colour-bar(item.colour_bar) }
    block(breakable: false, above: 7pt, {
      if "y_axis" in item { block(below: 3pt, text(fill: muted, item.y_axis)) }
      block(width: panel.width * 1pt, height: panel.height * 1pt, above: 0pt, below: 3pt, {
        let alt = "Chart: " + item.title + ". " + item.caption
        image(bytes(panel.svg), format: "svg", width: 100%, height: 100%, alt: alt)
        for label in panel.labels { chart-label(label, panel.width * 1pt) }
      })
      if "x_axis" in item { axis-name(item.x_axis, panel.width) }
    })
  }
}

#let chart-block(item) = {
  exhibit-title("Figure", item.title)
  caption((item.caption, item.at("note", default: "")).join(" ").trim())
  if item.panels == () { aside[There is no defined value to draw.] } else { drawings(item) }
}

#let show-block(item) = (text: text-block, table: table-block, chart: chart-block).at(item.form)(item)
