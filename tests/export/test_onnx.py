import dataclasses
import json
import subprocess
import sys

import jax
import numpy as np
import onnx
import pytest
import transformers

import mscl_jax
from mscl_jax.lowering import tracing
from mscl_jax.models.ensemble import Ensemble
from mscl_jax.models.loading import load_model
from mscl_jax.models.stored import reading_of
from tests import helpers
from tests.helpers.cards import card_code, run_card

TEXTS = [
    "great",
    "",
    "the doll was very poor " * 300 + "fine",
    "ΟΔΟΣ 良い本 😀 İ e\u0301!",
    " a\tit ",
]
PAIRS = list(zip(TEXTS, TEXTS[2:] + TEXTS[:2], strict=True))
NGRAMS = {"encoder.name": "ngrams", "ngrams.buckets": 501, "ngrams.max_characters": 90}
slow = pytest.mark.slow


def save_random(folder, flags):
    """With every weight disturbed, and so with no part that does nothing."""
    trainer, rng = helpers.make_trainer(flags), np.random.default_rng(0)
    shapes = trainer.compiled.abstract_state.params["model"]
    params = jax.tree.map(lambda v: rng.normal(0, 0.4, v.shape).astype(np.float32), shapes)
    reading = reading_of(trainer.setup.config.data)
    dataclasses.replace(trainer.bundle(params), temperature=1.7, **reading).save(folder)
    return folder


def export(model, output, *flags):
    return helpers.command(
        "export", f"--model={model}", "--format=onnx", f"--output={output}", *flags
    )


def assert_exports_whole(model, output, texts=TEXTS):
    assert export(model, output) == 0
    onnx.checker.check_model(output / "model.onnx")
    original, exported = mscl_jax.load(model), mscl_jax.load(output)
    expected = original.predict_proba(texts)
    assert np.ptp(expected[:, 0]) > 1e-3
    np.testing.assert_allclose(run_card(output, texts)["probabilities"], expected, atol=2e-5)
    np.testing.assert_allclose(exported.predict_proba(texts), expected, atol=2e-5)
    np.testing.assert_allclose(exported.embed(texts), original.embed(texts), atol=1e-3)
    assert np.isfinite(run_card(output, texts[1:2])["probabilities"]).all()
    assert json.loads((output / "labels.json").read_text()) == list(original.labels)


@pytest.fixture(scope="module")
def plain_flags(encoder_flags):
    return {k: own | {"train.compact_embeddings": False} for k, own in encoder_flags.items()}


@pytest.fixture(scope="module")
def pair_flags(tmp_path_factory):
    rows = [[text, text[::-1], label, domain] for text, label, domain in helpers.toy_rows()]
    path = tmp_path_factory.mktemp("pairs") / "pairs.csv"
    helpers.write_csv(path, rows, ["text", "second", "label", "domain"])
    return {"data.path": path, "data.pair_column": "second"}


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("distilbert", {"model.head": "huggingface", "encoder.tail_length": 7}),
        ("roberta", {"model.head": "released", "encoder.pooling": "mean", "encoder.windows": 3}),
        ("mpnet", {"encoder.max_length": 40}),
        ("deberta-v2", {"model.head": "huggingface", "encoder.max_length": 40}),
        ("modernbert", {"encoder.pooling": "mean", "encoder.prefix": "my novel "}),
    ],
)
def test_every_family_exports_whole(family, settings, plain_flags, tiny_bert, tmp_path):
    shape = {"num_hidden_layers": 1, "pad_token_id": 0}
    shape = {"modernbert": helpers.MODERNBERT, "deberta-v2": helpers.DEBERTA}.get(family, shape)
    helpers.save_tiny_model(encoder := tmp_path / "encoder", family, **shape)
    words = transformers.AutoTokenizer.from_pretrained(tiny_bert).backend_tokenizer
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(encoder)
    flags = plain_flags["transformer"] | settings | {"encoder.name": encoder}
    assert_exports_whole(save_random(tmp_path / "model", flags), tmp_path / "onnx")


@pytest.mark.parametrize(
    ("encoder", "settings"),
    [
        ("byte_cnn", {"method": "gen", "cnn.case": "fold", "cnn.widths": "2,9"}),
        ("word_cnn", {"method": "cond", "encoder.tail_length": 4}),
        ("transformer", {"method": "moe", "data.multi_label": True}),
        ("transformer", {"method": "man_moe", "model.head": "released"}),
        ("transformer", NGRAMS),
        pytest.param("word_cnn", {"method": "cond", "model.domain_choice": "per_set"}, marks=slow),
    ],
)
def test_every_architecture_exports_whole(encoder, settings, plain_flags, tmp_path):
    model = save_random(tmp_path / "model", plain_flags[encoder] | settings)
    assert_exports_whole(model, tmp_path / "onnx")


def test_pairs_export_whole(plain_flags, pair_flags, tmp_path):
    model = save_random(tmp_path / "model", plain_flags["transformer"] | pair_flags)
    assert_exports_whole(model, tmp_path / "onnx", [*PAIRS, ("a [SEP] it", "great")])


