import json
import re
import shutil

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from mscl_jax.config.loading import read_config_file, shipped_configs
from mscl_jax.core import locks
from tests import helpers
from tests.helpers import logged, results, toy_rows, train, weights, write_csv


@pytest.fixture(scope="module")
def flags(tiny_flags):
    return tiny_flags | {
        "train.epochs": 12,
        "train.learning_rate": 1e-2,
        "scl.weight": 0.1,
        "train.checkpoint_every": 0,
        "train.eval_every": 24,
    }


@pytest.fixture(scope="module")
def finished(flags, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    assert train(folder, flags) == 0
    return folder


def test_it_learns_and_scores_every_row(finished):
    scores = results(finished)
    assert scores["validation"]["n"] == 24
    assert (scores["targets"]["toys"]["n"], scores["targets"]["toys"]["test_split"]["n"]) == (40, 8)
    assert scores["targets"]["toys"]["accuracy"] > 0.9


def test_the_run_folder_keeps_its_contract(finished):
    record, rows = json.loads((finished / "config.json").read_text()), logged(finished)
    assert record["format_version"] == results(finished)["format_version"] == 2
    assert record["config"]["scl"]["memory_size"] == 20
    assert set(record["data_hashes"]) == set(helpers.TOPICS)
    assert record["devices"] == ["cpu"]  # Those that trained, of the eight that there are.
    assert len({path.stat().st_mode for path in (finished / "model").iterdir()}) == 1
    assert [row["step"] for row in rows] == list(range(2, 73, 2))
    for row in rows:
        assert row["loss"] == pytest.approx(
            row["loss/cross_entropy"] + row["loss/contrastive"] / 10
        )

    events = EventAccumulator(str(finished / "tensorboard")).Reload()
    assert [event.value for event in events.Scalars("loss")] == pytest.approx(
        [r["loss"] for r in rows]
    )
    assert all(event.value > 0 for event in events.Scalars("examples_per_second"))


def test_the_target_cannot_influence_training(finished, flags, tmp_path):
    sources = [row for row in toy_rows() if row[2] != "toys"]
    copied = [
        [f"{text} doll", "bad" if label == "good" else "a new label", "toys"]
        for text, label, _ in sources
    ]
    path = write_csv(tmp_path / "changed.csv", copied[:55] + sources)
    assert train(tmp_path / "run", flags | {"data.path": path}) == 0

    assert weights(tmp_path / "run") == weights(finished)
    assert results(tmp_path / "run")["selected_step"] == results(finished)["selected_step"]
    assert results(tmp_path / "run")["targets"]["toys"]["accuracy"] < 0.2


def test_an_earlier_better_checkpoint_is_kept_and_exported(flags, tmp_path, monkeypatch):
    # Validation rows have the opposite labels, so that learning makes their scores worse.
    flipped = [[text, "bad" if label == "good" else "good", d] for text, label, d in toy_rows(8, 1)]
    rows = [[*row, "train"] for row in toy_rows(32)] + [[*row, "dev"] for row in flipped]
    path = write_csv(tmp_path / "data.csv", rows, ["text", "label", "domain", "split"])
    folder, settings = tmp_path / "run", flags | {"data.path": path, "train.eval_every": 9}
    with monkeypatch.context() as patch:
        helpers.interrupt_at(patch, 50)
        assert train(folder, settings) == 130
    assert train(folder, settings) == 0

    validated = [row for row in logged(folder) if "validation/loss" in row]
    best = max(validated, key=lambda row: (row["validation/accuracy"], -row["validation/loss"]))
    assert results(folder)["selected_step"] == best["step"] < 45
    assert {p.name for p in folder.glob("checkpoints/[0-9]*")} == {str(best["step"]), "72"}

    source = write_csv(tmp_path / "validation.csv", [row for row in flipped if row[2] != "toys"])
    assert helpers.predict(folder / "model", source, tmp_path / "out.csv") == 0
    rows = helpers.read_csv(tmp_path / "out.csv")
    uncalibrated = helpers.log_loss(rows, results(folder)["temperature"])
    assert uncalibrated == pytest.approx(best["validation/loss"], abs=1e-4)
    assert results(folder)["temperature"] == best["validation/temperature"]
    assert helpers.log_loss(rows) < uncalibrated


def test_a_finished_run_is_shown_again_even_if_its_data_has_moved(
    finished, flags, tmp_path, capsys
):
    before = (finished / "results.json").stat().st_mtime_ns
    moved = shutil.copy(flags["data.path"], tmp_path)
    assert train(finished, flags | {"data.path": moved, "train.log_every": 7}) == 0
    assert f"{results(finished)['targets']['toys']['accuracy']:.1%}" in capsys.readouterr().out
    assert (finished / "results.json").stat().st_mtime_ns == before


def test_another_config_or_other_data_is_refused_by_name(finished, flags, tmp_path, capsys):
    assert train(finished, flags | {"scl.temperature": 0.5}) == 2
    assert "scl.temperature was 0.2 and is now 0.5" in capsys.readouterr().err

    rows = toy_rows()
    rows[45][0] += " edited"
    assert train(finished, flags | {"data.path": write_csv(tmp_path / "a.csv", rows)}) == 2
    assert "domain 'films' has changed" in capsys.readouterr().err


def test_a_run_that_never_began_does_not_block_its_folder(flags, tmp_path, monkeypatch):
    helpers.interrupt_at(monkeypatch, 0)
    assert train(tmp_path, flags) == train(tmp_path, flags | {"seed": 5}) == 130
    assert json.loads((tmp_path / "config.json").read_text())["config"]["seed"] == 5


def test_a_folder_in_use_and_a_changed_tokenizer_are_refused(flags, tmp_path, monkeypatch, capsys):
    encoder, folder = shutil.copytree(flags["encoder.name"], tmp_path / "encoder"), tmp_path / "run"
    flags = flags | {"encoder.name": encoder}
    with locks.locked(folder):
        assert train(folder, flags) == 2
    assert "Another process" in capsys.readouterr().err

    helpers.interrupt_at(monkeypatch, 5)
    assert train(folder, flags) == 130
    vocabulary = encoder / "vocab.txt"
    vocabulary.write_text(vocabulary.read_text().replace("great\nfine", "fine\ngreat"))
    assert train(folder, flags) == 2
    assert "tokenizer" in capsys.readouterr().err


def test_a_folder_with_someone_elses_model_is_left_alone(flags, tmp_path):
    (tmp_path / "model").mkdir()
    assert train(tmp_path, flags) == 2
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_predictions_keep_every_row_and_match_the_runs_score(finished, tmp_path):
    moved = shutil.copytree(finished / "model", tmp_path / "moved")
    rows = [row for row in toy_rows() if row[2] == "toys"] + [["", "", ""], ["a\nb " * 99, "", ""]]
    assert helpers.predict(moved, write_csv(tmp_path / "in.csv", rows), tmp_path / "out.csv") == 0

    output = helpers.read_csv(tmp_path / "out.csv")
    assert [[row["text"], row["label"], row["domain"]] for row in output] == rows
    assert all(0.5 <= float(row["confidence"]) <= 1 for row in output)
    correct = sum(row["prediction"] == row["label"] for row in output)
    assert correct / 40 == results(finished)["targets"]["toys"]["accuracy"]


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("model.json", '"format_version": 6', '"format_version": 99', "format version 99"),
        ("model.json", '"projection_size": 8', '"projection_size": 9', "does not fit"),
        ("tokenizer.json", '"model"', "", "damaged"),
    ],
)
def test_a_newer_or_damaged_model_is_refused(
    name, old, new, message, finished, flags, tmp_path, capsys
):
    path = shutil.copytree(finished / "model", tmp_path / "model") / name
    path.write_text(path.read_text().replace(old, new))
    assert helpers.predict(path.parent, flags["data.path"], tmp_path / "out.csv") == 2
    assert message in capsys.readouterr().err


