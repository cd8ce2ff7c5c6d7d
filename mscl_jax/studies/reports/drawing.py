"""What all figures share."""

import io
from collections.abc import Iterator
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from mscl_jax.studies.reports.formats import Picture

Drawn = Iterator[tuple[Figure, str, str]]  # With a title and a caption.

STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # Names may hold dollar signs.
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
}
_COLOURS = [
    *matplotlib.colormaps["tab20"](range(0, 20, 2)),
    *matplotlib.colormaps["tab20"](range(1, 20, 2)),
]


def colour(index: int) -> Any:
    return _COLOURS[index % len(_COLOURS)]


def panels(count: int, columns: int, width: float, height: float) -> tuple[Figure, list[Any]]:
    """`count` axes in rows of `columns`, each about that many inches."""
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure((width * columns, height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, at + 1) for at in range(count)]


def legend(axes: Any, is_below: bool = False) -> None:
    """Beside the axes, or below the figure. Names that start with an underscore stay in."""
    named = [
        line for line in axes.lines if not line.get_label().startswith(("_child", "_nolegend"))
    ]
    labels = [" " * line.get_label().startswith("_") + line.get_label() for line in named]
    if is_below:
        axes.figure.legend(named, labels, loc="outside lower center", ncols=2)
    else:
        axes.legend(named, labels, loc="upper left", bbox_to_anchor=(1, 1))


def picture(figure: Figure, name: str, title: str, caption: str) -> Picture:
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", dpi=140)
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Picture(name, title, caption, png.getvalue(), pdf.getvalue())
