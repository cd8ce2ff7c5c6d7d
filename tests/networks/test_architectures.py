"""Who gets which gradient through the whole step, and how predictions are put together."""

import jax
import numpy as np
import optax
import pytest
from flax import struct
from scipy import special, stats
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

from mscl_jax.core.devices import data_mesh
from mscl_jax.fitting.training.state import initial_state
from mscl_jax.fitting.training.step import train_step
from mscl_jax.models.bundle import Bundle
from tests import helpers
from tests.helpers import assert_trees_close, make_trainer, microbatch


class Recorder(struct.PyTreeNode):
    """An optimizer whose state is the last gradient."""

    def chain(self, *_, **__):
        return optax.GradientTransformation(optax.tree.zeros_like, lambda g, *_, **__: (g, g))


def step_gradients(trainer):
    """The starting parameters, and a function from batches to the gradient that a step applies."""
    learner = trainer.learner.replace(optimizer=Recorder())
    state = jax.jit(initial_state)(learner, trainer.encoder.load_params())
    step = jax.jit(lambda learner, batches: train_step(learner, state, batches)[0].optimizer_state)
    return state.params, lambda batches, **changes: step(learner.replace(**changes), batches)


@pytest.mark.parametrize(
    ("method", "encoder", "shared"),
    [("adv", "transformer", "encoder"), ("gen_dg", "byte_cnn", "shared")],
)
def test_the_encoder_gets_minus_lambda_times_the_domain_gradient(
    method, encoder, shared, encoder_flags
):
    settings = {"method": method, "encoder.dropout": 0, "domain.adversarial_weight": 0.3}
    trainer = make_trainer(encoder_flags[encoder] | settings)
    (params, gradients_of), batch = step_gradients(trainer), microbatch(trainer)
    # The other objectives get weight 0, so that their rounding errors stay out of it.
    alone = [
        o if o.name == "adversary" else o.replace(weight=0.0) for o in trainer.learner.objectives
    ]
    gradients = gradients_of(trainer.batches[0], objectives=tuple(alone))

    def plain_domain_loss(model_params, head):
        z = trainer.learner.model.apply(
            {"params": model_params}, batch.tokens, batch.domains
        ).features
        return -jax.nn.log_softmax(z @ head["kernel"] + head["bias"])[
            np.arange(16), batch.domains
        ].mean()

    plain = jax.jit(jax.grad(plain_domain_loss, (0, 1)))
    of_model, of_head = plain(params["model"], params["objectives"]["adversary"])
    assert optax.tree.norm(of_model[shared]) > 1e-3
    assert_trees_close(gradients["model"], optax.tree.scale(-0.3, of_model), atol=1e-7, rtol=1e-4)
    assert_trees_close(
        gradients["objectives"]["adversary"], optax.tree.scale(0.3, of_head), atol=1e-7
    )


@pytest.mark.parametrize("encoder", ["transformer", "byte_cnn", "word_cnn"])
@pytest.mark.parametrize(
    ("settings", "common", "stack", "expected"),
    [
        ({"method": "cond_d"}, "shared", "private", np.eye(3)),
        ({"method": "moe"}, "encoder", "experts", 1 - np.eye(3)),
        ({"method": "moe", "model.expert_domains": "own"}, "encoder", "experts", np.eye(3)),
    ],
    ids=["cond", "moe", "moe own"],
)
def test_each_copy_learns_from_exactly_its_domains(
    encoder, settings, common, stack, expected, encoder_flags
):
    trainer = make_trainer(encoder_flags[encoder] | settings)
    (_, gradients_of), batches = step_gradients(trainer), trainer.batches[0]
    for domain in range(3):
        gradients = gradients_of(batches.replace(mask=batches.domains == domain))["model"]
        assert optax.tree.norm(gradients[common]) > 0
        np.testing.assert_array_equal(
            jax.vmap(optax.tree.norm)(gradients[stack]) > 0, expected[domain]
        )


def training_outputs(bundle, texts, domain):
    encoded = bundle.tokenizer.encode(texts)
    tokens = helpers.packed(np.split(encoded.ids, encoded.starts[1:]))
    params = jax.device_get(bundle.params)
    return jax.jit(bundle.model.apply)({"params": params}, tokens, np.full(len(texts), domain))


