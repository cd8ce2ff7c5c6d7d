import os
import subprocess
import sys

import pytest

from mscl_jax.commands.flags import parse_config
from mscl_jax.config.loading import shipped_configs
from mscl_jax.config.root import Config, fields_marked, flatten
from mscl_jax.core.roles import Role
from tests.helpers import train


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"method": "scl_memroy"}, "Did you mean 'scl_memory'"),
        ({"train.epoch": 3}, "Did you mean 'train.epochs'"),
        ({"train.epochs": "many"}, "train.epochs"),
        ({"train.batch_size": 0}, "train.batch_size must be above 0"),
        ({"train.learning_rate": "inf"}, "finite"),
        ({"scl.temperature": 0}, "scl.temperature"),
        ({"scl.memory_size": -1}, "scl.memory_size"),
        ({"scl.detach_batch": "maybe"}, "with_memory"),
        ({"encoder.dropout": 1}, "encoder.dropout"),
        ({"encoder.name": "/no/such/folder"}, "not a folder"),
        ({"data.path": "/no/such.csv"}, "does not exist"),
        ({"data.target": "toy"}, "Did you mean 'toys'"),
        ({"data.positive_label": "yes"}, "bad, good"),
        ({"method": "scl", "train.batch_size": 2}, "accumulation adds none"),
        ({"method": "mmd", "train.batch_size": 3, "train.accumulation_steps": 8}, "4 or more"),
        *[
            ({"method": method, "data.sources": "books"}, "two source domains or more")
            for method in ["adv", "erm_g", "mmd", "moe", "cond", "gen_dg"]
        ],
        ({"method": "gen+cond"}, "different architectures"),
        ({"method": "cond_d+adv"}, "occurs twice"),
        ({"cnn.widths": "3,x"}, "cnn.widths"),
        ({"cnn.word_vectors": "glove.txt"}, "needs encoder.name=word_cnn"),
        ({"data.train_size": 500}, "only 96 texts"),
        ({"data.folds": 5, "data.fold": 5}, "data.fold must"),
    ],
)
def test_mistakes_end_in_status_2_before_anything_is_written(
    change, message, tiny_flags, tmp_path, capsys
):
    assert train(tmp_path / "run", tiny_flags | change) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("config.train.epoch = 3", "line 4: AttributeError"),
        ("config.train.epochs = '3'", "train.epochs must be int"),
        ("config.objectives = mscl_jax.Objective()", "must be a tuple"),
        ("config = None", "must define get_config"),
    ],
)
def test_mistakes_in_a_config_file(body, message, tmp_path, capsys):
    path = tmp_path / "mine.py"
    path.write_text(
        f"import mscl_jax\ndef get_config():\n config = mscl_jax.Config()\n {body}\n return config"
    )
    assert train(tmp_path / "run", {}, config=path) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("name", shipped_configs())
def test_shipped_configs_validate_and_take_overrides(name):
    config = parse_config(name, ["--config.seed", "7", "--config.data.path=elsewhere"])
    assert (config.seed, config.data.path) == (7, "elsewhere")


def test_every_field_has_exactly_one_role():
    marked = [name for role in Role for name in fields_marked(role)]
    assert sorted(marked) == sorted(flatten(Config().to_json()))


def test_importing_the_package_changes_no_setting():
    program = """
import logging, os, jax
settings = lambda: (dict(os.environ), dict(jax.config.values), logging.getLogger("mscl_jax").level)
before = settings()
import mscl_jax.encoders, mscl_jax.commands.runner
after = settings()
assert after[0] == before[0] and after[2] == before[2] and before[1].items() <= after[1].items()
"""
    environment = {k: v for k, v in os.environ.items() if not k.startswith("TRANSFORMERS")}
    subprocess.run([sys.executable, "-c", program], check=True, env=environment)
