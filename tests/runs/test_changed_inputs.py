"""A run or a sweep whose inputs have changed must not pass for the same one."""

import json
import runpy
import shutil
import sys

import pytest

from mscl_jax.commands.flags import parse_config
from mscl_jax.commands.sweep import parse_request
from mscl_jax.config.root import Config
from mscl_jax.objectives.code_hash import code_hash
from mscl_jax.runs.migration import StoredConfig, stored_form
from mscl_jax.runs.naming import config_hash
from mscl_jax.runs.running import run
from tests import helpers

ROWS = helpers.toy_rows()
CHANGES = {
    "relabelled": ([[ROWS[0][0], "good", "books"], *ROWS[1:]], "domain 'books' has changed"),
    "halved": (ROWS[::4] + ROWS[1::4], "domain 'films' has changed"),
    "reversed": (ROWS[::-1], "their order has changed"),
    "interleaved": ([row for at in range(40) for row in ROWS[at::40]], "their order has changed"),
}


@pytest.fixture(scope="module")
def study(encoder_flags, tmp_path_factory):
    """A sweep with one run finished and one interrupted."""
    folder = tmp_path_factory.mktemp("study")
    (folder / "study.py").write_text("get_sweep = lambda: {'config': 'quickstart', 'seed': [0, 1]}")
    flags = encoder_flags["word_cnn"] | {"data.path": helpers.write_csv(folder / "t.csv", ROWS)}
    finished, stopped = parse_request(
        str(folder / "study.py"), helpers.as_flags(flags), [], []
    ).expand()
    run(finished.config, folder / "runs" / finished.name)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        helpers.interrupt_at(patch, 4)
        run(stopped.config, folder / "runs" / stopped.name)
    return folder, flags, folder / "runs" / stopped.name


@pytest.mark.parametrize(("rows", "cause"), CHANGES.values(), ids=CHANGES)
def test_changed_data_is_refused_for_its_true_cause(rows, cause, study, capsys):
    folder, flags, stopped = study
    sweep = [
        "sweep",
        f"--config={folder}/study.py",
        f"--workdir={folder}",
        *helpers.as_flags(flags),
    ]
    helpers.write_csv(flags["data.path"], ROWS)
    assert helpers.command(*sweep, "--only=seed=0") == 0

    helpers.write_csv(flags["data.path"], rows)
    for part in [[], ["--only=seed=0"], ["--shard=1/2"]]:
        assert helpers.command(*sweep, *part) == 2
        assert cause in capsys.readouterr().err
    assert helpers.train(stopped, flags | {"seed": 1}) == 2
    assert cause in capsys.readouterr().err


def test_other_weights_under_the_same_name_are_refused(tiny_flags, tmp_path, capsys):
    encoder = shutil.copytree(tiny_flags["encoder.name"], tmp_path / "encoder")
    flags = tiny_flags | {"encoder.name": encoder}
    assert helpers.train(tmp_path / "run", flags) == 0
    weights = encoder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + bytes(4))
    assert helpers.train(tmp_path / "run", flags) == 2
    assert f"the checkpoint of {encoder} has changed" in capsys.readouterr().err
    shutil.rmtree(encoder)
    assert helpers.train(tmp_path / "run", flags) == 0


OBJECTIVE = """
import functools, jax, jax.numpy as jnp
from flax import struct
from mscl_jax import Objective

SCALES = {"a": 2.0}
@jax.jit
def helper(x, power=2):
    return jnp.abs(x) ** power * SCALES["a"]
def shifted(by):
    return lambda x: x + by
class Base(Objective):
    @property
    def starts_at(self):
        return 0.25
class Mine(Base):
    shift: object = struct.field(pytree_node=False, default=None)
    def __call__(self, params, state, outputs, batch, progress):
        return sum(helper(self.shift(row)) for row in outputs.logits).mean(), state, {}
objective = Mine(shift=shifted(7))
"""


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        ("class Mine", "# A remark.\n\n\nlogits = 1\nclass Mine", True),
        (".mean()", ".max()", False),
        ("outputs.logits", "outputs.features", False),
        ("jnp.abs", "jnp.exp", False),
        ("power=2", "power=3", False),
        ("2.0", "3.0", False),
        ("0.25", "0.5", False),
        ("x + by", "x - by", False),
        ("shifted(7)", "shifted(8)", False),
    ],
)
def test_an_objectives_hash_follows_what_it_computes(old, new, is_same, tmp_path):
    hashes = []
    for name, text in [("one.py", OBJECTIVE), ("two.py", OBJECTIVE.replace(old, new))]:
        (tmp_path / name).write_text(text)
        hashes.append(code_hash(runpy.run_path(str(tmp_path / name))["objective"]))
    assert (hashes[0] == hashes[1]) == is_same


def test_what_an_objective_stores_while_it_runs_is_no_edit(tmp_path):
    (tmp_path / "mine.py").write_text(OBJECTIVE)
    names = runpy.run_path(str(tmp_path / "mine.py"))
    before, names["SCALES"]["cached"] = code_hash(names["objective"]), 1
    assert code_hash(names["objective"]) == before


def test_an_edited_objective_is_another_run(tiny_flags, tmp_path, capsys):
    edited, flags = tmp_path / "edited.py", helpers.as_flags(tiny_flags)
    edited.write_text(helpers.OWN_OBJECTIVE.read_text().replace("- point", "+ point"))
    names = {
        config_hash(parse_config(str(path), flags)) for path in [helpers.OWN_OBJECTIVE, edited]
    }
    assert len(names) == 2
    assert helpers.train(tmp_path / "run", tiny_flags, helpers.OWN_OBJECTIVE) == 0
    assert helpers.train(tmp_path / "run", tiny_flags, edited) == 2
    assert "the code of objective Anchor" in capsys.readouterr().err

    record = json.loads((tmp_path / "run/config.json").read_text())
    del record["config"]["objectives"][0]["code"]  # As the first release stored it.
    (tmp_path / "run/config.json").write_text(json.dumps(record))
    assert helpers.train(tmp_path / "run", tiny_flags, helpers.OWN_OBJECTIVE) == 0


@pytest.mark.parametrize(("method", "expected"), [("cond", True), ("scl_memory", False)])
def test_picking_an_encoder_for_a_whole_target_is_recorded(
    method, expected, encoder_flags, tmp_path
):
    settings = {"method": method, "model.domain_choice": "per_set", "train.epochs": 1}
    assert helpers.train(tmp_path, encoder_flags["word_cnn"] | settings) == 0
    assert helpers.results(tmp_path)["saw_target_text"] == expected


def test_an_objectives_hash_is_the_same_in_every_version_of_python(tmp_path):
    (tmp_path / "mine.py").write_text(OBJECTIVE)
    assert code_hash(runpy.run_path(str(tmp_path / "mine.py"))["objective"]) == "2c441aff242f"


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="The stored hash is of its bytecode.")
def test_a_stored_hash_of_bytecode_still_notices_an_edit(tmp_path):
    def config_with(source):
        (path := tmp_path / f"{len(source)}.py").write_text(source)
        return Config(objectives=(runpy.run_path(str(path))["objective"],))

    stored = stored_form(config_with(OBJECTIVE))
    stored["objectives"][0]["code"] = (
        "python3.11-8f6a509f7c1b"  # As the second release computed it.
    )
    assert not StoredConfig.of(stored).differences(config_with(OBJECTIVE))
    assert StoredConfig.of(stored).differences(config_with(OBJECTIVE.replace("0.25", "0.5")))
