import dataclasses
import os
from unittest.mock import Mock

import jax
import numpy as np
import pytest
import torch
import transformers

import mscl_jax
from mscl_jax.core.devices import data_mesh
from mscl_jax.models.bundle import Bundle
from tests import helpers
from tests.helpers.cards import run_card

TEXTS = ["great", "", "the doll was very poor " * 9, "an unknown word"]


def export(tmp_path, flags, *more):
    trainer = helpers.make_trainer(flags)
    params = trainer.initial_state().params["model"]
    # A fresh classifier says 50% to everything, and its biases are zero.
    params["classifier"] = jax.tree.map(
        lambda v: 50 * v + np.float32([0.3, -0.2]), params["classifier"]
    )
    if "norm" in params.get("projection", {}):
        params["projection"] = jax.tree.map(
            lambda v: v + np.arange(v.shape[-1]) / 99, params["projection"]
        )
    bundle = trainer.bundle(params)
    dataclasses.replace(bundle, temperature=1.7).save(tmp_path / "model")
    status = helpers.command(
        "export", f"--model={tmp_path}", "--format=huggingface", f"--output={tmp_path}/hf", *more
    )
    return status, Bundle.load(tmp_path).on(data_mesh(1))


def run_in_pytorch(folder, loader):
    model, report = loader.from_pretrained(folder, output_loading_info=True)
    assert not report["unexpected_keys"] and all("pooler" in k for k in report["missing_keys"])
    tokens = transformers.AutoTokenizer.from_pretrained(folder)(
        TEXTS, padding=True, truncation=True, return_tensors="pt"
    )
    with torch.no_grad():
        return model, model.eval()(**tokens)


@pytest.mark.parametrize(
    ("family", "size", "pooling"),
    [
        ("bert", 8, "first"),
        ("distilbert", 16, "first"),
        ("distilbert", 0, "first"),
        ("roberta", 8, "first"),
        ("xlm-roberta", 16, "first"),
        ("modernbert", 8, "mean"),
        pytest.param("mpnet", 8, "first", marks=pytest.mark.slow),
        pytest.param("deberta-v2", 8, "first", marks=pytest.mark.slow),
        pytest.param("modernbert", 16, "first", marks=pytest.mark.slow),
    ],
)
def test_the_classifier_gives_the_same_probabilities_in_pytorch(
    family, size, pooling, tiny_flags, tiny_bert, tmp_path
):
    shape = {"num_hidden_layers": 1, "pad_token_id": 0}
    shape = {"modernbert": helpers.MODERNBERT, "deberta-v2": helpers.DEBERTA}.get(family, shape)
    helpers.save_tiny_model(tmp_path / "encoder", family, **shape)
    words = transformers.AutoTokenizer.from_pretrained(tiny_bert).backend_tokenizer
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(
        tmp_path / "encoder"
    )
    settings = {
        "encoder.name": tmp_path / "encoder",
        "model.head": "huggingface",
        "model.projection_size": size,
        "encoder.pooling": pooling,
    }
    status, bundle = export(tmp_path, tiny_flags | settings)
    model, outputs = run_in_pytorch(
        tmp_path / "hf", transformers.AutoModelForSequenceClassification
    )
    expected = np.exp(bundle.predict(TEXTS).log_probabilities)
    assert (
        status == 0
        and model.config.id2label == {0: "bad", 1: "good"}
        and np.ptp(expected[:, 0]) > 1e-3
    )
    # transformers' MPNet takes id 1 for padding, and in the tiny vocabulary it is [UNK].
    rows = [family != "mpnet" or 1 not in bundle.tokenizer.encode([text]).ids for text in TEXTS]
    assert sum(rows) >= 3
    np.testing.assert_allclose(outputs.logits.softmax(1)[rows], expected[rows], atol=1e-5)


@pytest.mark.hub
def test_a_real_encoder_and_its_tokenizer_export(tiny_flags, tmp_path):
    name = "distilbert/distilbert-base-uncased"
    _, bundle = export(tmp_path, tiny_flags | {"encoder.name": name, "model.head": "huggingface"})
    _, outputs = run_in_pytorch(tmp_path / "hf", transformers.AutoModelForSequenceClassification)
    np.testing.assert_allclose(
        outputs.logits.softmax(1), np.exp(bundle.predict(TEXTS).log_probabilities), atol=1e-4
    )


def test_another_head_is_refused_unless_the_encoder_alone_is_asked_for(
    encoder_flags, tmp_path, capsys
):
    (tmp_path / "hf").mkdir()
    folder_before = (tmp_path / "hf").stat()
    flags = encoder_flags["transformer"] | {"model.projection_size": 0}
    assert export(tmp_path, flags)[0] == 2 and not list((tmp_path / "hf").iterdir())
    assert "--config.model.head=huggingface" in capsys.readouterr().err
    _, bundle = export(tmp_path, flags, "--encoder-only")
    assert os.path.samestat(folder_before, (tmp_path / "hf").stat())
    _, outputs = run_in_pytorch(tmp_path / "hf", transformers.AutoModel)
    np.testing.assert_allclose(
        outputs.last_hidden_state[:, 0], bundle.predict(TEXTS).features, atol=1e-5
    )
    assert helpers.command("export", f"--model={tmp_path}", f"--output={tmp_path}/hf") == 2


def test_mean_pooling_is_not_passed_off_as_berts_classifier(encoder_flags, tmp_path, capsys):
    settings = {"model.head": "huggingface", "encoder.pooling": "mean"}
    assert export(tmp_path, encoder_flags["transformer"] | settings)[0] == 2
    assert "encoder.pooling=first" in capsys.readouterr().err


def test_a_cnn_is_refused(encoder_flags, tmp_path, capsys):
    assert export(tmp_path, encoder_flags["byte_cnn"])[0] == 2
    assert "no cnn" in capsys.readouterr().err and not (tmp_path / "hf").exists()


def test_custom_exports_whole_with_a_narrow_encoder_and_other_heads_are_announced(
    encoder_flags, tmp_path, capsys
):
    flags = encoder_flags["transformer"] | {"train.max_steps": 1, "model.projection_size": 256}
    assert helpers.train(tmp_path, flags, "custom") == 0
    assert "not to Hugging Face" not in capsys.readouterr().err
    assert helpers.command("export", f"--model={tmp_path}", f"--output={tmp_path}/hf") == 0
    served = run_card(tmp_path / "hf", TEXTS)["probabilities"]
    np.testing.assert_allclose(served, mscl_jax.load(tmp_path).predict_proba(TEXTS), atol=1e-5)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("mscl_jax.fitting.fitters.fit_model", Mock(side_effect=KeyboardInterrupt))
        assert (
            helpers.train(tmp_path / "mean", flags | {"encoder.pooling": "mean"}, "custom") == 130
        )
    assert "not to Hugging Face: transformers reads the first token" in capsys.readouterr().err
