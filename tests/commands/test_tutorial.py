"""Runs the tutorial's own commands, with a tiny encoder in place of the pretrained one."""

import re
import shlex
import shutil
from pathlib import Path

from tests import helpers

ROOT = Path(__file__).parents[2]


def test_the_tutorial(tiny_bert, tmp_path, monkeypatch, capsys):
    helpers.save_tiny_model(tmp_path / "tiny", "bert", num_hidden_layers=1, hidden_size=16)
    shutil.copy(tiny_bert / "vocab.txt", tmp_path / "tiny")
    (tmp_path / "mscl_jax").symlink_to(ROOT / "mscl_jax")
    monkeypatch.chdir(tmp_path)
    small = {"encoder.name": tmp_path / "tiny", "encoder.max_length": 8, "model.projection_size": 8}
    small |= {"train.max_steps": 2, "train.sizes_per_doubling": 1}

    blocks = re.findall(
        r"```(\w+)\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text(), re.DOTALL
    )
    for language, block in blocks:
        if language == "python":
            exec(block, {})
        for line in block.replace("\\\n", "").splitlines() if language == "sh" else []:
            program, name, *arguments = shlex.split(line)
            if program == "cp":
                shutil.copy(name, *arguments)
                continue
            arguments += helpers.as_flags(small) if name in {"train", "sweep"} else []
            assert helpers.command(name, *arguments) == 0, line

    assert len(list(tmp_path.glob("runs/estimate/runs/*/results.json"))) == 4
    assert len(helpers.read_csv(tmp_path / "predictions.csv")) == 288
    printed = capsys.readouterr().out
    assert "| worst |" in printed and "overall" in printed and "[{'label': " in printed
