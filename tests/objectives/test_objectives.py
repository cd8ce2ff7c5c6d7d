"""Each loss, and its gradient, against a PyTorch loop that sees only the real rows."""

import itertools

import jax
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from mscl_jax.core.types import Batch, Outputs, Unlabelled
from mscl_jax.objectives.alignment import Coral, Mmd
from mscl_jax.objectives.centre import Centre
from mscl_jax.objectives.domain_head import Adversary, DomainHead, Gates
from mscl_jax.objectives.invariance import GroupDro, Irm, Vrex
from mscl_jax.objectives.risk import ExpertRisk, Risk
from mscl_jax.objectives.unlabelled import (
    FeatureDistillation,
    PoolAdversary,
    PseudoLabelCentre,
    SoftLabelRisk,
)

SEEDS = st.integers(0, 9999)


def draw(seed):
    rng = np.random.default_rng(seed)
    mask = rng.random(12) < rng.choice([0.3, 0.8, 1])
    mask[:2] = True
    batch = Batch(None, rng.integers(3, size=12), rng.integers(4, size=12), mask)
    values = rng.normal(size=(12, 5))
    return rng, batch, values, torch.tensor(values, requires_grad=True)


@jax.jit
def evaluate(objective, params, state, outputs, batch, progress=1.0):
    def loss(params, outputs):
        value, next_state, metrics = objective(params, state, outputs, batch, progress)
        return value, (next_state, metrics)

    (value, (next_state, metrics)), gradients = jax.value_and_grad(
        loss, (0, 1), has_aux=True, allow_int=True
    )(params, outputs)
    return value, *gradients, next_state, metrics


def assert_matches(loss, gradient, terms, leaf, reduce=torch.mean):
    expected = reduce(torch.stack(terms)) if terms else 0 * leaf.sum()
    expected.backward()
    np.testing.assert_allclose(loss, expected.item(), atol=1e-5)
    np.testing.assert_allclose(gradient, leaf.grad, atol=1e-5)


@given(SEEDS)
def test_cross_entropy(seed):
    _, batch, logits, leaf = draw(seed)
    loss, _, gradients, _, _ = evaluate(Risk(), None, None, Outputs(logits, None), batch)
    terms = [-leaf[row].log_softmax(0)[batch.labels[row]] for row in np.flatnonzero(batch.mask)]
    assert_matches(loss, gradients.logits, terms, leaf)


@given(SEEDS)
def test_expert_risk(seed):
    rng, batch, _, _ = draw(seed)
    logits, trains = rng.normal(size=(4, 12, 3)), np.arange(4)[:, None] == batch.domains
    leaf, labels = torch.tensor(logits, requires_grad=True), torch.tensor(batch.labels)
    outputs = Outputs(None, None, expert_logits=logits, expert_mask=trains)
    loss, _, gradients, _, _ = evaluate(ExpertRisk(), None, None, outputs, batch)
    terms = [
        functional.cross_entropy(leaf[expert][rows], labels[rows])
        for expert, rows in enumerate(trains & batch.mask)
        if rows.any()
    ]
    assert_matches(loss, gradients.expert_logits, terms, leaf, reduce=torch.sum)


@given(SEEDS)
def test_centre_loss_and_running_centres(seed):
    rng, batch, features, leaf = draw(seed)
    centres = rng.normal(size=(3, 5)) * np.array([[1], [1], [0]])  # The last class is still unseen.
    loss, _, gradients, moved, _ = evaluate(Centre(), None, centres, Outputs(None, features), batch)

    terms = [
        1 - functional.cosine_similarity(leaf[row], torch.tensor(centres[batch.labels[row]]), dim=0)
        for row in np.flatnonzero(batch.mask & (batch.labels < 2))
    ]
    assert_matches(loss, gradients.features, terms, leaf)
    for label, centre in enumerate(centres):
        rows = features[batch.mask & (batch.labels == label)]
        expected = 0.99 * centre + 0.01 * rows.mean(0) if len(rows) else centre
        np.testing.assert_allclose(moved[label], expected, atol=1e-6)


@given(SEEDS)
def test_mmd(seed):
    _, batch, features, leaf = draw(seed)
    loss, _, gradients, _, _ = evaluate(Mmd(), None, None, Outputs(None, features), batch)

    real = features[batch.mask]
    bandwidth = np.median([((a - b) ** 2).sum() for a, b in itertools.combinations(real, 2)])

    def mean_kernel(pairs):
        return torch.stack([(-(a - b).square().sum() / bandwidth).exp() for a, b in pairs]).mean()

    groups = [list(leaf[batch.mask & (batch.domains == domain)]) for domain in range(4)]
    terms = [
        mean_kernel(itertools.combinations(left, 2))
        + mean_kernel(itertools.combinations(right, 2))
        - 2 * mean_kernel(itertools.product(left, right))
        for left, right in itertools.combinations([g for g in groups if len(g) > 1], 2)
    ]
    assert_matches(loss, gradients.features, terms, leaf)


