"""Annotation tools export the labels that were turned down beside those that were accepted."""

import collections
import logging
from collections.abc import Collection, Iterator

from mscl_jax.data.names import tidy_name
from mscl_jax.reading.tables.table import Row, Table, column_key

_logger = logging.getLogger(__name__)
_ACCEPTED = {"", "accept", "accepted", "approved", "submitted", "validated", "completed", "pending"}
_REFUSED = {"reject", "rejected", "ignore", "ignored", "skip", "skipped", "discarded"}
# For each column: the values that keep a row, and those that do not.
_VERDICTS = {
    **dict.fromkeys(["answer", "annotation_status", "label_status"], (_ACCEPTED, _REFUSED)),
    "was_cancelled": ({"", "false", "0"}, {"true", "1"}),
}
# These may be about the text's subject, such as a loan, and not about its label.
_DOUBTFUL = {"status", "decision", "verdict", "review_status"}


def accepted_rows(table: Table, used_columns: Collection[int | None]) -> Iterator[Row]:
    """Without those that Prodigy's `answer`, or Label Studio's `was_cancelled`, turns down."""
    left_out: set[int] = set()
    for at, name in enumerate(table.header):
        key = column_key(name)
        if at in used_columns or key not in {*_VERDICTS, *_DOUBTFUL}:
            continue
        if not (refused := _refused_rows(table, at, *_VERDICTS.get(key, (_ACCEPTED, _REFUSED)))):
            continue
        counts = collections.Counter(refused.values())
        found = " and ".join(f"{count} rows have {value!r}" for value, count in counts.items())
        if key in _DOUBTFUL:
            outcome = "They are read like the rest: remove them if their labels were turned down."
        else:
            outcome = "They are left out, since their labels were not accepted."
            outcome += " To learn the answers, set data.label_column=answer." * (key == "answer")
            left_out.update(refused)
        _logger.warning("%s: %s in the column %r. %s", table.name, found, name, outcome)
    return (row for row in table.rows() if row[0] not in left_out)


def _refused_rows(table: Table, at: int, accepted: set[str], refused: set[str]) -> dict[int, str]:
    """There are none if the column holds other things than verdicts, as a quiz's answers are."""
    found, others, count, heading = {}, 0, 0, column_key(table.header[at])
    for count, (number, cells) in enumerate(table.rows(), 1):
        value = tidy_name(cells[at]).casefold().rstrip(".")
        if value in refused:
            found[number] = value
        others += value not in refused and value not in accepted and value != heading
        if others > max(count / 2, 100):
            return {}
    return found if others <= count / 10 else {}
