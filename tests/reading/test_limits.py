"""Huge cells, and what reading a plain file costs."""

import gzip
import json
import subprocess
import sys

import pandas as pd
import pytest

from mscl_jax.core.errors import UserError
from mscl_jax.reading.tables import limits
from tests.reading.files import rows, write
from tests.reading.test_tables import feather, workbook

# A module that is None cannot be imported.
READ_UNDER_A_CAP = """
import resource, sys
unneeded = ["tensorflow_datasets", "array_record", "gcsfs", "openpyxl", "xopen"]
sys.modules.update(dict.fromkeys(unneeded))
import mscl_jax.commands.train
from mscl_jax import UserError
from mscl_jax.data.config import DataConfig
from mscl_jax.reading.loading import load_examples

used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**30, used + 2**30))
print(len(load_examples(DataConfig(corpus="sample"))))
del sys.modules["xopen"]
for path in sys.argv[1:]:
    try:
        load_examples(DataConfig(path=path))
    except UserError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_plain_file_imports_little_and_a_huge_cell_is_refused_under_a_memory_cap(tmp_path):
    def bomb(start, filler):
        return gzip.compress(start) + gzip.compress(filler * (2**22 // len(filler))) * 1000

    files = {
        "line.csv.gz": bomb(b"label,text\na,", b"x"),
        "quoted.csv.gz": bomb(b'label,text\na,"', b"x" * 1023 + b"\n"),
        "line.jsonl.gz": bomb(b'{"label": 1, "text": "a"}\n{"label": 1, "text": "', b"x"),
        "whole.json.gz": bomb(b'[\n{"label": 1, "text": "', b"x" * 1022 + b'\\"'),
    }
    paths = [str(write(tmp_path, files) / name) for name in files]
    command = [sys.executable, "-c", READ_UNDER_A_CAP, *paths]
    count, *errors = subprocess.check_output(command, text=True).splitlines()
    assert count == "288"
    assert [error.partition(".gz")[0] + ".gz" for error in errors] == paths
    assert all("longer than the limit of 134,217,728 characters" in error for error in errors)


def formats(text):
    frame = pd.DataFrame({"label": ["a", "b"], "text": ["short", text]})
    return {
        "a.csv": frame.to_csv(),
        "a.jsonl": frame.to_json(orient="records", lines=True),
        "a.json": json.dumps(frame.to_dict("records") * 9),
        "a.parquet": frame.to_parquet(),
        "a.arrow": feather(frame),
        "a.xlsx": workbook(a=[list(frame), *frame.to_numpy().tolist()]),
        "a.txt": f"__label__a short\n__label__b {text}",
    }


def test_every_format_keeps_the_same_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CELL_CHARACTERS", 5000)
    monkeypatch.setattr(limits, "MAX_LINE_CHARACTERS", 6000)
    monkeypatch.setattr(limits, "CHUNK", 512)
    for name, content in formats("x" * 5000).items():
        assert rows(write(tmp_path, {name: content}) / name)[1][0] == "x" * 5000
    for name, content in [*formats("x" * 5001).items(), *formats("x" * 7000).items()]:
        with pytest.raises(UserError, match="longer than the limit"):
            rows(write(tmp_path, {name: content}) / name, skip_damaged_lines=True)