@pytest.mark.parametrize(
    ("objective", "has_private", "reads", "factor"),
    [
        (DomainHead(), False, "features", 1),
        (DomainHead(), True, "private", 1),
        (Adversary(), True, "features", -1),
        (Adversary(warmup=0.4), False, "features", -0.25),
        (Adversary(warmup=0.05), False, "features", -1),
    ],
)
def test_domain_heads(objective, has_private, reads, factor):
    rng, batch, values, leaf = draw(1)
    head = {"kernel": rng.normal(size=(5, 4)), "bias": rng.normal(size=4)}
    vectors = {
        "features": values * 0,
        "private": values * 0 if has_private else None,
        reads: values,
    }
    outputs = Outputs(None, **vectors)
    loss, head_gradients, gradients, _, metrics = evaluate(
        objective, head, None, outputs, batch, 0.1
    )

    kernel = torch.tensor(head["kernel"], requires_grad=True)
    logits = (leaf @ kernel + torch.tensor(head["bias"]))[batch.mask]
    domains = torch.tensor(batch.domains[batch.mask])
    terms = [functional.cross_entropy(logits, domains)]
    assert_matches(loss, getattr(gradients, reads) / factor, terms, leaf)
    np.testing.assert_allclose(head_gradients["kernel"], kernel.grad, atol=1e-5)
    assert metrics["accuracy"] == pytest.approx((logits.argmax(1) == domains).float().mean().item())


@pytest.mark.parametrize("objective", [Risk(), Centre(), Mmd()], ids=lambda o: o.name)
@pytest.mark.parametrize("is_real", [False, True])
def test_empty_and_constant_microbatches_stay_finite(objective, is_real):
    batch, zeros = draw(0)[1].replace(mask=np.full(12, is_real)), np.zeros((12, 5))
    result = evaluate(objective, None, np.ones((3, 5)), Outputs(zeros, zeros), batch)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(result))
    assert is_real or result[0] == 0


def rows_by_domain(batch, at_least=1):
    groups = [np.flatnonzero(batch.mask & (batch.domains == domain)) for domain in range(4)]
    return [rows for rows in groups if len(rows) >= at_least]


def risk(logits, labels, rows):
    return functional.cross_entropy(logits[rows], torch.tensor(labels[rows]))


@given(SEEDS)
def test_coral(seed):
    _, batch, features, leaf = draw(seed)
    loss, _, gradients, _, _ = evaluate(Coral(), None, None, Outputs(None, features), batch)
    terms = [
        (a.mean(0) - b.mean(0)).square().mean() + (a.T.cov() - b.T.cov()).square().mean()
        for a, b in itertools.combinations([leaf[rows] for rows in rows_by_domain(batch, 2)], 2)
    ]
    assert_matches(loss, gradients.features, terms, leaf)


@given(SEEDS)
def test_irm(seed):
    _, batch, logits, leaf = draw(seed)
    loss, _, gradients, _, _ = evaluate(Irm(), None, None, Outputs(logits, None), batch)
    scale, terms = torch.ones((), requires_grad=True, dtype=torch.float64), []
    for rows in rows_by_domain(batch, 2):
        slopes = [
            torch.autograd.grad(risk(scale * leaf, batch.labels, [row]), scale, create_graph=True)
            for row in rows
        ]
        terms.append(
            torch.stack([a * b for (a,), (b,) in itertools.combinations(slopes, 2)]).mean()
        )
    assert_matches(loss, gradients.logits, terms, leaf)


@given(SEEDS)
def test_vrex_and_its_warm_up(seed):
    _, batch, logits, leaf = draw(seed)
    objective, outputs = Vrex(50.0, warmup=0.5), Outputs(logits, None)
    loss, _, gradients, _, _ = evaluate(objective, None, None, outputs, batch, 0.5)
    risks = [risk(leaf, batch.labels, rows) for rows in rows_by_domain(batch)]
    assert_matches(loss, gradients.logits, risks, leaf, lambda risks: risks.var(correction=0))
    early = evaluate(objective, None, None, outputs, batch, 0.49)[0]
    assert 50 * early == pytest.approx(float(loss), abs=1e-6)


