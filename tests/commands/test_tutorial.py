"""Runs the examples of the README, the tutorial and the notebook. Without the hub, n-grams win."""

import json
import re
import shlex
from pathlib import Path

import pytest

from tests import helpers

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def elsewhere_and_offline(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))


def blocks(page):
    return re.findall(r"```(\w+)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def run_line(line):
    program, name, *arguments = shlex.split(line, comments=True)
    if program == "python":
        exec(arguments[0], {})
    else:
        assert helpers.command(name, *arguments) == 0, line


def test_the_tutorial_and_the_readmes_first_screen(tmp_path, capsys):
    variables = {}
    for language, block in blocks("docs/tutorial.md"):
        if language == "python":
            exec(block, variables)
        for line in block.splitlines() if language == "sh" else []:
            run_line(line)
    assert len(helpers.read_csv(tmp_path / "predictions.csv")) == 72
    printed = capsys.readouterr().out
    assert "Forecast for one new domain" in printed and "overall" in printed
    assert "Estimated accuracy on all 72 texts" in printed
    assert json.loads((tmp_path / "runs/updated/results.json").read_text())["train_size"] == 30

    (tmp_path / "new.csv").write_text("text\nNever again.\n")
    (tmp_path / "exported").rename(tmp_path / "earlier")
    (first,) = [block for _, block in blocks("README.md") if "mscl auto" in block]
    for line in first.splitlines():
        run_line(line)
    assert helpers.read_csv(tmp_path / "predictions.csv")[0]["prediction"]
    assert (tmp_path / "exported/model.onnx").exists()


def test_the_notebook(tmp_path):
    variables = {}
    for cell in json.loads((ROOT / "docs/tutorial.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), variables)
    assert variables["model"].results["targets"]["hotels"]["accuracy"] > 0.6
    assert (tmp_path / "runs/notebook/report.html").exists()