def test_least_entropy_inference_picks_what_a_loop_picks(encoder_flags, tmp_path):
    flags = encoder_flags["word_cnn"] | {"method": "cond", "model.domain_choice": "per_set"}
    assert helpers.train(tmp_path, flags) == 0
    bundle = Bundle.load(tmp_path).on(data_mesh(1))
    texts, labels, _ = zip(*[row for row in helpers.toy_rows() if row[2] == "toys"], strict=True)
    truth = np.array(labels) == "good"
    each = [special.softmax(training_outputs(bundle, texts, k).logits, axis=1) for k in range(3)]
    choices = [min(range(3), key=lambda k: stats.entropy(each[k][row])) for row in range(40)]
    assert len(set(choices)) > 1
    expected = {
        "per_text": np.array([each[k][row] for row, k in enumerate(choices)]),
        "per_set": min(each, key=lambda p: stats.entropy(p, axis=1).sum()),
        "oracle": max(each, key=lambda p: (p.argmax(1) == truth).mean()),
    }

    scores = helpers.results(tmp_path)["targets"]["toys"]
    expected = {k: special.softmax(np.log(p) / bundle.temperature, 1) for k, p in expected.items()}
    for rule, probabilities in expected.items():
        loss = -np.log(probabilities[np.arange(40), truth.astype(int)]).mean()
        assert scores["domain_choices"][rule]["loss"] == pytest.approx(loss, abs=1e-6)
    assert scores["loss"] == scores["domain_choices"]["per_set"]["loss"]
    np.testing.assert_allclose(
        np.exp(bundle.predict(texts).log_probabilities), expected["per_set"], atol=1e-6
    )


def test_experts_predict_their_mean_probability(encoder_flags):
    trainer = make_trainer(
        encoder_flags["word_cnn"] | {"method": "moe", "train.learning_rate": 0.1}
    )
    params = helpers.run_steps(trainer, 4)[0].params["model"]
    bundle, texts = (
        Bundle(trainer.learner.model, params, trainer.encoder.tokenizer),
        ["great", "a poor doll"],
    )
    outputs = training_outputs(bundle, texts, domain=0)
    members = special.softmax([outputs.logits, *outputs.expert_logits], axis=-1)
    np.testing.assert_allclose(
        np.exp(bundle.predict(texts).log_probabilities), members.mean(0), atol=1e-6
    )


@pytest.mark.slow
def test_the_adversary_hides_a_planted_domain_shortcut(encoder_flags, tmp_path):
    # A word gives away the domain, and the domain mostly gives away the label.
    common = {"books": "good", "films": "bad"}
    rows = helpers.toy_rows(per_domain=400)
    rows = [r for i, r in enumerate(rows) if r[2] in common and (r[1] == common[r[2]] or i % 8 < 2)]
    flags = encoder_flags["word_cnn"] | {
        "data.path": helpers.write_csv(tmp_path / "shortcut.csv", rows),
        "data.target": "",
        "encoder.dropout": 0,
        "cnn.widths": "1",
        "model.projection_size": 8,
        "train.batch_size": 40,
        "train.max_steps": 600,
        "domain.adversarial_weight": 0.03,
    }
    fresh = [row for row in helpers.toy_rows(per_domain=150, seed=1) if row[2] in common]
    texts, labels, domains = zip(*fresh, strict=True)

    def probe_and_task_accuracy(method, seed):
        trainer = make_trainer(flags | {"method": method, "seed": seed})
        params = helpers.run_steps(trainer, 600)[0].params["model"]
        bundle = Bundle(trainer.learner.model, params, trainer.encoder.tokenizer)
        outputs = training_outputs(bundle, texts, domain=0)
        probe = cross_val_score(LogisticRegression(), np.asarray(outputs.features), domains).mean()
        return probe, (outputs.logits.argmax(1) == (np.array(labels) == "good")).mean()

    # The game oscillates, so one run says little.
    (plain_probe, _), (adversarial_probe, accuracy) = (
        np.mean([probe_and_task_accuracy(method, seed) for seed in range(3)], axis=0)
        for method in ["erm", "adv"]
    )
    assert adversarial_probe < plain_probe - 0.1
    assert accuracy > 0.9
