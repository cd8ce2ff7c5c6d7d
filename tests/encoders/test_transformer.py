import dataclasses

import jax
import numpy as np
import pytest
import torch
import transformers
from flax import traverse_util

from mscl_jax.core.errors import UserError
from mscl_jax.encoders import pretrained
from mscl_jax.encoders.base import EncoderRequest, configure_encoder
from mscl_jax.encoders.compute import Compute
from mscl_jax.encoders.config import EncoderConfig
from mscl_jax.encoders.readouts import Mean
from tests.helpers import (
    DEBERTA,
    MODERNBERT,
    assert_trees_close,
    load_transformer,
    packed,
    padded,
    random_texts,
    save_tiny_model,
    unpacked,
    with_gradient,
)
from tests.helpers.plain_forms import plain_hidden_states

REAL_TEXTS = [
    "The blender died after two weeks, and customer service never answered my e-mails.",
    "Großartig! 素晴らしい 🙂",
    "",
    "Far too long to fit. " * 20,
]


def assert_matches_pytorch(name, spec, params, texts):
    model = transformers.AutoModel.from_pretrained(name, dtype=torch.float32).eval()
    ids, mask = padded(texts, model.config.pad_token_id)
    probe = np.random.default_rng(1).normal(size=(len(texts), spec.hidden_size)).astype(np.float32)
    expected = model(torch.tensor(ids), torch.tensor(mask)).last_hidden_state
    (expected[:, 0] * torch.tensor(probe)).mean().backward()

    encoder, tokens = spec.build(), packed(texts, shards=2)
    hidden = jax.jit(lambda p: encoder.apply({"params": p}, tokens, method="hidden_states"))(params)
    hidden = np.concatenate(unpacked(tokens, hidden))
    np.testing.assert_allclose(hidden, expected.detach().numpy()[mask], atol=1e-4, rtol=0)

    gradients = jax.jit(jax.grad(lambda p: (encoder.apply({"params": p}, tokens) * probe).mean()))
    theirs = {k: p.grad.numpy() for k, p in model.named_parameters() if "pooler" not in k}
    for path, ours in traverse_util.flatten_dict(gradients(params)).items():
        ours = np.asarray(ours).T if path[-1] == "kernel" else np.asarray(ours)
        reference = theirs.pop(spec.checkpoint_name(path))
        assert (abs(ours - reference) <= 1e-6 + 1e-3 * abs(reference)).all(), path
    assert not theirs


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("bert", {}),
        ("distilbert", {}),
        ("roberta", {"type_vocab_size": 1}),
        ("xlm-roberta", {"type_vocab_size": 1}),
        ("modernbert", MODERNBERT),
        ("deberta-v2", DEBERTA),
        ("mpnet", {}),
        ("bert", {"hidden_act": "gelu_new", "layer_norm_eps": 1e-3, "num_hidden_layers": 1}),
        ("distilbert", {"activation": "relu", "sinusoidal_pos_embds": True, "n_layers": 1}),
    ],
)
def test_tiny_models_match_pytorch(family, settings, tmp_path):
    save_tiny_model(tmp_path, family, head="AutoModelForMaskedLM", **settings)
    _, spec, params = load_transformer(tmp_path)
    assert_matches_pytorch(tmp_path, spec, params, random_texts([40, 1, 17, 5]))


