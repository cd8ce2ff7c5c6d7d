import dataclasses
import itertools
import re
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mscl_jax.core.hardware import Chip
from mscl_jax.encoders.compute import Compute
from mscl_jax.fitting.training import loss_scale
from mscl_jax.fitting.training.loss_scale import LossScale
from mscl_jax.fitting.training.step import train_step
from mscl_jax.ops import attention
from tests import helpers
from tests.helpers import (
    OWN_OBJECTIVE,
    assert_trees_close,
    last_state,
    load_transformer,
    logged,
    make_trainer,
    random_texts,
    run_steps,
)


@pytest.mark.parametrize(
    ("platform", "capability", "dtype"),
    [
        ("cpu", None, "float32"),
        ("tpu", None, "bfloat16"),
        ("gpu", "6.0", "float32"),
        ("gpu", "7.0", "float16"),
        ("gpu", "7.5", "float16"),
        ("gpu", "8.0", "bfloat16"),
        ("gpu", "12.0", "bfloat16"),
        ("gpu", "gfx90a", "float32"),
    ],
)
def test_the_precision_suits_the_device(platform, capability, dtype):
    device = types.SimpleNamespace(platform=platform, compute_capability=capability)
    assert Chip.of(device).fastest_dtype == dtype


@pytest.mark.parametrize("encoder", ["transformer", "word_cnn"])
def test_half_precision_tracks_float32_and_keeps_a_float32_state(encoder, encoder_flags, tmp_path):
    flags = encoder_flags[encoder] | {"train.max_steps": 20}
    if encoder == "word_cnn":  # A small vocabulary would be looked up, in float32, not convolved.
        rows = [[f"a{n} b{n} c{n} {t}", *rest] for n, (t, *rest) in enumerate(helpers.toy_rows())]
        flags["data.path"] = helpers.write_csv(tmp_path / "rich.csv", rows)
    expected_state, expected = run_steps(make_trainer(flags), 20)
    for dtype, tolerance in [("bfloat16", 1e-2), ("float16", 2e-3)]:
        trainer = make_trainer(flags | {"train.precision": dtype})
        state, losses = run_steps(trainer, 20)
        assert 0 < abs(np.subtract(losses, expected)).max() < tolerance
        alike = jax.tree.map(lambda a, b: jax.typeof(a) == jax.typeof(b), state, expected_state)
        assert jax.tree.all(alike)


def test_an_overflow_is_skipped_and_training_recovers(encoder_flags):
    trainer = make_trainer(encoder_flags["transformer"] | {"train.precision": "float16"})
    state, _ = run_steps(trainer, 2)
    planted = state.loss_scale.replace(scale=state.loss_scale.scale * 0 + 2**24)
    before = jax.tree.map(np.array, state := state.replace(loss_scale=planted))

    state, metrics = trainer.step(state, 2)
    assert (state.step, state.loss_scale.scale, metrics["overflows"]) == (3, 2**23, 1)
    assert_trees_close(state.replace(step=before.step, loss_scale=before.loss_scale), before, 0)

    for step in range(3, 12):
        state, metrics = trainer.step(state, step)
    assert metrics["overflows"] == 0 and np.isfinite(metrics["gradient_norm"])
    kernels = [s.params["model"]["classifier"]["kernel"] for s in [state, before]]
    assert 0 < abs(kernels[0] - kernels[1]).max() < 1


def test_the_scale_grows_after_a_long_calm_and_stays_in_bounds():
    def after(outcomes):
        return jax.lax.scan(lambda s, ok: (s.after(ok), None), LossScale.initial(), outcomes)[0]

    calm = np.ones(loss_scale.GROWTH_INTERVAL, bool)
    assert (after(calm[1:]).scale, after(calm).scale) == (2**16, 2**17)
    assert after(np.r_[calm[1:], False, calm[1:]]).scale == 2**15
    assert (after(~calm).scale, after(np.tile(calm, 20)).scale) == (1, 2**24)