def test_the_default_folder_follows_the_command(flags, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    helpers.interrupt_at(monkeypatch, 0)
    for change in [{}, {"train.log_every": 5}, {"seed": 1}]:
        helpers.command("train", "--config=quickstart", *helpers.as_flags(flags | change))
    assert len(list(tmp_path.glob("runs/quickstart-*/config.json"))) == 2


def test_a_dry_run_checks_and_estimates_and_writes_nothing(
    tiny_flags, tmp_path, capsys, monkeypatch
):
    def dry_run(settings):
        arguments = helpers.train_arguments(tmp_path / "run", tiny_flags | settings)
        return helpers.command("train", *arguments, "--dry-run")

    def hours(settings):
        assert dry_run({"train.max_steps": 10**6, "train.eval_every": 10**9} | settings) == 0
        return int(re.search(r"roughly (\d+) hours, downloads aside", capsys.readouterr().out)[1])

    # At a millisecond a token, 16 million texts and 4.2 forward passes' time for a step.
    monkeypatch.setattr("mscl_jax.fitting.speeds._probe_seconds", lambda *_: (1e-3, 0.1))
    tokens = np.mean([len(text.split()) + 2 for text, *_ in helpers.toy_rows()])
    whole = hours({})
    assert whole == pytest.approx(16e6 * tokens * 1e-3 * 4.2 / 3600, rel=0.2)
    assert hours({"train.accumulation_steps": 3}) == pytest.approx(3 * whole, rel=0.01)
    assert hours({"train.tuning": "lora"}) < whole
    assert dry_run({"method": "coral", "train.batch_size": 2}) == 2
    assert dry_run({"encoder.max_length": 9999}) == 2 and not [*tmp_path.iterdir()]


def test_a_papers_config_runs_anywhere_and_ends_beside_the_papers_figure(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)  # It has no configs/ folder.
    rows = [[text, label, d.replace("toys", "electronics")] for text, label, d in toy_rows()]
    flags = helpers.SVM | {"data.path": write_csv(tmp_path / "amazon.csv", rows)}
    assert train(tmp_path / "run", flags, "configs/cd.py") == 0
    score = results(tmp_path / "run")["targets"]["electronics"]["test_split"]["accuracy"]
    line = (
        f"test split of electronics (8 texts): accuracy {score:.1%} here, and 89.8% in Tan et al."
    )
    assert line in capsys.readouterr().out


def test_only_the_papers_configs_follow_the_paper_where_it_flatters():
    configs = {name: read_config_file(name) for name in shipped_configs()}
    tans = {"cd", "cl", "clcd", "tan_fewshot", "pheme"}
    assert {name for name, c in configs.items() if not c.scl.mask_copies} == tans
    assert {name for name, c in configs.items() if c.data.borrow_test_rows} == tans | {"fdu_mtl"}


def test_several_labels_select_on_micro_f1():
    config = read_config_file("custom")
    assert config.selection_metric == "accuracy"
    config.data.multi_label = True
    assert config.selection_metric == "micro_f1"
