"""The table of entrants by data sets, and races within a sweep."""

import json

import numpy as np
import pytest
from scipy import stats

from mscl_jax import Config
from mscl_jax.commands.sweep import parse_request
from mscl_jax.config.loading import configure
from mscl_jax.core.files import write_json
from mscl_jax.data.config import DataConfig, comma_separated
from mscl_jax.data.examples import Example, Examples
from mscl_jax.data.splits import make_splits
from mscl_jax.reading.loading import load_examples
from tests import helpers

SCORES = {
    "erm": [0.5, 0.7, 0.9],
    "mmd": [0.6, 0.7, 0.8],
    "coral": [0.9, 0.9],
    "auto": [0.7, 0.6, 1],
}


def overview(folder):
    assert helpers.command("report", f"--workdir={folder}") == 0
    lines = helpers.read_csv(folder / "report/report.csv")
    return {(x["row"], x["column"]): x for x in lines if x["table"] == "All data sets"}


@pytest.mark.parametrize("averaging", ["none", "ema"])
def test_entrants_are_averaged_ranked_and_paired_over_the_data_sets(averaging, tmp_path):
    for method, scores in SCORES.items():
        for number, score in enumerate(scores):
            settings = {"method": method, "data.path": f"{number}.csv", "data.target": "t"}
            settings["averaging.kind"] = "none" if method == "auto" else averaging
            config = configure(Config(), settings | {"encoder.name": f"encoder {number}"})
            scored = {"accuracy": 0.1, "macro_f1": score, "calibration_error": 0.1}
            results = {"total_steps": 2, "validation": scored, "targets": {"t": scored}}
            if method == "auto":
                results |= {"budget_seconds": 600, "seconds": 580}
            run = tmp_path / f"{method}{number}"
            write_json(run / "results.json", results | {"source_test": {}}, 1)
            write_json(run / "config.json", {"config": config.to_json(), "data_hashes": {}}, 1)
    cells, whole = overview(tmp_path), {"erm": "erm", "mmd": "mmd", "auto": "auto, 10 min"}
    ranks = stats.rankdata(-np.array([SCORES[method] for method in whole]), axis=0).mean(axis=1)
    for (method, row), rank in zip(whole.items(), ranks, strict=True):
        assert float(cells[row, "mean"]["value"]) == pytest.approx(np.mean(SCORES[method]))
        assert float(cells[row, "rank"]["value"]) == pytest.approx(rank)
    gain = cells["auto, 10 min", "gain over erm"]
    expected = stats.ttest_rel(SCORES["auto"], SCORES["erm"]).confidence_interval()
    assert [float(gain[end]) for end in ["low", "high"]] == pytest.approx(list(expected))
    assert float(cells["auto, 10 min", "minutes"]["value"]) == 29
    assert ("coral", "1.csv") in cells and ("coral", "mean") not in cells


def test_auto_races_on_a_sweeps_own_rows(reviews, tmp_path, capsys):
    grid = {"config": "custom", **helpers.SVM, "data.path": str(reviews), "data.target": "toys"}
    grid |= {"data.test_size": 30, "data.validation_size": 20, "ngrams.cost": [0.5, 1.0]}
    (path := tmp_path / "study.py").write_text(f"def get_sweep():\n    return {grid}\n")
    flags = [f"--config={path}", f"--workdir={tmp_path}/sweep"]
    assert helpers.command("sweep", *flags, "--auto=10") == 2
    assert helpers.command("sweep", *flags, "--auto=15s") == 0
    (race,) = tmp_path.glob("sweep/races/*/results.json")
    scored = json.loads(race.read_text())["targets"]["toys"]
    cells = overview(tmp_path / "sweep")
    assert float(cells["auto, 0.25 min", "reviews.csv"]["value"]) == pytest.approx(
        scored["macro_f1"]
    )
    assert 25 < scored["n"] <= 30 and {"erm", "TF-IDF", "majority"} < {row for row, _ in cells}


def test_a_sample_of_the_targets_does_not_depend_on_their_labels():
    def sampled(rows):
        data = DataConfig(target="toys,films", test_size=30)
        return make_splits(Examples.of(Example(*row) for row in rows), data).targets

    targets = sampled(rows := helpers.toy_rows())
    others = sampled([t, "good" if d == "toys" else label, d] for t, label, d in rows)
    assert [*targets.texts] == [*others.texts]
    assert len(targets) == 30 and set(targets.domains) == {"toys", "films"}


@pytest.mark.corpora
def test_the_suites_targets_are_every_third_domain():
    runs = parse_request("benchmark", [], [], ["method=erm"]).expand()
    suite = [run.config.data for run in runs if "suite" in run.config.data.path]
    for data in suite:
        assert comma_separated(data.target) == sorted(set(load_examples(data).domains))[1::3]
    assert (len(runs), len(suite)) == (12, 7)


@pytest.mark.corpora
def test_every_corpus_has_the_rows_that_the_benchmark_asks_for():
    for run in parse_request("benchmark", [], [], ["method=erm"]).expand():
        splits = make_splits(load_examples(run.config.data), run.config.data)
        assert 1500 < len(splits.train) <= 3000 and len(splits.targets) <= 3000
