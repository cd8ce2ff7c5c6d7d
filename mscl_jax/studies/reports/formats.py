"""Tables and figures as Markdown, LaTeX, CSV and HTML. Names stay text in each."""

import base64
import csv
import dataclasses
import html
import io

from mscl_jax.core import markdown
from mscl_jax.reading.tables.writing import escape_formula
from mscl_jax.studies.reports.cells import Table

_NUMBERS = ["value", "sd", "low", "high", "n"]
_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # After the \\ that ends a row, these two would be read as its options.
    "*": "{*}",
    "±": r"$\pm$",
    "\n": " ",
}
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; margin: 2rem auto; max-width: 76rem; padding: 0 1rem }
section { overflow-x: auto; margin-bottom: 2rem } p { color: #555; max-width: 50rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .7rem; text-align: right; border-bottom: 1px solid #ddd }
td { white-space: nowrap } thead th { border-bottom: 2px solid #333 }
tr > :first-child { text-align: left; white-space: normal; min-width: 14rem }
.published { color: #777; font-size: 85% }
img { max-width: 100%; max-height: 34rem }
"""


@dataclasses.dataclass(frozen=True)
class Picture:
    name: str  # Of its files.
    title: str
    caption: str
    png: bytes
    pdf: bytes


def markdown_grid(table: Table) -> str:
    def line(cells: list[str]) -> str:
        return "| " + " | ".join(map(markdown.escaped, cells)) + " |"

    rule = "|:--|" + "--:|" * (len(table.header) - 1)
    rows = [line([cell.text for cell in row]) for row in table.rows]
    return "\n".join([line(table.header), rule, *rows])


def to_markdown(tables: list[Table], pictures: list[Picture]) -> str:
    def section(item: Table | Picture, content: str) -> str:
        return f"## {markdown.escaped(item.title)}\n\n{content}\n\n{markdown.escaped(item.caption)}"

    sections = [section(table, markdown_grid(table)) for table in tables]
    sections += [section(picture, f"![]({picture.name}.png)") for picture in pictures]
    return "\n\n".join(sections) + "\n"


def to_latex(tables: list[Table], pictures: list[Picture]) -> str:
    def escape(text: str) -> str:
        return text.translate(str.maketrans(_LATEX))

    def line(cells: list[str]) -> str:
        return " & ".join(map(escape, cells)) + r" \\"

    def caption(item: Table | Picture) -> str:
        return rf"\caption{{{escape(item.title)}. {escape(item.caption)}}}"

    lines = [r"% Needs \usepackage{adjustbox,booktabs,graphicx}"]
    for table in tables:
        lines += [
            r"\begin{table*}\centering\begin{adjustbox}{max width=\textwidth}",
            rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}\toprule",
            line(table.header) + r" \midrule",
            *(line([cell.text for cell in row]) for row in table.rows),
            r"\bottomrule\end{tabular}\end{adjustbox}",
            caption(table) + "\\end{table*}\n",
        ]
    for picture in pictures:
        lines += [
            rf"\begin{{figure*}}\centering\includegraphics[width=\textwidth]{{{picture.name}.pdf}}",
            caption(picture) + "\\end{figure*}\n",
        ]
    return "\n".join(lines)


def to_csv(tables: list[Table]) -> str:
    """A line for each cell, with scores as unrounded fractions."""
    writer = csv.writer(buffer := io.StringIO())
    writer.writerow(["table", "row", "column", *_NUMBERS, "note"])
    for table in tables:
        for label, *cells in table.rows:
            for column, cell in zip(table.header[1:], cells, strict=True):
                names = map(escape_formula, [table.title, label.text, column])
                note = "" if cell.numbers else escape_formula(cell.text)
                if cell.text:
                    writer.writerow([*names, *map(cell.numbers.get, _NUMBERS), note])
    return buffer.getvalue()


def to_html(tables: list[Table], pictures: list[Picture]) -> str:
    def line(tag: str, cells: list[str]) -> str:
        start = '<tr class="published">' if cells[0].startswith("published: ") else "<tr>"
        return start + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>\n"

    def section(item: Table | Picture, content: str) -> str:
        title, caption = html.escape(item.title), html.escape(item.caption)
        return f"<section><h2>{title}</h2>\n{content}\n<p>{caption}</p></section>\n"

    page = '<!doctype html>\n<html lang="en"><meta charset="utf-8"><title>mscl_jax report</title>\n'
    page += f'<meta name="viewport" content="width=device-width"><style>{_STYLE}</style>\n'
    for table in tables:
        rows = "".join(line("td", [cell.text for cell in row]) for row in table.rows)
        page += section(table, f"<table><thead>{line('th', table.header)}</thead>{rows}</table>")
    for picture in pictures:
        source = f"data:image/png;base64,{base64.b64encode(picture.png).decode()}"
        page += section(picture, f'<img alt="{html.escape(picture.title)}" src="{source}">')
    return page + "</html>\n"
