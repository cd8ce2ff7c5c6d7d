"""A table of any format, and how its columns are found."""

import dataclasses
import datetime
import functools
import numbers
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

from mscl_jax.core.errors import UserError, require
from mscl_jax.data.names import cell_text
from mscl_jax.data.texts import Pair, Text
from mscl_jax.reading.tables import limits
from mscl_jax.reading.tables.damage import Damage, flag_names

Row = tuple[int, list[Any]]  # Its line or row number, and its cells.

# The first name wins. Among the others there must be just one.
USUAL_NAMES = {
    "text": "text sentence review review_text content body comment message tweet document",
    "label": "label labels class category sentiment intent target",
    "domain": "domain domains source",
    "split": "split",
}
_USUAL_FIRST_TEXTS = "sentence1 sentence_a text1 text_a premise question1 question query"
_POSITION = re.compile("[0-9]{1,6}")
# A spreadsheet may have made a number or a date of a text.
_SINGLE_VALUES = (
    str | bytes | None | numbers.Number | datetime.date | datetime.time | datetime.timedelta
)


@dataclasses.dataclass(slots=True)
class TableOptions:
    """Each is found from the file if left empty.

    A column is a name, or a position from 0. A domain or split column may be `none`, and the text
    may be several columns, separated by commas.
    """

    text_column: str = ""
    label_column: str = ""
    domain_column: str = ""
    split_column: str = ""
    encoding: str = ""
    sheet: str = ""
    skip_damaged_lines: bool = False
    pair_column: str = ""  # This one is never looked for.
    multi_label: bool = False
    label_separator: str = ""
    weight_column: str = ""  # Nor is this.
    trained_text_column: str = ""  # A model's. It comes before the usual names.

    @classmethod
    def of(cls, settings: object) -> Self:
        """From those of a config's fields, or of a command's flags, that have the same names."""
        names = [field.name for field in dataclasses.fields(cls)]
        return cls(**{name: getattr(settings, name) for name in names if hasattr(settings, name)})

    @property
    def has_no_labels(self) -> bool:
        return self.label_column == "none"

    def named(self, role: str) -> str:
        return getattr(self, f"{role}_column", "")

    def positions(self, role: str) -> list[int]:
        """The numbers that are given for `role`, if it is given nothing else."""
        parts = [part.strip() for part in self.named(role).split(",")]
        return list(map(int, parts)) if all(map(_POSITION.fullmatch, parts)) else []

    def named_columns(self, role: str, header: Sequence[str]) -> list[int]:
        named, keys = self.named(role), [column_key(name) for name in header]
        first, *others = [column_key(named)] if named else USUAL_NAMES[role].split()
        if role == "text" and self.pair_column and not named:
            keys = ["" if key == column_key(self.pair_column) else key for key in keys]
            others += _USUAL_FIRST_TEXTS.split()
        wanted = [first] if first in keys else others
        return [index for index, key in enumerate(keys) if key in wanted]

    def candidates(self, role: str, header: Sequence[str]) -> list[int]:
        """The columns that could play `role`. A name comes before a position."""
        by_position = [at for at in self.positions(role) if at < len(header)]
        return self.named_columns(role, header) or by_position

    def for_each_text(self, header: Sequence[str]) -> list["TableOptions"]:
        """Options that name one text column each. A column's own name may hold a comma."""
        if not self.text_column and self.trained_text_column:
            trained = dataclasses.replace(self, text_column=self.trained_text_column)
            each = trained.for_each_text(header)
            if any(one.named_columns("text", header) for one in each):
                return each
        names = [name.strip() for name in self.text_column.split(",") if name.strip()]
        if len(names) < 2 or self.named_columns("text", header):
            return [self]
        return [dataclasses.replace(self, text_column=name) for name in names]

    def is_header(self, cells: Sequence[Any]) -> bool:
        names = [cell_text(cell) for cell in cells]
        return any(one.named_columns("text", names) for one in self.for_each_text(names))


