import json

import numpy as np
import pytest
from matplotlib.image import imread
from scipy import stats

from benchmarks.twelve_records import records_of
from mscl_jax.commands.sweep import parse_request
from mscl_jax.config.loading import read_config_file, shipped_configs
from mscl_jax.runs.migration import StoredConfig
from mscl_jax.runs.naming import RunNames
from mscl_jax.studies.reports.estimates import Estimate
from results.page.__main__ import DOCS, PAGES, build
from results.page.claims import Claim
from results.page.studies import RECORDS, Arm, gain, schedules


def test_the_pages_are_what_the_records_give(tmp_path):
    build(tmp_path)
    built, page = ("".join((at / n).read_text("utf-8") for n in PAGES) for at in [tmp_path, DOCS])
    assert built == page, "Run python -m results.page"
    drawn = {path.name for path in tmp_path.glob("figures/*")}
    assert drawn == {path.name for path in DOCS.glob("figures/*")}
    for name in drawn:
        assert f"(figures/{name})" in page
        fresh, committed = (imread(folder / "figures" / name) for folder in [tmp_path, DOCS])
        np.testing.assert_allclose(fresh, committed, atol=0.1, err_msg="Run python -m results.page")


@pytest.mark.parametrize(
    ("entrant", "wording"),
    [
        ("auto_10m", "a mean of {} in ten minutes"),
        ("auto_10m", "| mean macro-F1 {} |"),
        ("auto_1m", "{} in one,"),
        ("release_10m", "its former version {}"),
        ("minilm", "fine-tuned MiniLM {}"),
        ("minilm", "fine-tuned for as long, {}"),
        ("tf_idf", "and TF-IDF {}"),
        ("tf_idf", "SVM on TF-IDF {}"),
    ],
)
def test_the_readme_gives_the_recorded_mean_over_the_twelve_corpora(entrant, wording):
    by_corpus = [
        np.mean([target["macro_f1"] for target in record["targets"].values()])
        for record in records_of(entrant).values()
    ]
    readme = (DOCS.parent / "README.md").read_text("utf-8")
    assert len(by_corpus) == 12
    assert wording.format(f"{100 * np.mean(by_corpus):.1f}") in readme


STUDIES = {path.parent.name for path in RECORDS.glob("*/runs.jsonl")}


def raw_runs(sweep):
    return map(json.loads, (RECORDS / sweep / "runs.jsonl").read_text().splitlines())


@pytest.mark.parametrize("sweep", sorted(STUDIES & shipped_configs("sweeps").keys()))
def test_each_record_is_a_run_of_the_shipped_sweep_of_that_name(sweep, monkeypatch):
    monkeypatch.delenv("MSCL_DATA_DIR", raising=False)  # The records' paths begin in that folder.
    cuts = {"small_langid": ["--config.train.epochs=3"]}.get(sweep, [])
    stored = {run["name"]: StoredConfig.of(run["record"]["config"]) for run in raw_runs(sweep)}
    planned = [run.config for run in parse_request(sweep, cuts, [], []).expand()]
    assert stored.keys() <= {name for name, _ in RunNames(stored).assign(planned)}


def test_the_full_size_record_is_the_shipped_config_run_to_its_end(monkeypatch):
    monkeypatch.delenv("MSCL_DATA_DIR", raising=False)
    (run,) = raw_runs("cd")
    assert not StoredConfig.of(run["record"]["config"]).differences(read_config_file("cd"))
    assert run["log"][-1]["step"] == run["results"]["total_steps"] == 10 * 4800 // 16


def test_the_readme_gives_the_full_size_score_and_time():
    (run,) = raw_runs("cd")
    accuracy = run["results"]["targets"]["electronics"]["test_split"]["accuracy"]
    minutes = json.loads((RECORDS / "cd" / "time.json").read_text())["seconds"] / 60
    readme = (DOCS.parent / "README.md").read_text("utf-8")
    assert f"| {accuracy:.1%} on 400 test reviews, in {minutes:.0f} minutes" in readme


def raw_records(sweep):
    return ((run["record"]["config"], run["results"]["targets"]) for run in raw_runs(sweep))


def test_a_gain_on_one_target_is_the_paired_t_interval_over_seeds():
    scores = {"erm": {}, "scl_memory": {}}
    for config, targets in raw_records("small_fewshot"):
        if config["data"]["train_size"] == 60:
            scores[config["method"]][config["seed"]] = targets["electronics"]["accuracy"]
    theirs, ours = ([by_seed[seed] for seed in range(5)] for by_seed in scores.values())

    arms = [Arm.of("small_fewshot", m, {"data.train_size": 60}) for m in ["scl_memory", "erm"]]
    expected = stats.ttest_rel(ours, theirs).confidence_interval()
    assert gain(*arms).interval == pytest.approx(tuple(expected))


def test_the_tuned_schedule_has_the_rate_that_the_sources_chose():
    validated = {}
    for run in raw_runs("released_fewshot"):
        config = run["record"]["config"]
        if config["method"] == "erm" and config["seed"] == 0 and config["train"]["shorten_warmup"]:
            scores = run["results"]["validation"]
            validated[config["train"]["learning_rate"]] = scores["accuracy"]

    assert len(validated) == 3
    assert schedules()["tuned"]["train.learning_rate"] == max(validated, key=validated.get)
    for condition in schedules().values():
        for method in ["erm", "scl_memory"]:
            runs = Arm.of("released_fewshot", method, condition).runs
            assert sorted(run.settings["seed"] for run in runs) == [0, 1, 2]


@pytest.mark.parametrize(
    ("sweep", "metric", "method", "seeds"),
    [
        ("small_pheme", "positive_f1", "scl_memory", [0, 1, 2]),
        ("small_pheme", "positive_f1", "mmd", [0]),
        ("small_fdu_mtl", "accuracy", "adv", [0, 1, 2]),
        ("small_fdu_mtl", "accuracy", "gen_dg", [0, 1, 2]),
    ],
)
def test_a_gain_on_several_targets_has_the_wider_paired_interval(sweep, metric, method, seeds):
    scores = {
        (config["method"], domain, config["seed"]): target[metric]
        for config, targets in raw_records(sweep)
        for domain, target in targets.items()
        if config["averaging"]["kind"] == "none"
    }
    domains = sorted({domain for _, domain, _ in scores})
    ours, theirs = (
        np.array([[scores[name, domain, seed] for seed in seeds] for domain in domains])
        for name in [method, "erm"]
    )
    intervals = [
        stats.ttest_rel(ours.mean(axis), theirs.mean(axis)).confidence_interval()
        for axis in ([0, 1] if len(seeds) > 1 else [1])
    ]

    measured = gain(Arm.of(sweep, method), Arm.of(sweep, "erm"))
    assert measured.interval == pytest.approx(tuple(max(intervals, key=np.ptp)))


@pytest.mark.parametrize(
    ("gains", "verdict"),
    [
        ([3, 4, 5], "held"),
        ([1.9, 2, 2.1], "held, but smaller"),
        ([-1, 0, 1], "did not hold"),
        ([-3, 1, 5], "undecided"),
        ([9], "undecided"),
        ([1, 1, 1], "undecided"),
    ],
)
def test_a_verdict_weighs_the_interval_against_zero_and_the_paper(gains, verdict):
    assert Claim("", published=4, measured=Estimate.of(gains), seeds=3).verdict == verdict
    assert Claim("", published=4, measured=Estimate.of(gains), seeds=2).verdict == "undecided"
