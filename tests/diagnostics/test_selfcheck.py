"""The self-check passes here, and fails when something is broken."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import pytest

import mscl_jax
from mscl_jax.diagnostics.selfchecks import kernels, resuming
from mscl_jax.diagnostics.selfchecks.findings import Context, Finding, Status
from mscl_jax.diagnostics.selfchecks.record import MachineRecord
from mscl_jax.fitting.training.checkpoints import Checkpoints
from mscl_jax.ops import contrastive, dropout, max_pool, packing
from tests import helpers


def record_in(folder):
    return json.loads((folder / "selfcheck.json").read_text())


def test_a_part_passes_and_is_recorded(tmp_path):
    assert helpers.command("selfcheck", f"--output={tmp_path}", "--parts=resume") == 0
    record = record_in(tmp_path)
    assert record["verdict"] == record["parts"]["resume"][0]["status"] == "passed"


@pytest.mark.slow
def test_the_small_form_passes(tmp_path, capsys, monkeypatch):
    monkeypatch.delenv("PYTHONPATH")  # It hides PyTorch, which one part times.
    assert helpers.command("selfcheck", f"--output={tmp_path}", "--minutes=30") == 0
    record = record_in(tmp_path)
    found = {f["name"]: f for findings in record["parts"].values() for f in findings}
    assert record["verdict"] == "passed" and "1 x cpu" in capsys.readouterr().out
    assert found["exact resume"]["status"] == found["cldfa, float16"]["status"] == "passed"
    assert 0 < found["irm, float16"]["figures"]["gradient_error"] < 0.02
    memory = found["tiny, scl_memory, batch 16"]["figures"]
    assert memory["measured_gibibytes"] == pytest.approx(memory["planned_gibibytes"], rel=0.5)


def test_a_broken_kernel_fails_the_command(tmp_path):
    package = shutil.copytree(Path(mscl_jax.__file__).parent, tmp_path / "mscl_jax")
    source = (package / "ops" / "attention.py").read_text()
    broken = source.replace("key_value_seq_lengths=lengths,", "")
    (package / "ops" / "attention.py").write_text(broken)
    command = [sys.executable, "-m", "mscl_jax.selfcheck", "--output=out", "--parts=kernels"]
    result = subprocess.run(command, cwd=tmp_path, env=os.environ, capture_output=True, text=True)
    assert result.returncode == 1 and "This machine failed" in result.stderr
    failed = [f for f in record_in(tmp_path / "out")["parts"]["kernels"] if f["status"] == "failed"]
    assert [finding["name"] for finding in failed] == ["fused attention (xla), bfloat16"]
    assert "bfloat16 failed: value error" in (tmp_path / "out" / "selfcheck.md").read_text()


@pytest.mark.parametrize(
    ("module", "name", "fault", "check"),
    [
        (packing, "_move", lambda real: lambda v, *r: real(2 * v - jax.lax.stop_gradient(v), *r),
         kernels._packing),
        (max_pool, "sum_by_look_up", lambda real: lambda t, c, ids: real(t, 0 * c, ids),
         lambda: kernels._max_pool("byte", 256)),
        (contrastive, "l2_normalize", lambda _: lambda values: values, kernels._contrastive_loss),
        (dropout, "_hashed_bits", lambda real: lambda _, shape: real(jax.random.key(0), shape),
         kernels._dropout),
    ],
)  # fmt: skip
def test_each_kernels_check_can_fail(module, name, fault, check, monkeypatch):
    monkeypatch.setattr(module, name, fault(getattr(module, name)))
    assert check().status == Status.FAILED


@pytest.mark.slow
def test_a_resume_that_forgets_adams_moments_fails(tmp_path, monkeypatch):
    restore = Checkpoints.restore

    def forget(self, step):
        state, progress = restore(self, step)
        forgotten = jax.tree.map(lambda values: 0 * values, state.optimizer_state)
        return state.replace(optimizer_state=forgotten), progress

    monkeypatch.setattr(Checkpoints, "restore", forget)
    assert [f.status for f in resuming.check(Context(tmp_path, "small"))] == [Status.FAILED]


@pytest.mark.parametrize(("part", "status"), [("resume", 1), ("memory", 0)])
def test_only_a_measurement_may_run_out_of_time(part, status, tmp_path):
    flags = [f"--output={tmp_path}", f"--parts={part}", "--minutes=0.001"]
    assert helpers.command("selfcheck", *flags) == status
    assert f"Rerun with --parts={part}" in record_in(tmp_path)["parts"][part][0]["note"]


def test_nan_fails_and_the_record_stays_json(tmp_path):
    record = MachineRecord("small")
    record.add("kernels", Finding.of_errors("sum", {"value_error": float("nan")}, 0.1))
    record.write(tmp_path)
    stored = json.loads((tmp_path / "selfcheck.json").read_text(), parse_constant=pytest.fail)
    assert stored["verdict"] == "failed"