def test_the_scale_survives_a_resume_and_skipped_steps_are_logged(encoder_flags, tmp_path):
    # So heavy a loss overflows until the scale has fallen.
    flags = encoder_flags["transformer"] | {"train.precision": "float16", "scl.weight": 300}
    folder = helpers.assert_resumes_exactly(flags, tmp_path, stop_at=4)
    rows = logged(folder)
    assert rows[0] == {"step": 2, "loss_scale": 49152, "skipped": 1}
    assert rows[-1]["skipped"] == 0 and np.isfinite(rows[-1]["loss"])
    skipped = 2 * sum(row["skipped"] for row in rows)
    assert last_state(folder, flags).loss_scale.scale == 2 ** (16 - skipped)


def test_a_long_run_of_overflows_stops_training(encoder_flags, tmp_path, capsys):
    config = tmp_path / "diverging.py"
    config.write_text(OWN_OBJECTIVE.read_text().replace("weight=0.1", "weight=0.1, limit=32"))
    settings = {"train.precision": "float16", "train.max_steps": 50, "train.checkpoint_every": 0}
    flags = encoder_flags["word_cnn"] | settings | {"train.eval_every": 50}
    assert helpers.train(tmp_path / "run", flags, config) == 1
    assert "overflows in a row, the gradient is not finite at step 32" in capsys.readouterr().err


def test_fused_attention_gives_the_plain_result(tiny_bert, monkeypatch):
    kernels, fused = [], jax.nn.dot_product_attention

    def spy(*arguments, implementation, **options):
        kernels.append(implementation)
        return fused(*arguments, implementation=implementation, **options)

    monkeypatch.setattr(jax.nn, "dot_product_attention", spy)
    _, spec, params = load_transformer(tiny_bert, dropout=0)
    tokens, is_real = helpers.packed(random_texts([9, 0, 33, 1]), 2), np.array([0, 2, 3])

    def run(kernel):
        encoder = dataclasses.replace(spec, compute=Compute(attention_kernel=kernel)).build()
        return helpers.with_gradient(
            lambda p: encoder.apply({"params": p}, tokens)[is_real], params
        )

    assert_trees_close(run("xla"), run(None), atol=1e-5)
    assert kernels == ["xla"]  # The last layer has one query, and is not fused.


def test_a_kernel_that_is_missing_or_wrong_is_not_used(monkeypatch):
    assert attention.kernel_agrees("xla", "bfloat16", 24, 8)
    assert not attention.kernel_agrees("cudnn", "bfloat16", 24, 8)

    def ignoring_lengths(queries, keys, values, is_token, kernel):
        return attention.attend(queries, keys, values, jnp.ones_like(is_token))

    monkeypatch.setattr(attention, "attend_fused", ignoring_lengths)
    assert not attention.kernel_agrees("xla", "bfloat16", 16, 8)


@pytest.mark.parametrize(
    ("encoder", "dtype", "platform", "products"),
    # Every product within the encoder, forwards and backwards.
    [("transformer", "float16", "cuda", 22), ("byte_cnn", "bfloat16", "tpu", 1)],
)
def test_an_accelerator_gets_half_precision_products(
    encoder, dtype, platform, products, encoder_flags
):
    trainer = make_trainer(encoder_flags[encoder] | {"train.precision": dtype})
    traced = jax.jit(train_step).trace(
        trainer.learner, trainer.compiled.abstract_state, trainer.batches[0]
    )
    lines = traced.lower(lowering_platforms=(platform,)).as_text().splitlines()
    halved = [
        line for line in lines if re.search("dot_general|convolution", line) and "f16>" in line
    ]
    operands = [re.findall(r"x(b?f\d+)>", line.rpartition("->")[0]) for line in halved]
    assert len(halved) == products
    assert {*itertools.chain(*operands)} == {{"float16": "f16", "bfloat16": "bf16"}[dtype]}
