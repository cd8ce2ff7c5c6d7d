"""Parquet and Arrow files."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from mscl_jax.core.errors import UserError
from mscl_jax.reading.tables import limits
from mscl_jax.reading.tables.class_names import class_names, with_names
from mscl_jax.reading.tables.decoding import open_seekable
from mscl_jax.reading.tables.table import Row, Table, TableOptions

ARROW_FILE, ARROW_STREAM = b"ARROW1\0\0", b"\xff\xff\xff\xff"  # How each begins.
_BATCH_ROWS = 4096
_MOST_BYTES_PER_CHARACTER = 4


@contextlib.contextmanager
def _opened(path: Path, name: str, reader: Callable[[Any], Any]) -> Iterator[Any]:
    import pyarrow

    with open_seekable(path) as file:
        try:
            yield reader(file)
        except MemoryError as error:
            raise limits.TooLarge(
                f"{name} does not fit in memory. A cell may have "
                f"{limits.MAX_CELL_CHARACTERS:,} characters: shorten any that is longer."
            ) from error
        except (pyarrow.ArrowException, OSError) as error:
            raise UserError(f"{name} is damaged ({error}). Copy it again.") from error


def _rows(batches: Iterable[Any], name: str, classes: list[dict[int, str]]) -> Iterator[Row]:
    number = 1
    for batch in batches:
        for start in range(0, len(batch), _BATCH_ROWS):
            columns = batch.slice(start, _BATCH_ROWS).columns
            for column in columns:
                _check_cells(column, name, number)
            cells = map(with_names, (column.to_pylist() for column in columns), classes)
            yield from enumerate(map(list, zip(*cells, strict=True)), number)
            number += min(_BATCH_ROWS, len(batch) - start)


def _check_cells(column: Any, name: str, first_row: int) -> None:
    """Before Python makes its own copy of them."""
    if column.nbytes > limits.MAX_CELL_CHARACTERS and str(column.type).endswith("string"):
        from pyarrow import compute

        lengths = compute.utf8_length(column).fill_null(0).to_numpy()
        if lengths.max() > limits.MAX_CELL_CHARACTERS:
            raise limits.cell_too_long(f"{name}, row {first_row + lengths.argmax()}")


def read_parquet(path: Path, name: str, options: TableOptions) -> Table:
    from pyarrow import parquet

    def reader(file: Any) -> Any:
        return parquet.ParquetFile(file, pre_buffer=False, buffer_size=2**20)

    def rows() -> Iterator[Row]:
        with _opened(path, name, reader) as file:
            yield from _rows(file.iter_batches(_BATCH_ROWS), name, classes)

    with _opened(path, name, reader) as file:
        for group in map(file.metadata.row_group, range(file.num_row_groups)):
            # The sizes that the file states can give a cell away before it is unpacked.
            sizes = [group.column(at).total_uncompressed_size for at in range(group.num_columns)]
            most = max(group.num_rows, 1) * limits.MAX_CELL_CHARACTERS * _MOST_BYTES_PER_CHARACTER
            if max(sizes, default=0) > most:
                raise limits.cell_too_long(name)
        schema = file.schema_arrow
    classes = class_names(schema, name)
    return Table(name, schema.names, rows, options, "row")


def read_arrow(path: Path, name: str, options: TableOptions) -> Table:
    from pyarrow import ipc

    def reader(file: Any) -> Any:
        # An Arrow file is a stream between a mark and an index.
        file.seek(len(ARROW_FILE) * (file.read(len(ARROW_FILE)) == ARROW_FILE))
        return ipc.open_stream(file)

    with _opened(path, name, reader) as stream:
        schema = stream.schema
    beside = path.with_name("dataset_info.json")
    classes = class_names(schema, name, beside.read_bytes() if beside.exists() else b"")

    def rows() -> Iterator[Row]:
        with _opened(path, name, reader) as stream:
            yield from _rows(stream, name, classes)

    return Table(name, schema.names, rows, options, "row")
