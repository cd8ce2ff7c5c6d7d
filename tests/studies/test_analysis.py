import json
from collections import Counter

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from mscl_jax.studies.analysis.domains import a_distance
from tests import helpers


@pytest.mark.parametrize(("shift", "expected"), [(0, 0), (2, 2 * (1 - 2 * 0.1587)), (20, 2)])
def test_a_distance_follows_the_best_possible_error(shift, expected):
    # Unit normals `shift` apart are confused with probability Phi(-shift / 2). Sizes are unequal.
    first, second = np.split(np.random.default_rng(0).normal(size=(8000, 16)), [6000])
    second[:, 0] += shift
    assert a_distance(first, second) == pytest.approx(expected, abs=0.1)


def test_runs_are_analysed_side_by_side(encoder_flags, tmp_path, capsys):
    flags = encoder_flags["word_cnn"] | {"train.max_steps": 60, "train.learning_rate": 3e-2}
    for seed in range(3):
        assert helpers.train(tmp_path / str(seed), flags | {"seed": seed}) == 0
    assert (
        helpers.command("analyze", f"--workdir={tmp_path}", "--only=seed=0,1", "--examples=20") == 0
    )

    runs = json.loads((tmp_path / "analysis" / "analysis.json").read_text())["runs"]
    assert [run["label"] for run in runs] == ["seed=0", "seed=1"]
    assert len(runs[1]["a_distances"]) == 7 and "sources to toys" in runs[1]["a_distances"]
    assert helpers.predict(tmp_path / "1", flags["data.path"], tmp_path / "out.csv") == 0
    rows = [row for row in helpers.read_csv(tmp_path / "out.csv") if row["domain"] == "toys"]
    expected = confusion_matrix([row["label"] for row in rows], [row["prediction"] for row in rows])
    assert runs[1]["confusions"]["toys"] == expected.tolist()
    assert len(list(tmp_path.glob("analysis/*.png"))) == 3

    tsne = runs[1]["tsne"]
    assert Counter(tsne["domain"]) == dict.fromkeys(helpers.TOPICS, 20)
    # The toy classes are easy, so a text's neighbours on the map share its class.
    points = np.column_stack([tsne["x"], tsne["y"]])
    assert cross_val_score(KNeighborsClassifier(1), points, tsne["class"]).mean() > 0.8

    other = helpers.write_csv(tmp_path / "other.csv", helpers.toy_rows(seed=5))
    assert helpers.command("analyze", f"--workdir={tmp_path}", f"--data={other}") == 2
    assert "not what run 0 was trained on" in capsys.readouterr().err
