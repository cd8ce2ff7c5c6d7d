"""JSON Lines, which streams, and JSON, which is read whole."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from mscl_jax.core.errors import UserError
from mscl_jax.reading.tables import limits
from mscl_jax.reading.tables.damage import Damage
from mscl_jax.reading.tables.decoding import find_encoding, read_chunks, read_lines
from mscl_jax.reading.tables.table import Row, Table, TableOptions

Records = Callable[[Damage], Iterator[tuple[int, Any]]]
_MOST_LEVELS = 200  # Well within what Python can read and write again.


class _NotJson(Exception):
    def __init__(self, problem: str, line: int = 0) -> None:
        self.problem, self.line = problem, line


def read_json(path: Path, name: str, options: TableOptions) -> Table:
    encoding = find_encoding(path, options.encoding)

    def lines(damage: Damage) -> Iterator[tuple[int, Any]]:
        for number, line in enumerate(read_lines(path, encoding), 1):
            try:
                if line.strip():
                    yield number, _parse_line(line)
            except _NotJson as error:
                damage.found(number, error.problem, "Mend that line.")

    if _is_lines(path, name, encoding, options):
        return records_table(name, lines, options, "line")
    limits.check_stretches(_without_escaped_quotes(read_chunks(path, encoding)), '"', name)
    try:
        whole = _parse("".join(read_chunks(path, encoding)))
    except MemoryError:
        raise limits.TooLarge(f"{name} does not fit in memory. Save it as JSON Lines.") from None
    except _NotJson as error:
        if "Extra data" in error.problem:
            return records_table(name, lines, options, "line")
        place = f"{name}, line {error.line}" if error.line else name
        raise UserError(f"{place}: {error.problem}. Mend it.") from error
    rows = _rows_of(whole, options)
    return records_table(
        name, lambda _: enumerate([whole] if rows is None else rows, 1), options, "record"
    )


def _is_lines(path: Path, name: str, encoding: str, options: TableOptions) -> bool:
    line = ""
    try:
        line = next((line for line in read_lines(path, encoding) if line.strip()), "")
        first = _parse_line(line)
    except (_NotJson, limits.TooLarge):  # A whole document may be one very long line.
        return (".jsonl" in name or ".ndjson" in name) and line.strip() not in {"[", "{"}
    return isinstance(first, dict) and _rows_of(first, options) is None


def _without_escaped_quotes(chunks: Iterator[str]) -> Iterator[str]:
    unpaired = ""
    for chunk in chunks:
        plain = (unpaired + chunk).replace("\\\\", "_").replace('\\"', "_")
        unpaired = "\\" * plain.endswith("\\")
        yield plain


def _parse_line(line: str) -> Any:
    return _parse(line.rstrip().removesuffix(","))


def _parse(text: str) -> Any:
    try:
        value = json.loads(text, strict=False)
        if text.count("[") + text.count("{") > _MOST_LEVELS and _is_too_deep(value):
            raise RecursionError
    except json.JSONDecodeError as error:
        raise _NotJson(f"not JSON ({error.msg})", error.lineno) from error
    except RecursionError:
        raise _NotJson(f"JSON that is nested more than {_MOST_LEVELS} deep") from None
    except ValueError as error:
        raise _NotJson("a number with thousands of digits, which needs quotes") from error
    return value


def _is_too_deep(value: Any) -> bool:
    level = [value] * isinstance(value, list | dict)
    for _ in range(_MOST_LEVELS):
        inner = (v for one in level for v in (one.values() if isinstance(one, dict) else one))
        level = [v for v in inner if isinstance(v, list | dict)]
    return bool(level)


def _rows_of(document: Any, options: TableOptions) -> list[Any] | None:
    """The records of a list, of an object around one, or of columns as pandas writes them."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else None
    values = list(document.values())
    lists = [v for v in values if isinstance(v, list) and v and isinstance(v[0], dict)]
    if len(lists) == 1 and not options.is_header(list(document)):
        return lists[0]
    if values and all(isinstance(v, list) and len(v) == len(values[0]) for v in values):
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    if values and all(isinstance(v, dict) and v.keys() == values[0].keys() for v in values):
        if options.is_header(list(values[0])):
            return values
        return [{name: column[key] for name, column in document.items()} for key in values[0]]
    return None


def records_table(name: str, records: Records, options: TableOptions, unit: str) -> Table:
    """The columns are every key of any record."""

    def objects() -> Iterator[tuple[int, dict[str, Any]]]:
        for number, record in records(table.damage):
            if isinstance(record, list) and options.positions("text"):
                record = {str(at): cell for at, cell in enumerate(record)}
            if isinstance(record, dict):
                yield number, record
            else:
                table.damage.found(number, "expected an object", 'Write it as {"text": "…"}.')

    def rows() -> Iterator[Row]:
        return ((number, list(map(record.get, table.header))) for number, record in objects())

    table = Table(name, [], rows, options, unit)
    table.header.extend(dict.fromkeys(key for _, record in objects() for key in record))
    return table
