"""A queue that is longer than the training set holds each text several times."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch

from mscl_jax import Batch, Outputs, TaskSpec
from mscl_jax.objectives.supcon import SupCon
from tests import helpers


def test_a_masked_copy_is_neither_a_positive_nor_a_contrast():
    rng, objective = np.random.default_rng(0), SupCon(memory_size=12, mask_copies=True)
    _, queue = objective.init(None, TaskSpec(("a", "b"), ()), Outputs(None, np.zeros((1, 4))))
    ids, features = rng.integers(5, size=(3, 6), dtype="i"), rng.normal(size=(3, 6, 4)).astype("f")
    for own, vectors in zip(ids, features, strict=True):
        batch = Batch(None, own % 2, None, np.ones(6, bool), text_ids=own)
        loss, queue, metrics = objective(None, queue, Outputs(None, vectors), batch, 0)

    units, losses, sizes = (
        torch.nn.functional.normalize(torch.tensor(features).flatten(0, 1)),
        [],
        [],
    )
    for anchor, own in zip(units[-6:], ids[-1], strict=True):
        is_other = ids.ravel() != own
        scores = (units[is_other] @ anchor / 0.2).log_softmax(0)
        losses.append(-0.2 * scores[ids.ravel()[is_other] % 2 == own % 2].mean().item())
        sizes.append(is_other.sum())
    assert [loss, metrics["contrast_size"]] == pytest.approx(
        [np.mean(losses), np.mean(sizes)], rel=1e-5
    )


@pytest.mark.parametrize(("is_masked", "contrasts"), [(False, 7 + 32), (True, 7 + 28)])
def test_a_run_warns_of_copies_or_masks_them(is_masked, contrasts, encoder_flags, tmp_path, capsys):
    settings = {"data.train_size": 8, "train.batch_size": 8, "scl.memory_size": 32}
    settings |= {"scl.mask_copies": is_masked, "train.epochs": 6, "train.eval_every": 99}
    flags = encoder_flags["word_cnn"] | settings
    folder = helpers.assert_resumes_exactly(flags, tmp_path, stop_at=4)
    assert helpers.logged(folder)[-1]["contrastive/contrast_size"] == contrasts
    assert ("meets copies of itself" in capsys.readouterr().err) != is_masked


def test_across_domains_only_another_domains_texts_are_positives():
    rng, objective = np.random.default_rng(0), SupCon(memory_size=6, across_domains=True)
    _, queue = objective.init(None, TaskSpec(("a", "b"), ()), Outputs(None, np.zeros((1, 4))))
    (labels, domains), features = rng.integers(2, size=(2, 2, 6)), rng.normal(size=(2, 6, 4))
    for rows in range(2):
        batch = Batch(None, labels[rows], domains[rows], np.ones(6, bool))
        loss, queue, _ = objective(None, queue, Outputs(None, features[rows]), batch, 0)

    units, losses = torch.nn.functional.normalize(torch.tensor(features).flatten(0, 1)), []
    for row in range(6, 12):
        others = np.arange(12) != row
        is_positive = (labels.ravel() == labels.flat[row]) & (domains.ravel() != domains.flat[row])
        scores = (units[others] @ units[row] / 0.2).log_softmax(0)[is_positive[others]]
        losses += [-0.2 * scores.mean().item()] if len(scores) else []
    assert loss == pytest.approx(np.mean(losses), rel=1e-5)


def test_the_manuals_loop_learns_with_the_public_functions():
    page = (Path(__file__).parents[2] / "docs/architecture.md").read_text()
    (code,) = [
        block for block in re.findall(r"```python\n(.*?)```", page, re.S) if "enqueue" in block
    ]
    exec(code, names := {})
    assert names["losses"][-1] < 0.8 * names["losses"][2] and names["queue"].valid.all()
