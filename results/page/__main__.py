"""Rewrites every table and figure of the two pages of results from the records in results/."""

import argparse
import re
from pathlib import Path

from mscl_jax.core.files import write_bytes
from mscl_jax.studies.reports.formats import markdown_grid
from results.page.figures import make_figures
from results.page.studies import RECORDS
from results.page.tables import make_tables

DOCS = RECORDS.parent / "docs"
PAGES = ("results.md", "claims.md")
_BLOCK = re.compile(r"<!-- table: (\w+) -->.*?<!-- end -->", re.DOTALL)


def build(output: Path) -> None:
    pages, tables = {name: (DOCS / name).read_text("utf-8") for name in PAGES}, make_tables()
    if unmatched := set(_BLOCK.findall("".join(pages.values()))) ^ set(tables):
        raise SystemExit(f"The pages and the code disagree on the tables {sorted(unmatched)}.")

    def filled(block: re.Match[str]) -> str:
        return f"<!-- table: {block[1]} -->\n\n{markdown_grid(tables[block[1]])}\n\n<!-- end -->"

    for name, page in pages.items():
        write_bytes(output / name, _BLOCK.sub(filled, page).encode())
    for picture in make_figures():
        write_bytes(output / "figures" / f"{picture.name}.png", picture.png)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m results.page", description=__doc__)
    parser.add_argument("--output", type=Path, default=DOCS, help="the folder to write (docs)")
    build(parser.parse_args().output)