@pytest.mark.hub
@pytest.mark.parametrize(
    "name",
    [
        "distilbert/distilbert-base-uncased",
        "FacebookAI/roberta-base",
        "FacebookAI/xlm-roberta-base",
        "cross-encoder/nli-deberta-v3-small",
        "sentence-transformers/all-mpnet-base-v2",
    ],
)
def test_real_models_and_tokenizers_match_pytorch(name):
    config, spec, params = load_transformer(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    texts = tokenizer(REAL_TEXTS, truncation=True, max_length=40)["input_ids"]
    ours = pretrained.load_tokenizer(config, spec).encode(REAL_TEXTS)
    assert [ids.tolist() for ids in np.split(ours.ids, ours.starts[1:])] == texts
    assert_matches_pytorch(name, spec, params, texts)


@pytest.mark.hub
def test_the_real_modernbert_matches_pytorch_beyond_its_local_window():
    name = "answerdotai/ModernBERT-base"
    _, spec, params = load_transformer(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    texts = [" ".join(REAL_TEXTS), REAL_TEXTS[0]]
    ids = tokenizer(texts)["input_ids"]
    ours = pretrained.load_tokenizer(EncoderConfig(name, max_length=400), spec).encode(texts)
    assert ours.ids.tolist() == ids[0] + ids[1] and len(ids[0]) > 2 * spec.reach + 1

    padded_ids, mask = padded(ids, tokenizer.pad_token_id)
    with torch.no_grad():
        model = transformers.AutoModel.from_pretrained(name, dtype=torch.float32).eval()
        expected = model(torch.tensor(padded_ids), torch.tensor(mask)).last_hidden_state
    tokens = packed(ids)
    hidden = jax.jit(lambda p: spec.build().apply({"params": p}, tokens, method="hidden_states"))
    errors = abs(np.concatenate(unpacked(tokens, hidden(params))) - expected.numpy()[mask])
    # A few tokens magnify rounding. There, PyTorch's own attention kernels differ by 2e-3.
    assert np.quantile(errors.max(axis=1), 0.95) <= 1e-4 and errors.max() <= 1e-2


def test_modernbert_gives_the_same_gradients_when_its_layers_are_scanned(tmp_path):
    save_tiny_model(tmp_path, "modernbert", **MODERNBERT)
    _, spec, params = load_transformer(tmp_path)
    tokens = packed(random_texts([19, 0, 4]))

    def encode(spec):
        return with_gradient(lambda p: spec.build().apply({"params": p}, tokens), params)

    scanned = dataclasses.replace(spec, compute=Compute(rematerialize=True))
    assert_trees_close(encode(scanned), encode(spec), atol=1e-5)


def test_mean_pooling_averages_the_real_tokens(tiny_bert):
    _, spec, params = load_transformer(tiny_bert)
    texts, pooled = random_texts([9, 1, 0, 30]), dataclasses.replace(spec, readout=Mean())
    ids, mask = padded([text for text in texts if text], 0)
    tokens, weights = packed(texts, 2), mask / mask.sum(axis=1, keepdims=True)
    tuned = with_gradient(
        lambda p: pooled.build().apply({"params": p}, tokens)[np.array([0, 1, 3])], params
    )
    plain = with_gradient(
        lambda p: (plain_hidden_states(spec, p, ids, mask) * weights[..., None]).sum(axis=1), params
    )
    assert_trees_close(tuned, plain, atol=1e-5)


@pytest.mark.parametrize(("lengths", "shards"), [([9, 0, 33, 1, 0, 0], 3), ([32, 32], 1)])
def test_the_tuned_path_matches_the_plain_one(lengths, shards, tiny_bert):
    _, spec, params = load_transformer(tiny_bert)
    texts, is_real = random_texts(lengths), np.array(lengths) > 0
    tokens = packed(texts, shards)
    ids, mask = padded([text for text in texts if text], 0)

    tuned = with_gradient(lambda p: spec.build().apply({"params": p}, tokens)[is_real], params)
    plain = with_gradient(lambda p: plain_hidden_states(spec, p, ids, mask)[:, 0], params)
    assert_trees_close(tuned, plain, atol=1e-5)


def test_a_routed_text_meets_its_own_copy_of_the_weights(tiny_bert):
    _, spec, params = load_transformer(tiny_bert)
    stacked = jax.tree.map(lambda value: np.stack([value, value * 0.8, value * 1.2]), params)
    texts, copies = random_texts([9, 3, 14, 1]), np.array([2, 0, 2, 1])
    ids, mask = padded(texts, 0)

    def plain(stacked):
        every = jax.vmap(lambda p: plain_hidden_states(spec, p, ids, mask)[:, 0])(stacked)
        return every[copies, np.arange(4)]

    routed = with_gradient(lambda p: spec.encode_routed(p, packed(texts, 2), copies, None), stacked)
    assert_trees_close(routed, with_gradient(plain, stacked), atol=1e-5)


def test_dropout_needs_a_key_and_a_rate(tiny_bert):
    tokens = packed(random_texts([9, 4]))

    def encode(rate, seed):
        _, spec, params = load_transformer(tiny_bert, rate)
        rngs = {} if seed is None else {"dropout": jax.random.key(seed)}
        return jax.jit(spec.build().apply)({"params": params}, tokens, rngs=rngs)

    np.testing.assert_array_equal(encode(0.0, seed=1), encode(0.1, seed=None))
    assert abs(encode(0.1, seed=1) - encode(0.1, seed=2)).max() > 0.1


@pytest.mark.parametrize(("family", "settings"), [("bert", {}), ("modernbert", MODERNBERT)])
def test_a_middle_layer_is_read_and_nothing_above_it_is_kept(family, settings, tmp_path):
    save_tiny_model(tmp_path, family, **settings | {"num_hidden_layers": 3})
    config = EncoderConfig(str(tmp_path), max_length=40, layer=2)
    spec, texts = configure_encoder(EncoderRequest(config)), random_texts([9, 30])
    params = pretrained.load_params(config.checkpoint, spec)
    assert params.keys() == {"embeddings", "layer_0", "layer_1"}

    model, (ids, mask) = transformers.AutoModel.from_pretrained(tmp_path).eval(), padded(texts, 0)
    states = model(torch.tensor(ids), torch.tensor(mask), output_hidden_states=True).hidden_states
    expected = getattr(model, "final_norm", lambda state: state)(states[2])[:, 0]
    found = jax.jit(spec.build().apply)({"params": params}, packed(texts))
    np.testing.assert_allclose(found, expected.detach(), atol=1e-5)
    with pytest.raises(UserError, match="has 3 layers"):
        configure_encoder(EncoderRequest(dataclasses.replace(config, layer=4)))
