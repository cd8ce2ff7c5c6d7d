"""A table of any format, and how its columns are found."""

import dataclasses
import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from mscl_jax.errors import UserError, require

Row = tuple[int, list[Any]]  # Its line or row number, and its cells.

# The first name wins. Among the others there must be just one.
USUAL_NAMES = {
    "text": "text sentence review review_text content body comment message tweet document",
    "label": "label labels class category sentiment intent target",
    "domain": "domain domains source",
    "split": "split",
}


@dataclasses.dataclass(slots=True)
class TableOptions:
    """Each is found from the file if left empty. A domain or split column may be `none`."""

    text_column: str = ""
    label_column: str = ""
    domain_column: str = ""
    split_column: str = ""
    encoding: str = ""
    sheet: str = ""

    def named(self, role: str) -> str:
        return getattr(self, f"{role}_column", "")

    def candidates(self, role: str, header: Sequence[str]) -> list[int]:
        """The columns that could play `role`."""
        named, keys = self.named(role), [column_key(name) for name in header]
        first, *others = [column_key(named)] if named else USUAL_NAMES[role].split()
        wanted = [first] if first in keys else others
        return [index for index, key in enumerate(keys) if key in wanted]

    def is_header(self, cells: Sequence[Any]) -> bool:
        return bool(self.candidates("text", [cell_text(cell) for cell in cells]))


@dataclasses.dataclass(frozen=True)
class Table:
    name: str
    header: list[str]
    rows: Callable[[], Iterator[Row]]  # Streams them, from the start each time.
    options: TableOptions
    unit: str = "line"

    def place(self, number: int) -> str:
        return f"{self.name}, {self.unit} {number}"

    def find(self, role: str) -> int | None:
        if self.options.named(role) == "none":
            return None
        found = self.options.candidates(role, self.header)
        require(
            len(found) < 2,
            f"{self.name}: the {role} could be any of {[self.header[i] for i in found]}. "
            f"Name one in {flags_for(role)}.",
        )
        if not found and self.options.named(role):
            raise self._lacks(role)
        return found[0] if found else None

    def column(self, role: str) -> int:
        if (index := self.find(role)) is None:
            raise self._lacks(role)
        return index

    def _lacks(self, role: str) -> UserError:
        name = self.options.named(role) or role
        return UserError(
            f"{self.name} has no column named {name!r}; its header is {str(self.header)[:300]}. "
            f"Give it a header with one, or name the column in {flags_for(role)}."
        )


def flags_for(role: str) -> str:
    return f"--config.data.{role}_column (--{role}-column outside training)"


def column_key(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_") or name


def cell_text(value: Any) -> str:
    """A typed cell as a CSV file would have held it."""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def is_blank(cells: Sequence[Any]) -> bool:
    return not any(cell_text(cell).strip() for cell in cells)
