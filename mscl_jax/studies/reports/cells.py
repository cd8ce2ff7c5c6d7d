"""Tables in no particular format, and how numbers read in their cells."""

import dataclasses
import math

from mscl_jax.studies.reports.estimates import Estimate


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
    is_printed: bool = False  # On the console too.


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
    return _with_interval(estimate, "+z", limits=(-1, 1))


def interval_cell(estimate: Estimate | None) -> Cell:
    return _with_interval(estimate, "z", limits=(0, 1))


def _with_interval(estimate: Estimate | None, form: str, limits: tuple[int, int]) -> Cell:
    if estimate is None:
        return Cell()
    numbers: dict[str, float | None] = {"value": estimate.mean, "n": estimate.count}
    if not (interval := estimate.interval):
        return Cell(f"{100 * estimate.mean:{form}.1f}", numbers)
    low, high = max(interval[0], limits[0]), min(interval[1], limits[1])
    # Rounding must not make a narrow interval look like none.
    digits = max(1, math.ceil(-math.log10(100 * (high - low))))
    mean, *ends = (f"{100 * value:{form}.{digits}f}" for value in [estimate.mean, low, high])
    return Cell(f"{mean} [{', '.join(ends)}]", numbers | {"low": low, "high": high})


def trimmed_table(title: str, caption: str, header: list[str], rows: list[list[Cell]]) -> Table:
    """Fills up short rows, and drops the columns that are empty."""
    rows = [row + [Cell()] * (len(header) - len(row)) for row in rows]
    used = [at for at in range(len(header)) if any(row[at].text for row in rows)]
    return Table(
        title, caption, [header[at] for at in used], [[r[at] for at in used] for r in rows]
    )