@given(SEEDS)
def test_group_dro(seed):
    rng, batch, logits, leaf = draw(seed)
    before, objective = rng.dirichlet(np.ones(4)), GroupDro(step_size=0.3)
    loss, _, gradients, state, _ = evaluate(
        objective, None, np.log(before), Outputs(logits, None), batch
    )
    risks, weights = {}, before.copy()
    for rows in rows_by_domain(batch):
        risks[domain := batch.domains[rows[0]]] = risk(leaf, batch.labels, rows)
        weights[domain] *= np.exp(0.3 * risks[domain].item())
    weights /= weights.sum()
    terms = [weights[domain] * value for domain, value in risks.items()]
    assert_matches(loss, gradients.logits, terms, leaf, torch.sum)
    np.testing.assert_allclose(jax.nn.softmax(state), weights, atol=1e-6)


@given(SEEDS)
def test_gates(seed):
    _, batch, logits, leaf = draw(seed)
    outputs = Outputs(None, None, gate_logits=np.stack([logits, 2 * logits]))
    loss, _, gradients, _, _ = evaluate(Gates(), None, None, outputs, batch)
    terms = [risk(scale * leaf, batch.domains, batch.mask) for scale in [1, 2]]
    first, second = gradients.gate_logits
    assert_matches(loss, first + 2 * second, terms, leaf, torch.sum)


def draw_with_unlabelled(seed):
    rng, batch, values, leaf = draw(seed)
    is_unlabelled, has_guess = ~batch.mask & (rng.random(12) < 0.8), rng.random((12, 1)) < 0.7
    guesses = rng.dirichlet(np.ones(5), 12) * has_guess
    rows = Unlabelled(is_unlabelled, rng.integers(2, size=12), guesses, rng.normal(size=(12, 3)))
    return rng, batch.replace(unlabelled=rows), values, leaf


@given(SEEDS)
def test_distillation(seed):
    _, batch, logits, leaf = draw_with_unlabelled(seed)
    objective, rows = SoftLabelRisk(temperature=3.0), batch.unlabelled
    loss, _, gradients, _, _ = evaluate(objective, None, None, Outputs(logits, None), batch)
    terms = [
        9 * functional.cross_entropy(leaf[row] / 3, torch.tensor(rows.soft_labels[row]))
        for row in np.flatnonzero(rows.mask & (rows.soft_labels.sum(1) > 0))
    ]
    assert_matches(loss, gradients.logits, terms, leaf)


@given(SEEDS)
def test_feature_distillation(seed):
    rng, batch, features, leaf = draw_with_unlabelled(seed)
    head = {"kernel": rng.normal(size=(5, 3)), "bias": rng.normal(size=3)}
    outputs = Outputs(None, features)
    loss, _, gradients, _, _ = evaluate(FeatureDistillation(size=3), head, None, outputs, batch)
    mapped = leaf.tanh() @ torch.tensor(head["kernel"]) + torch.tensor(head["bias"])
    frozen = torch.tensor(batch.unlabelled.features)
    terms = [
        torch.cosine_similarity(mapped[i], frozen[j], 0)
        - torch.cosine_similarity(mapped[i], frozen[i], 0)
        for i, j in itertools.permutations(np.flatnonzero(batch.unlabelled.mask), 2)
    ]
    assert_matches(loss, gradients.features, terms, leaf)


@given(SEEDS)
def test_centres_take_labels_and_pseudo_labels(seed):
    rng, batch, features, leaf = draw_with_unlabelled(seed)
    centres, rows = rng.normal(size=(5, 5)), batch.unlabelled
    outputs = Outputs(None, features)
    loss, _, gradients, _, _ = evaluate(PseudoLabelCentre(), None, centres, outputs, batch)
    labels = {row: batch.labels[row] for row in np.flatnonzero(batch.mask)} | {
        row: rows.soft_labels[row].argmax()
        for row in np.flatnonzero(rows.mask & (rows.soft_labels.sum(1) > 0))
    }
    terms = [
        1 - torch.cosine_similarity(leaf[row], torch.tensor(centres[label]), 0)
        for row, label in labels.items()
    ]
    assert_matches(loss, gradients.features, terms, leaf)


@given(SEEDS)
def test_the_adversary_has_a_class_for_each_pool_and_each_source(seed):
    rng, batch, features, leaf = draw_with_unlabelled(seed)
    head = {"kernel": rng.normal(size=(5, 6)), "bias": np.zeros(6)}
    outputs = Outputs(None, features)
    loss, _, gradients, _, _ = evaluate(PoolAdversary(pools=2), head, None, outputs, batch)
    logits = leaf @ torch.tensor(head["kernel"])
    terms = [risk(logits, 2 + batch.domains, [row]) for row in np.flatnonzero(batch.mask)] + [
        risk(logits, batch.unlabelled.pools, [row]) for row in np.flatnonzero(batch.unlabelled.mask)
    ]
    assert_matches(loss, -gradients.features, terms, leaf)
