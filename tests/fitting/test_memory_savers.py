"""Gradient caching, rematerialisation and sharding change what is stored, not what is learnt."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from mscl_jax.core.devices import data_mesh, put_weights
from mscl_jax.core.hardware import Chip
from mscl_jax.core.types import Prediction
from mscl_jax.fitting.frozen_encoder import cached
from mscl_jax.fitting.training.forward import forward
from mscl_jax.fitting.training.step import microbatch_loss
from mscl_jax.models.forward_pass import Vectorizer
from mscl_jax.networks.architectures import Single
from tests import helpers
from tests.helpers import assert_trees_close, make_trainer, microbatch, run_steps

KEY = jax.random.key(3)


def first_gradient(trainer):
    state = trainer.initial_state()
    arguments = state.params, state.objective_states, trainer.learner, microbatch(trainer), KEY, 0.0
    return jax.jit(jax.grad(microbatch_loss, has_aux=True))(*arguments)


@pytest.mark.parametrize(
    ("method", "encoder"),
    [
        ("scl_memory+mmd", "transformer"),
        pytest.param("cond_d+scl", "byte_cnn", marks=pytest.mark.slow),
        ("moe", "word_cnn"),
    ],
)
def test_chunks_give_the_whole_batchs_gradient(method, encoder, encoder_flags):
    # 14 rows in 3 chunks on 2 devices leave 4 rows of padding.
    whole = encoder_flags[encoder] | {
        "method": method,
        "encoder.dropout": 0,
        "train.batch_size": 14,
    }
    expected = first_gradient(make_trainer(whole))
    assert optax.tree.norm(expected[0]) > 0.1
    chunked = first_gradient(make_trainer(whole | {"train.chunk_size": 5}, devices=2))
    assert_trees_close(chunked, expected, atol=1e-5)


def test_the_queue_takes_each_whole_batch_once(encoder_flags):
    settings = {"encoder.dropout": 0, "train.batch_size": 6, "train.accumulation_steps": 2}
    whole = encoder_flags["word_cnn"] | settings | {"scl.memory_size": 30}
    state, losses = run_steps(make_trainer(whole | {"train.chunk_size": 2}), 2)
    expected, expected_losses = run_steps(make_trainer(whole), 2)
    assert state.objective_states["contrastive"].valid.sum() == 24
    assert_trees_close(state.objective_states, expected.objective_states, atol=1e-5)
    np.testing.assert_allclose(losses, expected_losses, atol=1e-5, rtol=0)


def test_with_dropout_both_passes_agree_and_match_plain_autodiff(encoder_flags, monkeypatch):
    trainer = make_trainer(encoder_flags["transformer"] | {"train.chunk_size": 8})
    learner, batch = trainer.learner, microbatch(trainer)
    params, seen, real_call = trainer.initial_state().params["model"], [], Single.__call__

    def coupled(z):
        return jnp.sin(z @ z.T).mean()

    def plain(params):
        features = []
        for chunk, key in enumerate(jax.random.split(KEY, 2)):
            tokens = jax.tree.map(lambda shards, at=chunk: shards[at, None], batch.tokens)
            domains, rngs = batch.domains[8 * chunk :][:8], {"dropout": key}
            features += [
                learner.model.apply({"params": params}, tokens, domains, rngs=rngs).features
            ]
        return coupled(jnp.concatenate(features))

    expected = jax.jit(jax.grad(plain))(params)

    def spying_call(self, tokens, domains):
        outputs = real_call(self, tokens, domains)
        jax.debug.callback(lambda z: seen.append(np.array(z)), outputs.features)
        return outputs

    monkeypatch.setattr(Single, "__call__", spying_call)
    cached = jax.jit(
        jax.value_and_grad(lambda p: coupled(forward(learner, p, batch, KEY).features))
    )
    assert_trees_close(cached(params)[1], expected, atol=1e-5)
    jax.effects_barrier()
    assert len(seen) == 4
    np.testing.assert_allclose(seen[:2], seen[:1:-1], atol=1e-6)

    undropped = learner.model.apply({"params": params}, batch.tokens, batch.domains).features
    assert abs(undropped - np.concatenate(seen[:2])).max() > 0.1


def test_rematerialising_keeps_the_gradient_and_the_dropout_masks(tiny_flags, tmp_path):
    helpers.save_tiny_model(tmp_path, "bert", num_hidden_layers=3)
    helpers.save_tiny_tokenizer(tmp_path)
    plain = tiny_flags | {"encoder.name": tmp_path}
    recomputed = first_gradient(make_trainer(plain | {"train.rematerialize": True}))
    assert_trees_close(recomputed, first_gradient(make_trainer(plain)), atol=1e-5)


@pytest.mark.parametrize(
    ("method", "encoder"),
    [("moe", "transformer"), ("cond", "byte_cnn")],
)
def test_sharding_splits_the_state_and_keeps_the_losses(method, encoder, encoder_flags):
    whole = encoder_flags[encoder] | {"method": method, "encoder.dropout": 0}
    state, losses = run_steps(make_trainer(whole | {"train.shard_parameters": True}, 4), 6)
    np.testing.assert_allclose(losses, run_steps(make_trainer(whole), 6)[1], atol=1e-5, rtol=0)
    assert share_on_one_device([state.params, state.optimizer_state]) < 0.3


def share_on_one_device(tree):
    leaves = jax.tree.leaves(tree)
    return sum(leaf.addressable_shards[0].data.size for leaf in leaves) / sum(
        x.size for x in leaves
    )


def test_loading_and_predicting_copy_no_whole_model_to_a_device(encoder_flags, monkeypatch):
    trainer = make_trainer(encoder_flags["transformer"] | {"train.shard_parameters": True}, 4)
    loaded, mesh = [], trainer.setup.mesh
    monkeypatch.setattr(
        "mscl_jax.fitting.training.trainer.put_weights",
        lambda *given: loaded.append(share_on_one_device(put := put_weights(*given))) or put,
    )
    bundle = trainer.bundle(trainer.initial_state().final_params)
    monkeypatch.setattr("mscl_jax.models.bundle.is_too_large_to_copy", lambda _, m: m.size > 1)
    split, whole = (bundle.on_host().on(either) for either in [mesh, data_mesh(1)])
    assert max(*loaded, *map(share_on_one_device, [bundle.params, split.params])) < 0.35
    texts = [row[0] for row in helpers.toy_rows()]
    np.testing.assert_allclose(*(b.predict(texts).features for b in [split, whole]), atol=1e-5)

    source, compute = trainer.encoder, trainer.setup.prediction_compute
    readers = Vectorizer(source, compute, mesh, True), Vectorizer(source, compute, data_mesh(1))
    np.testing.assert_allclose(
        *(read(source.tokenizer.encode(texts)) for read in readers), atol=1e-5
    )
    assert share_on_one_device(readers[0]._params) < 0.35


def test_frozen_reading_fills_every_chip(encoder_flags, monkeypatch):
    trainer = make_trainer(encoder_flags["transformer"], 8)
    monkeypatch.setattr(Chip, "of", lambda _: Chip("tpu"))
    batches = []

    def noting(model, mesh, params, tokens):
        batches.append(np.asarray(tokens.lengths).sum(axis=1))
        rows = tokens.lengths.size
        return Prediction(np.zeros((1, rows, 1)), np.zeros((rows, model.encoder_spec.vector_size)))

    monkeypatch.setattr("mscl_jax.models.forward_pass._predict", noting)
    monkeypatch.setattr("mscl_jax.fitting.vector_cache.Shelf.save", lambda *_: None)
    words = ["great", "poor", "fine", "awful", "very", "was", "it", "my"]
    cached(trainer.encoder, trainer.setup).vectors_of(
        map(" ".join, itertools.product(words, repeat=5))
    )
    assert np.mean(np.array(batches) > 0) > 0.9