@pytest.mark.parametrize("are_pairs", [False, True])
def test_a_cloze_exports_whole(are_pairs, plain_flags, pair_flags, masked_bert, tmp_path, capsys):
    flags = plain_flags["transformer"] | {"encoder.name": masked_bert, "model.head": "cloze"}
    flags |= {"cloze.template": "{text} it was {mask}", "encoder.tail_length": 5}
    if are_pairs:
        flags |= pair_flags | {
            "cloze.template": "{pair} is {mask} {text}",
            "encoder.tail_length": 0,
        }
    model = save_random(tmp_path / "model", flags)
    assert_exports_whole(model, tmp_path / "onnx", PAIRS if are_pairs else TEXTS)
    assert "[MASK] within a text" in capsys.readouterr().out


@pytest.mark.parametrize(("training", "are_pairs"), [("svm", True), ("counting", False)])
def test_ngrams_export_whole(training, are_pairs, tiny_flags, pair_flags, tmp_path):
    flags = tiny_flags | NGRAMS | {"method": "erm", "ngrams.training": training}
    assert helpers.train(tmp_path, flags | (pair_flags if are_pairs else {})) == 0
    assert_exports_whole(tmp_path, tmp_path / "onnx", PAIRS if are_pairs else TEXTS)


@pytest.fixture(scope="module")
def ensemble(plain_flags, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ensemble")
    linear = plain_flags["transformer"] | NGRAMS | {"method": "erm", "ngrams.training": "svm"}
    assert helpers.train(folder / "0", linear) == 0
    save_random(folder / "1", plain_flags["transformer"])
    save_random(folder / "2", plain_flags["byte_cnn"])
    first, second, third = (load_model(folder / name) for name in "012")
    turned = third.with_task(third.task.renamed(third.task.labels[::-1]))
    joined = Ensemble.of([first, second, turned], [1, 2, 3])
    dataclasses.replace(joined, temperature=2.5).save(folder / "model")
    assert_exports_whole(folder, folder / "onnx")
    return folder


def test_an_export_is_served_without_jax(ensemble, reviews, tmp_path):
    blocked = "import sys; sys.modules.update(dict.fromkeys({}))\n"
    arguments = [f"--model={ensemble}/onnx", f"--input={reviews}", f"--output={tmp_path}/out.csv"]
    code = blocked.format(["jax", "flax", "torch", "transformers", "onnx"])
    code += (
        f"import mscl_jax, runpy; mscl_jax.load('.').predict(['a']); sys.argv[1:] = {arguments}\n"
    )
    code += blocked.format([]) + card_code(ensemble / "onnx", TEXTS)
    code += "runpy.run_module('mscl_jax.predict', run_name='__main__')"
    subprocess.run([sys.executable, "-c", code], cwd=ensemble / "onnx", check=True)
    rows = helpers.read_csv(tmp_path / "out.csv")
    expected = mscl_jax.load(ensemble).predict([row["text"] for row in rows])
    assert [row["prediction"] for row in rows] == expected


def test_int8_is_close_and_reports_its_agreement(ensemble, reviews, tmp_path, capsys):
    assert export(ensemble / "1", tmp_path / "int8", "--quantize=int8", f"--input={reviews}") == 0
    texts = [row["text"] for row in helpers.read_csv(reviews)]
    rounded, exact = (
        mscl_jax.load(f).predict_proba(texts) for f in [tmp_path / "int8", ensemble / "1"]
    )
    assert 1e-5 < abs(rounded - exact).max() < 0.02
    same, printed = (rounded.argmax(1) == exact.argmax(1)).mean(), capsys.readouterr().out
    assert f"on {same:.1%} of 160 texts" in printed and "Its accuracy is" in printed
    alone = mscl_jax.load(tmp_path / "int8").predict_proba(texts[:1])
    np.testing.assert_allclose(alone, rounded[:1], atol=1e-3)


def test_an_unfaithful_int8_model_is_not_written(ensemble, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("mscl_jax.commands.export._MOST_ROUNDING_GAP", 1e-9)
    assert export(ensemble / "1", tmp_path / "int8", "--quantize=int8") == 1
    assert "without --quantize" in capsys.readouterr().err and not [*tmp_path.iterdir()]


def test_a_wrong_graph_is_not_written(ensemble, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(tracing._RULES, "tanh", tracing._RULES["copy"])
    assert export(ensemble / "1", tmp_path / "onnx") == 1
    assert "differ from the model's" in capsys.readouterr().err and not [*tmp_path.iterdir()]


def test_a_damaged_export_is_named(ensemble, reviews, tmp_path, capsys):
    mscl_jax.load(ensemble / "onnx").save(copy := tmp_path / "copy")
    (copy / "model.onnx").write_bytes((copy / "model.onnx").read_bytes()[:1000])
    assert helpers.predict(copy, reviews, tmp_path / "out.csv") == 2
    assert "damaged" in capsys.readouterr().err


def test_a_bundles_card_serves_it(ensemble):
    card, served = (
        (ensemble / "0/model/README.md").read_text(),
        run_card(ensemble / "0/model", TEXTS),
    )
    np.testing.assert_array_equal(
        served["probabilities"], mscl_jax.load(ensemble / "0").predict_proba(TEXTS)
    )
    accuracy = helpers.results(ensemble / "0")["targets"]["toys"]["accuracy"]
    assert f"| toys | 40 | {accuracy:.1%} |" in card and "books, films, tools" in card