@dataclasses.dataclass(frozen=True)
class Table:
    name: str
    header: list[str]
    rows: Callable[[], Iterator[Row]]  # Streams them, from the start each time.
    options: TableOptions
    unit: str = "line"
    has_header: bool = True  # If not, `header` holds the columns' positions.
    # The lines that were skipped, and why. Several passes over the rows list each once.
    skipped: dict[int, str] = dataclasses.field(default_factory=dict)

    @property
    def damage(self) -> Damage:
        return Damage(self.name, self.unit, self.options.skip_damaged_lines, self.skipped)

    def place(self, number: int) -> str:
        return f"{self.name}, {self.unit} {number}"

    @functools.cached_property
    def text_columns(self) -> list[int]:
        each = self.options.for_each_text(self.header)
        self.require_columns("text")
        found = [dataclasses.replace(self, options=one).column("text") for one in each]
        trained = TableOptions(self.options.trained_text_column).positions("text")
        # Positions mean nothing in another table, but this one may well be laid out as that was.
        is_like_training = len(trained) > len(found) and max(trained) < len(self.header)
        require(
            bool(self.options.text_column) or not (is_like_training and found[0] in trained),
            f"{self.name}: the model was trained on the columns at {trained}, joined. Name the "
            "columns that hold the text in --text-column, with commas between.",
        )
        return found

    @functools.cached_property
    def pair_columns(self) -> list[int]:
        """Of a pair's second text; none for single texts."""
        found = [self.column("pair")] if self.options.pair_column else []
        require(not {*found} & {*self.text_columns}, f"{self.name}: a pair needs two columns.")
        return found

    def text(self, number: int, cells: list[Any]) -> Text:
        """A row's text, or its pair of texts."""
        first = self._joined_text(number, cells)
        if not self.pair_columns:
            return first
        return Pair(first, self._text_of(number, cells[self.pair_columns[0]]))

    def _joined_text(self, number: int, cells: list[Any]) -> str:
        """Several columns are joined as a title is to its review."""
        if len(self.text_columns) == 1:
            return self._text_of(number, cells[self.text_columns[0]])
        texts = (self._text_of(number, cells[at]) for at in self.text_columns)
        return "\n".join(text for text in texts if text.strip())

    def _text_of(self, number: int, cell: Any) -> str:
        if not isinstance(cell, _SINGLE_VALUES):
            raise UserError(
                f"{self.place(number)}: the text must be one string, not a {type(cell).__name__}. "
                "Join its parts, or give the part that is the text."
            )
        if len(text := cell_text(cell)) > limits.MAX_CELL_CHARACTERS:
            raise limits.cell_too_long(self.place(number))
        return text

    def find(self, role: str) -> int | None:
        if self.options.named(role) == "none" and role != "pair":
            return None
        found = self.options.candidates(role, self.header)
        require(
            len(found) < 2,
            f"{self.name}: the {role} could be any of {[self.header[i] for i in found]}. "
            f"Name one in {flags_for(role)}.",
        )
        if not found and self.options.named(role):
            self.require_columns(role)
        return found[0] if found else None

    def other_usual_name(self, role: str) -> str:
        """Such as `review`, if no column was named for `role` and that one was found."""
        found = [] if self.options.named(role) else self.options.named_columns(role, self.header)
        name = column_key(self.header[found[0]]) if len(found) == 1 else role
        return "" if name == role else name

    def column(self, role: str) -> int:
        self.require_columns(role)
        if (index := self.find(role)) is None:
            raise UserError(f"{self.name} needs a {role} column. Name it in {flags_for(role)}.")
        return index

    def require_columns(self, *roles: str) -> None:
        """Names all that are missing, so that one more try is enough."""
        texts = self.options.for_each_text(self.header)
        missing = {
            role: one.named(role) or role
            for role in roles
            for one in (texts[::-1] if role == "text" else [self.options])
            if not one.candidates(role, self.header)
        }
        if "text" in missing and texts[0].text_column and not self.options.text_column:
            raise UserError(
                f"{self.name} has no column named {missing['text']!r}, and the model was trained "
                f"on {self.options.trained_text_column!r}. Add that column, or name the ones to "
                "read in --text-column."
            )
        if missing:
            raise UserError(
                f"{self.name} has no column named {' or '.join(map(repr, missing.values()))}; its "
                f"header is {str(self.header)[:300]}. Name the right "
                f"{'ones' if len(missing) > 1 else 'one'} in {flags_for(*missing)}. If there is no "
                "header, give positions from 0 in place of names."
            )


def flags_for(*roles: str) -> str:
    return flag_names(*(f"{role}_column" for role in roles))


def column_key(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_") or name


def is_blank(cells: Sequence[Any]) -> bool:
    return not any(cell_text(cell).strip() for cell in cells)
