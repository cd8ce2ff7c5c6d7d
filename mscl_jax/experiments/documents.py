"""Writes tables and figures in every format."""

from mscl_jax.experiments import formats
from mscl_jax.experiments.cells import Table
from mscl_jax.experiments.formats import Picture
from mscl_jax.files import write_bytes
from mscl_jax.storage import Place


def write_documents(
    folder: Place, name: str, studies: list[list[Table]], pictures: list[Picture]
) -> None:
    """Also prints the main tables of each study."""
    tables = [table for study in studies for table in study]
    texts = {
        "md": formats.to_markdown(tables, pictures),
        "tex": formats.to_latex(tables, pictures),
        "csv": formats.to_csv(tables),
        "html": formats.to_html(tables, pictures),
    }
    for suffix, text in texts.items():
        write_bytes(folder / f"{name}.{suffix}", text.encode(errors="replace"))
    for picture in pictures:
        write_bytes(folder / f"{picture.name}.png", picture.png)
        write_bytes(folder / f"{picture.name}.pdf", picture.pdf)
    printed = [t for study in studies for t in study if t is study[0] or t.is_printed]
    print(formats.to_markdown(printed, []))
    print(f"Wrote {folder / name}.html, .md, .tex and .csv, and the figures.")
