"""Writes tables and figures in every format."""

from mscl_jax.errors import require
from mscl_jax.reports import formats
from mscl_jax.reports.cells import Table
from mscl_jax.reports.formats import Picture
from mscl_jax.runtime.files import write_bytes
from mscl_jax.runtime.storage import Location


def write_documents(
    folder: Location, name: str, tables: list[Table], pictures: list[Picture]
) -> None:
    texts = {
        "md": formats.to_markdown(tables, pictures),
        "tex": formats.to_latex(tables, pictures),
        "csv": formats.to_csv(tables),
        "html": formats.to_html(tables, pictures),
    }
    # Ours come as a set, so a lone one is somebody else's.
    found = [path for suffix in texts if (path := folder / f"{name}.{suffix}").exists()]
    require(
        len(found) in {0, len(texts)} or folder.name == name,
        f"{', '.join(map(str, found))} would be replaced. Give another --output.",
    )
    for suffix, text in texts.items():
        write_bytes(folder / f"{name}.{suffix}", text.encode(errors="replace"))
    for picture in pictures:
        write_bytes(folder / f"{picture.name}.png", picture.png)
        write_bytes(folder / f"{picture.name}.pdf", picture.pdf)
