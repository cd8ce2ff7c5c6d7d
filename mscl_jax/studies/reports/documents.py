"""Writes tables and figures in every format."""

from collections.abc import Mapping

from mscl_jax.core.errors import require
from mscl_jax.core.files import write_bytes
from mscl_jax.core.storage import Location
from mscl_jax.studies.reports import formats
from mscl_jax.studies.reports.cells import Table
from mscl_jax.studies.reports.formats import Picture


def write_documents(
    folder: Location,
    name: str,
    tables: list[Table],
    pictures: list[Picture],
    is_ours: bool,
    more_files: Mapping[str, str] | None = None,
) -> None:
    """Unless the folder `is_ours`, it replaces only what it has written before."""
    texts = {
        "md": formats.to_markdown(tables, pictures),
        "tex": formats.to_latex(tables, pictures),
        "csv": formats.to_csv(tables),
        "html": formats.to_html(tables, pictures),
    }
    files = {f"{name}.{suffix}": text.encode(errors="replace") for suffix, text in texts.items()}
    # Ours come as a set, so a lone one is somebody else's.
    is_ours |= all((folder / file).exists() for file in files)
    files |= {f"{p.name}.{kind}": getattr(p, kind) for p in pictures for kind in ["png", "pdf"]}
    files |= {file: text.encode(errors="replace") for file, text in (more_files or {}).items()}
    found = [str(folder / file) for file in [*files, f"{name}.json"] if (folder / file).exists()]
    require(is_ours or not found, f"{', '.join(found)} would be replaced. Give another --output.")
    for file, content in files.items():
        write_bytes(folder / file, content)
