"""A word that goes with the label in the sources, and against it in the target."""

import numpy as np

from tests import helpers

LABELS, CUES, SHORTCUTS = ["bad", "good"], ["awful", "great"], ["red", "green"]
SETTINGS = {
    "data.target": "flipped",
    "encoder.name": "word_cnn",
    "encoder.max_length": 3,
    "encoder.dropout": 0,
    "cnn.embedding_size": 8,
    "cnn.filters": 8,
    "cnn.widths": "1",
    "model.projection_size": 0,
    "train.batch_size": 512,
    "train.max_steps": 200,
    "train.eval_every": 200,  # In-domain validation would choose the shortcut.
    "train.checkpoint_every": 0,
    "train.log_every": 100,
    "train.learning_rate": 0.01,
}


def planted(path, domains):
    """`domains` gives each one's size, and how often the shortcut is right in it."""
    rng, rows = np.random.default_rng(0), []
    for domain, (size, shortcut_is_right) in domains.items():
        for row, label in enumerate(rng.integers(2, size=size)):
            cue, shortcut = label ^ (rng.random(2) > [0.8, shortcut_is_right])
            # The last word is cut off. It only keeps copies from being split as one.
            rows.append(
                [f"{CUES[cue]} {SHORTCUTS[shortcut]} the {domain}{row}", LABELS[label], domain]
            )
    return helpers.write_csv(path, rows)


def target_accuracy(folder, data, settings):
    assert helpers.train(folder, SETTINGS | {"data.path": data} | settings) == 0
    return helpers.results(folder)["targets"]["flipped"]["accuracy"]


def test_irm_and_vrex_drop_a_shortcut_whose_strength_varies(tmp_path):
    """Over the sources it is right in 86% of texts, and the true cue in 80%."""
    domains = {"first": (4000, 0.97), "second": (4000, 0.76), "flipped": (1000, 0.1)}
    data = planted(tmp_path / "data.csv", domains)
    scores = {
        method: target_accuracy(tmp_path / method, data, {"method": method, "vrex.weight": 100})
        for method in ["erm", "irm", "vrex"]
    }
    assert scores["erm"] < 0.25 and scores["irm"] > 0.75 and scores["vrex"] > 0.75, scores


def test_group_dro_drops_a_shortcut_that_fails_in_a_minority_of_groups(tmp_path):
    """Balanced batches are not enough: three of the four sources reward it."""
    domains = dict.fromkeys(["first", "second", "third"], (1000, 0.97))
    domains |= {"rare": (300, 0.4), "flipped": (1000, 0.1)}
    data = planted(tmp_path / "data.csv", domains)
    balanced = {"train.balance": "domain", "group_dro.step_size": 0.1}
    scores = {
        method: target_accuracy(tmp_path / method, data, {"method": method} | balanced)
        for method in ["erm", "group_dro"]
    }
    assert scores["erm"] < 0.25 and scores["group_dro"] > 0.75, scores
