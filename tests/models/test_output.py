"""What is written is whole, and is what was meant."""

import contextlib
import errno
import gc
import lzma
import os
import resource
import signal
import sys
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest

import mscl_jax
from mscl_jax.core.files import filling, replacing
from mscl_jax.models.stored import save_weights
from mscl_jax.reading.tables.reading import read_table
from mscl_jax.reading.tables.table import TableOptions
from mscl_jax.reading.tables.writing import write_table
from tests.reading.files import logged

BUNDLE = Path(__file__).parents[1] / "fixtures" / "bundle_v1"


def texts_in(path):
    return [cells[0] for _, cells in read_table(path, TableOptions()).rows()]


def test_two_writers_of_one_file_each_leave_it_whole(tmp_path):
    path = tmp_path / "out.csv"

    def slow_rows():
        yield ["first"]
        write_table(str(path), ["text"], [["other"]], raw=False)
        assert texts_in(path) == ["other"]
        yield ["second"]

    write_table(str(path), ["text"], slow_rows(), raw=False)
    assert texts_in(path) == ["first", "second"] and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_sigterm_leaves_nothing_behind(name, tmp_path):
    def rows():
        yield ["first"]
        assert signal.getsignal(signal.SIGTERM) != signal.SIG_DFL
        signal.raise_signal(signal.SIGTERM)

    with pytest.raises(SystemExit, match="143"):
        write_table(str(tmp_path / name), ["text"], rows(), raw=False)
    assert not list(tmp_path.iterdir()) and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_what_a_killed_writer_left_is_removed_once_it_is_old(tmp_path):
    old, live = tmp_path / ".out.1.partial", tmp_path / ".out.2.partial"
    old.touch(), live.touch()
    os.utime(old, (0, time.time() - 2 * 24 * 3600))
    with replacing(tmp_path / "out") as scratch:
        scratch.touch()
    assert sorted(tmp_path.iterdir()) == [live, tmp_path / "out"]


@contextlib.contextmanager
def files_of_at_most(size):
    """Writes then fail as they do on a full disk, with another error number."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def save_tokenizer(folder):
    with filling(folder, last="") as scratch:
        scratch.mkdir()
        mscl_jax.load(BUNDLE)._bundle.tokenizer.save(scratch)


def save_large_weights(path):
    with replacing(path) as scratch:
        save_weights({"kernel": np.ones(999)}, scratch)


def save_workbook(count):
    return lambda path: write_table(f"{path}.xlsx", ["text"], [["words"]] * count, raw=False)


@pytest.mark.parametrize(
    ("save", "room"),
    [
        (save_large_weights, 99),
        (save_tokenizer, 99),
        (save_workbook(1), 99),
        (save_workbook(1), 2000),
        (save_workbook(900), 2000),
    ],
)
def test_a_full_disk_is_one_plain_error(save, room, tmp_path, monkeypatch):
    late_errors = []
    monkeypatch.setattr(sys, "unraisablehook", late_errors.append)
    with files_of_at_most(room):
        try:
            save(tmp_path / "out")
        except OSError as error:
            number = error.errno
        gc.collect(1)
    assert (number, late_errors, list(tmp_path.iterdir())) == (errno.EFBIG, [], [])


def test_an_empty_folder_is_filled_and_not_replaced(tmp_path, monkeypatch):
    (tmp_path / "lost+found").mkdir()
    monkeypatch.chdir(tmp_path)
    model = mscl_jax.load(BUNDLE)
    model.save(".")
    names = {path.name for path in Path().iterdir()}
    assert names == {
        "lost+found",
        "README.md",
        "card.json",
        *(path.name for path in BUNDLE.iterdir()),
    }
    with pytest.raises(mscl_jax.UserError, match="is in use"):
        model.save(".")


def test_numbers_get_no_apostrophe_and_formulas_are_counted(tmp_path):
    numbers, formulas = ["-.5", "+5.", "-1,234.5", "-1e-3", "-12%"], ["-1+1", "=A1", "-"]
    path = tmp_path / "out.csv.xz"
    with logged() as log:
        write_table(str(path), ["text"], [[text] for text in numbers + formulas], raw=False)
    assert texts_in(path) == numbers + [f"'{text}" for text in formulas]
    assert lzma.decompress(path.read_bytes()).startswith(b"text")
    assert "3 cells got a leading apostrophe" in log.getvalue() and "--raw" in log.getvalue()


def test_a_workbook_keeps_carriage_returns_apart_from_their_code(tmp_path):
    texts = ["a_x000D_b", "a\r\nb", "_x005F_x000D_", "_x0041_", "_x000D\r"]
    write_table(str(tmp_path / "out.xlsx"), ["text"], [[text] for text in texts], raw=False)
    assert texts_in(tmp_path / "out.xlsx") == texts

    # Excel keeps texts in a part of their own.
    space = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    strings = "".join(f"<si><t>{t}</t></si>" for t in ["text", "a_x005F_x000D_b", "a_x000D_\nb"])
    cells = "".join(f'<row r="{n + 1}"><c t="s"><v>{n}</v></c></row>' for n in range(3))
    kind = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
    listing = f'<Override PartName="/xl/sharedStrings.xml" ContentType="{kind}"/></Types>'
    own = {
        "xl/sharedStrings.xml": f'<sst xmlns="{space}">{strings}</sst>',
        "xl/worksheets/sheet1.xml": f'<worksheet xmlns="{space}"><sheetData>{cells}</sheetData>'
        "</worksheet>",
    }
    with (
        zipfile.ZipFile(tmp_path / "out.xlsx") as ours,
        zipfile.ZipFile(tmp_path / "excel.xlsx", "w") as excels,
    ):
        own["[Content_Types].xml"] = (
            ours.read("[Content_Types].xml").decode().replace("</Types>", listing)
        )
        for name, content in ({name: ours.read(name) for name in ours.namelist()} | own).items():
            excels.writestr(name, content)
    assert texts_in(tmp_path / "excel.xlsx") == texts[:2]
