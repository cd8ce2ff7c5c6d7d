"""`encoder.pooling=own`, against sentence-transformers."""

import json

import jax
import numpy as np
import pytest
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

import mscl_jax
from mscl_jax.core.devices import data_mesh
from mscl_jax.core.types import Tokens
from mscl_jax.encoders.base import EncoderRequest, configure_encoder, spec_from_json
from mscl_jax.encoders.compute import Compute
from mscl_jax.encoders.config import EncoderConfig, Pooling
from mscl_jax.lowering.graph import Graph
from mscl_jax.lowering.tracing import lower
from mscl_jax.models.forward_pass import Vectorizer
from tests import helpers
from tests.helpers.graphs import session_of

TEXTS = ["The NOVEL was very poor", "", "my drill is Fine"]


def dense_chain():
    return [
        modules.Dense(16, 12),
        modules.Normalize(),
        modules.Dense(12, 12, False, torch.nn.Identity(), use_residual=True),
        modules.Dense(12, 10, activation_function=torch.nn.GELU(), use_residual=True),
    ]


def update(path, **settings):
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


def save_sentence_model(folder, mode="mean", include_prompt=True, after=(), **settings):
    """Its tokenizer minds case, and it asks for lower case, as older releases wrote that."""
    helpers.save_tiny_model(body := folder / "body", "bert", num_hidden_layers=1)
    helpers.save_tiny_tokenizer(body)
    (body / "tokenizer_config.json").write_text('{"do_lower_case": false}')
    chain = [modules.Transformer(str(body)), modules.Pooling(16, mode, include_prompt), *after]
    prompt = {"prompts": {"query": "my doll "}, "default_prompt_name": "query"}
    model = SentenceTransformer(modules=chain, device="cpu", **prompt, **settings)
    model.save(str(folder), create_model_card=False)
    update(folder / "sentence_bert_config.json", do_lower_case=True)
    return folder


def load(name):
    request = EncoderRequest(EncoderConfig(str(name), max_length=24, pooling=Pooling.OWN))
    return configure_encoder(request).load(request)


def graph_vectors(source, encoded):
    graph = Graph()
    ids, mask = (graph.input(name, "batch", "width") for name in ["ids", "mask"])
    params = source.load_params()

    def encode(params, ids, mask):
        return [source.spec.build().apply({"params": params}, Tokens.of_padded(ids, mask))]

    exact = jax.tree.map(lambda _: False, params)
    graph.output("z", *lower(encode, params, exact, [ids, mask > 0], ["b", "w"]), "batch", "size")
    rows = helpers.padded([row.tolist() for row in np.split(encoded.ids, encoded.starts[1:])], 0)
    feed = {name: row.astype(np.int64) for name, row in zip(["ids", "mask"], rows, strict=True)}
    return session_of(graph).run(None, feed)[0]


def assert_matches_sentence_transformers(name):
    source, expected = load(name), SentenceTransformer(str(name), device="cpu").encode(TEXTS)
    encoded = source.tokenizer.encode(TEXTS)
    ours = Vectorizer(source, Compute(), data_mesh(1))(encoded)
    np.testing.assert_allclose(ours, expected, atol=1e-5)
    np.testing.assert_allclose(graph_vectors(source, encoded), expected, atol=1e-5)
    return source.spec


@pytest.mark.parametrize(
    ("settings", "has_dense", "is_exportable"),
    [
        ({"mode": "cls"}, False, True),
        ({"mode": "cls", "include_prompt": False}, False, False),
        ({"include_prompt": False, "truncate_dim": 9}, True, False),
        ({"mode": "cls"}, True, False),
    ],
)
def test_the_vectors_are_those_of_sentence_transformers(
    settings, has_dense, is_exportable, tmp_path
):
    save_sentence_model(tmp_path, after=dense_chain() if has_dense else (), **settings)
    spec = assert_matches_sentence_transformers(tmp_path)
    assert {spec_from_json(json.loads(json.dumps(spec.to_json())))} == {spec}
    assert (spec.readout.hub_pooling == "first") == is_exportable


@pytest.fixture(scope="module")
def dense_model(tmp_path_factory):
    return save_sentence_model(tmp_path_factory.mktemp("dense"), "mean", False, dense_chain())


@pytest.mark.parametrize(
    "settings",
    [
        {"train.tuning": "frozen", "method": "erm", "model.projection_size": 0},
        {"train.layer_decay": 0.9, "encoder.windows": 2, "encoder.max_length": 9},
        pytest.param({"train.tuning": "lora"}, marks=pytest.mark.slow),
        pytest.param({"method": "cond", "train.precision": "bfloat16"}, marks=pytest.mark.slow),
    ],
)
def test_dense_modules_are_trained_saved_and_exported(
    settings, dense_model, tiny_flags, reviews, tmp_path
):
    flags = tiny_flags | {"encoder.name": dense_model, "encoder.pooling": "own"} | settings
    run = tmp_path / "run"
    assert helpers.train(run, flags) == 0
    if "train.precision" not in settings:
        helpers.assert_predicts_its_target_loss(run, reviews, tmp_path / "out.csv")
    start = load(dense_model).load_params()["sentence_head"]["linear_0"]["kernel"].tobytes()
    is_frozen = settings.get("train.tuning") == "frozen"
    assert (start in helpers.weights(run).values()) == is_frozen
    # The command compares the export's probabilities with the model's.
    arguments = [f"--model={run}", "--format=onnx", f"--output={tmp_path / 'onnx'}"]
    assert helpers.command("export", *arguments) == 0
    arguments = [f"--model={run}", "--format=huggingface", f"--output={tmp_path / 'hub'}"]
    assert [helpers.command("export", *arguments, *more) for more in [[], ["--encoder-only"]]] == [
        2,
        0,
    ]
    assert json.loads((tmp_path / "hub/config.json").read_text())["architectures"] == ["BertModel"]


@pytest.mark.parametrize(
    ("filename", "change", "message"),
    [
        ("2_Dense/config.json", {"activation_function": "theirs.Tanh"}, "theirs.Tanh"),
        ("2_Dense/config.json", {"module_input_name": "token_embeddings"}, "token_embeddings"),
        ("2_Dense/config.json", {"out_features": 5}, "2_Dense/linear"),
        ("2_Dense/model.safetensors", None, "pickle"),
        (
            "sentence_bert_config.json",
            {"tokenizer_args": {"strip_accents": True}},
            "tokenizer_args",
        ),
    ],
)
def test_what_is_not_built_in_is_refused(filename, change, message, tmp_path):
    path = save_sentence_model(tmp_path, after=[modules.Dense(16, 4)]) / filename
    if change:
        update(path, **change)
    else:
        path.rename(path.with_name("pytorch_model.bin"))
    with pytest.raises(mscl_jax.UserError, match=message):
        load(tmp_path).load_params()


def test_a_spec_that_was_stored_before_these_fields_is_the_plain_one(tiny_bert):
    spec = helpers.load_transformer(tiny_bert)[1]
    later = {"readout", "separator", "window"}
    assert spec_from_json({k: v for k, v in spec.to_json().items() if k not in later}) == spec
