"""Tables in no particular format, and how numbers read in their cells."""

import dataclasses

from mscl_jax.experiments.estimates import Estimate


@dataclasses.dataclass(frozen=True)
class Cell:
    text: str = ""
    numbers: dict[str, float | None] = dataclasses.field(default_factory=dict)  # Unrounded.


@dataclasses.dataclass(frozen=True)
class Table:
    title: str
    caption: str
    header: list[str]  # The first column names the rows.
    rows: list[list[Cell]]


def score_cell(estimate: Estimate | None, planned: int = 0) -> Cell:
    if estimate is None:
        return Cell("missing")
    text = f"{100 * estimate.mean:.1f}"
    text += "" if estimate.deviation is None else f" ± {100 * estimate.deviation:.1f}"
    text += f" ({estimate.count} of {planned})" if estimate.count < planned else ""
    return Cell(text, {"value": estimate.mean, "sd": estimate.deviation, "n": estimate.count})


def share_cell(value: float | None) -> Cell:
    return Cell("missing") if value is None else Cell(f"{100 * value:.1f}", {"value": value})


def number_cell(value: float | None, form: str) -> Cell:
    return Cell() if value is None else Cell(format(value, form), {"value": value})


def gain_cell(estimate: Estimate | None) -> Cell:
    if estimate is None:
        return Cell()
    text, numbers = f"{100 * estimate.mean:+z.1f}", {"value": estimate.mean, "n": estimate.count}
    if not (interval := estimate.interval):
        return Cell(text, {**numbers})
    low, high = interval
    return Cell(
        f"{text} [{100 * low:+z.1f}, {100 * high:+z.1f}]", {**numbers, "low": low, "high": high}
    )


def trimmed_table(title: str, caption: str, header: list[str], rows: list[list[Cell]]) -> Table:
    """Fills up short rows, and drops the columns that are empty."""
    rows = [row + [Cell()] * (len(header) - len(row)) for row in rows]
    used = [at for at in range(len(header)) if any(row[at].text for row in rows)]
    return Table(
        title, caption, [header[at] for at in used], [[r[at] for at in used] for r in rows]
    )
