"""No command replaces a user's file, trusts a damaged one, or gives away the training data."""

import os
import shutil
import subprocess
import sys

import openpyxl
import pytest

import mscl_jax
from mscl_jax.models.held_out import HeldOutAnswers
from tests import helpers


@pytest.fixture(scope="module")
def run(tmp_path_factory, reviews):
    flags = helpers.SVM | {"data.path": reviews, "data.target": "toys"}
    folder = tmp_path_factory.mktemp("svm")
    assert helpers.train(folder, flags, "custom") == 0
    return folder


@pytest.fixture(scope="module")
def network(tmp_path_factory, encoder_flags):
    flags = encoder_flags["transformer"] | {"train.max_steps": 1}
    folder = tmp_path_factory.mktemp("network")
    assert helpers.train(folder, flags, "custom") == 0
    return folder


def export(model, output, *flags):
    return helpers.command("export", f"--model={model}", f"--output={output}", *flags)


@pytest.mark.parametrize("name", ["out.csv", "out.tsv.gz", "out.jsonl", "out.xlsx"])
def test_predict_replaces_its_own_output_and_nothing_else(name, run, reviews, tmp_path, capsys):
    flags = [f"--model={run}", f"--input={reviews}", f"--output={tmp_path / name}"]
    shutil.copyfile(reviews, tmp_path / name)
    assert helpers.command("predict", *flags) == 2 and "--overwrite" in capsys.readouterr().err
    assert (tmp_path / name).read_bytes() == reviews.read_bytes()
    assert helpers.command("predict", *flags, "--overwrite", "--prefix=x_", "--probabilities") == 0
    assert helpers.command("predict", *flags, "--prefix=x_") == 0
    assert helpers.command("predict", *flags) == 2  # They may be a doctor_prediction and the like.
    assert (
        helpers.command("predict", *flags, "--overwrite") == helpers.command("predict", *flags) == 0
    )


def test_predictions_that_a_person_has_added_to_are_kept(run, reviews, tmp_path):
    header = ["text", "prediction", "confidence", "checked"]
    assert helpers.predict(run, reviews, helpers.write_csv(tmp_path / "a.csv", [], header)) == 2
    assert helpers.predict(run, reviews, tmp_path / "b.xlsx") == 0
    workbook = openpyxl.load_workbook(tmp_path / "b.xlsx")
    workbook.create_sheet("notes")
    workbook.save(tmp_path / "b.xlsx")
    assert helpers.predict(run, reviews, tmp_path / "b.xlsx") == 2


@pytest.mark.parametrize(("command", "name"), [("train", "config.json"), ("report", "report.md")])
def test_another_programs_file_is_not_replaced(command, name, run, reviews, tmp_path):
    (tmp_path := tmp_path / command).mkdir()
    (tmp_path / name).write_text('{"model_type": "bert"}')
    flags = {
        "train": helpers.train_arguments(tmp_path, helpers.SVM | {"data.path": reviews}, "custom"),
        "report": [f"--workdir={run}", f"--output={tmp_path}"],
    }
    assert helpers.command(command, *flags[command]) == 2
    assert (tmp_path / name).read_text() == '{"model_type": "bert"}'


@pytest.mark.parametrize(
    "name",
    ["network/model.safetensors", "svm/model.safetensors", "svm/trained_on.npz", "onnx/model.onnx"],
)
def test_a_file_that_is_partly_zeros_is_refused(name, run, network, tmp_path):
    shutil.copytree(network / "model", tmp_path / "network")
    shutil.copytree(run / "model", tmp_path / "svm")
    assert "onnx" not in name or export(run, tmp_path / "onnx") == 0
    helpers.zero_the_middle(tmp_path / name)
    with pytest.raises(mscl_jax.UserError, match="damaged"):
        mscl_jax.load((tmp_path / name).parent)


@pytest.mark.parametrize("kind", ["onnx", "huggingface"])
def test_an_export_names_no_domain_and_holds_no_hashes_unless_asked(kind, network, tmp_path):
    def mentions(folder):
        texts = [path.read_bytes() for path in folder.iterdir()]
        if answers := HeldOutAnswers.load(folder):
            texts += [name.encode() for name in answers.domains]
        return {name for name in helpers.TOPICS if any(name.encode() in text for text in texts)}

    assert export(network, tmp_path / "plain", f"--format={kind}") == 0
    assert not mentions(tmp_path / "plain")
    assert {path.name for path in tmp_path.glob("plain/*.npz")} <= {"held_out.npz"}
    assert "| Target 1 | 40 |" in (tmp_path / "plain/README.md").read_text()
    assert export(network, tmp_path / "full", f"--format={kind}", "--with-sources") == 0
    assert mentions(tmp_path / "full") == set(helpers.TOPICS)
    assert len(list(tmp_path.glob("full/*.npz"))) == (4 if kind == "onnx" else 0)


def test_int8_is_not_claimed_of_a_model_that_it_leaves_alone(run, tmp_path, capsys):
    assert export(run, tmp_path, "--quantize=int8") == 0
    printed = capsys.readouterr().out
    assert "changes nothing" in printed
    assert "8 bits" not in printed + (tmp_path / "README.md").read_text()


def test_an_export_is_checked_on_the_cpu_whatever_the_machine_has(network, tmp_path):
    command = [
        sys.executable,
        "-m",
        "mscl_jax.export",
        f"--model={network}",
        f"--output={tmp_path}",
    ]
    # No such platform exists, so any use of the default devices would fail.
    subprocess.run(command, env=os.environ | {"JAX_PLATFORMS": "absent"}, check=True)
    assert (tmp_path / "model.onnx").exists()
