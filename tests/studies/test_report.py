"""Reports of planted records."""

import csv
import html.parser
import json
from pathlib import Path

import markdown_it
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from mscl_jax import Config
from mscl_jax.config.loading import set_field
from mscl_jax.core.files import write_json
from mscl_jax.objectives.base import Objective
from mscl_jax.runs.naming import config_hash
from mscl_jax.studies.reports import costs, formats, memory_figures
from mscl_jax.studies.reports.cells import Cell, Table
from mscl_jax.studies.reports.study import Study
from mscl_jax.studies.sweeps.records import read_records
from tests import helpers


def plant(folder, runs):
    """Each run is (settings, validation score, target score); None leaves it missing."""
    manifest = {}
    for settings, validation, target in runs:
        config = Config()
        for field, value in settings.items():
            set_field(config, field, value)
        manifest[name := config_hash(config)] = config.to_json()
        if target is None:
            continue
        scores = {"accuracy": target, "test_split": {"accuracy": target / 2}}
        scores |= {"positive_f1": target, "calibration_error": 1 - target}
        judged = {"targets": {config.data.target: scores}, "source_test": {}}
        if not config.data.target:
            judged = {"targets": {}, "source_test": {"web": scores}}
        results = {"total_steps": 2, "validation": {"accuracy": validation}, **judged}
        run = folder / "runs" / name
        write_json(run / "results.json", results, 1)
        write_json(run / "config.json", {"config": config.to_json(), "data_hashes": {}}, 1)
        row = {"loss/cross_entropy": 1, "validation/accuracy": validation}
        row["step_mebibytes"] = 100 * config.train.batch_size + config.scl.memory_size
        (run / "metrics.jsonl").write_text(
            "".join(json.dumps(row | {"step": s}) + "\n" for s in [1, 2])
        )
    write_json(folder / "sweep.json", {"runs": manifest}, 1)


def report(folder, *flags, title=""):
    """The cells of the table whose title ends so, by row and column."""
    assert helpers.command("report", f"--workdir={folder}", *flags) == 0
    lines = helpers.read_csv(folder / "report" / "report.csv")
    wanted = [line for line in lines if line["table"].partition(": ")[2] == title]
    return {(line["row"], line["column"]): line for line in wanted}


def numbers(cell, *names):
    return pytest.approx([float(cell[name]) for name in names], abs=1e-12)


def test_the_statistics_match_scipy(tmp_path):
    scores = np.random.default_rng(0).uniform(0.7, 0.9, (2, 3, 5))
    plant(tmp_path, [
        ({"method": ["erm", "mmd"][m], "data.target": "abc"[t], "seed": seed}, 0.9, score)
        for (m, t, seed), score in np.ndenumerate(scores)
    ])  # fmt: skip
    cells, means = report(tmp_path), scores.mean(axis=1)
    expected = [stats.tmean(scores[1, 1]), stats.tstd(scores[1, 1]), 5]
    assert expected == numbers(cells["mmd", "b"], "value", "sd", "n")
    assert [means[1].mean(), stats.tstd(means[1])] == numbers(cells["mmd", "mean"], "value", "sd")
    assert [scores[1].mean(axis=1).min()] == numbers(cells["mmd", "worst"], "value")
    interval = stats.ttest_rel(means[1], means[0]).confidence_interval(0.95)
    assert list(interval) == numbers(cells["mmd", "gain over erm"], "low", "high")
    assert [scores[0, 0].mean() / 2] == numbers(
        report(tmp_path, "--test-split")["erm", "a"], "value"
    )


def test_selection_reads_each_targets_own_source_validation_alone(tmp_path):
    scores = {
        ("a", 0.1): (0.80, 0.99),  # Wins only on the target.
        ("a", 0.5): (0.81, 0.60),
        ("b", 0.1): (0.90, 0.70),  # Would carry a pooled vote.
        ("b", 0.5): (0.70, 0.75),
    }
    plant(
        tmp_path, [({"data.target": t, "scl.temperature": v}, *s) for (t, v), s in scores.items()]
    )
    cells = report(tmp_path)
    assert [cells["scl_memory", target]["value"] for target in "ab"] == ["0.6", "0.7"]
    ranks = report(tmp_path, title="every setting")
    assert ranks["scl_memory, scl.temperature=0.1", "oracle rank"]["value"] == "1"


def test_missing_runs_show_and_enter_no_mean_or_pair(tmp_path):
    scores = {("erm", "a"): [0.5, 0.6], ("erm", "b"): [0.7, 0.9], ("adv", "a"): [0.8, None]}
    scores |= {("adv", "b"): [0.6, 0.2], ("mmd", "a"): [None, None], ("mmd", "b"): [0.5, 0.5]}
    plant(tmp_path, [
        ({"method": method, "data.target": target, "seed": seed}, 0.9, score)
        for (method, target), by_seed in scores.items() for seed, score in enumerate(by_seed)
    ])  # fmt: skip
    cells = report(tmp_path)
    assert [cells["mmd", column]["note"] for column in ["a", "mean", "worst"]] == ["missing"] * 3
    assert numbers(cells["adv", "gain over erm"], "value", "n") == [0.1, 1]
    text = (tmp_path / "report" / "report.md").read_text()
    assert "80.0 (1 of 2)" in text and "3 of 12 runs are missing" in text


def test_folds_are_averaged_and_are_not_seeds(tmp_path):
    plant(tmp_path, [({"data.folds": 2, "data.fold": n}, 0.9, s) for n, s in enumerate([0.6, 0.8])])
    assert numbers(report(tmp_path)["scl_memory", "web"], "value", "n") == [0.7, 1]


def test_a_run_in_two_sweeps_counts_once(tmp_path):
    for sweep, seeds in [("one", [0]), ("two", [0, 1])]:
        plant(
            tmp_path / sweep, [({"data.target": "a", "seed": n}, 0.9, 0.5 + n / 5) for n in seeds]
        )
    assert numbers(report(tmp_path)["scl_memory", "a"], "value", "n") == [0.6, 2]


@pytest.mark.parametrize(
    ("changes", "note", "figure"),
    [
        ({}, "distilbert-base-uncased (differs in data)", 0.903),
        (
            {"encoder.name": "x/roberta-large", "method": "erm"},
            "roberta-large (differs in data)",
            0.9395,
        ),
        ({"encoder.name": "tiny", "train.epochs": 2}, "(differs in encoder, budget, data)", 0.903),
    ],
)
def test_published_figures_stand_beside_ours(changes, note, figure, tmp_path):
    paper = {"data.corpus": "amazon", "data.target": "electronics", "scl.mask_copies": False}
    plant(tmp_path, [(paper | changes, 0.9, 0.5)])
    (cell,) = [cell for (row, _), cell in report(tmp_path).items() if row.startswith("published")]
    assert cell["row"].endswith(note) and numbers(cell, "value") == [figure]


def test_a_memory_study_gets_its_figures_in_one_page(tmp_path):
    common = {"data.target": "_a$^$", "train.chunk_size": 16}
    plant(tmp_path, [
        (common | {"scl.memory_size": m, "train.batch_size": b}, 0.8, None if m == b else b/99)
        for m in [0, 64] for b in [4, 64]
    ])  # fmt: skip
    cells = report(tmp_path, title="costs")
    row = "scl_memory, batch_size=64, scl.memory_size=0"
    assert (cells[row, "MiB"]["value"], cells[row, "gradient cached"]["note"]) == ("6400", "yes")
    drawn = {path.stem for path in tmp_path.glob("report/*.pdf")}
    assert drawn == {"memory_against_batch", "score_against_memory", "learning_curves"}
    page = (tmp_path / "report" / "report.html").read_text()
    assert page.count("src=") == page.count('src="data:image/png') == 3 and "href" not in page


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5))))
def test_the_pareto_front_is_what_nothing_dominates(points):
    def is_beaten(p):
        return any(q != p and q[0] <= p[0] and q[1] >= p[1] for q in points)

    assert costs.pareto_front(points) == sorted({p for p in points if not is_beaten(p)})


def shown_cells(page):
    cells = []

    class Reader(html.parser.HTMLParser):
        def handle_data(self, data):
            if self.lasttag == "td" and data.strip():
                cells.append(data)

    Reader().feed(page)
    return cells


NAMES = [
    "R&D &amp;",
    "_a_ b_c",
    "a|b",
    "<script>x</script>",
    "[a](b) *c* `d`",
    "50% \\ {#$~^}",
    "=1+1",
]


def test_names_stay_text_in_every_format():
    tables = [Table(name, name, ["", name], [[Cell(name), Cell("1")]]) for name in NAMES]
    expected = [text for name in NAMES for text in [name, "1"]]
    rendered = markdown_it.MarkdownIt().enable("table").render(formats.to_markdown(tables, []))
    for page in [rendered, formats.to_html(tables, [])]:
        assert shown_cells(page) == expected and "<script" not in page

    latex = formats.to_latex(tables, [])
    for escaped in [
        r"R\&D",
        r"\_a\_",
        r"a\textbar{}b",
        r"\textless{}script",
        r"50\% \textbackslash{}",
    ]:
        assert latex.count(escaped) == 4
    rows = list(csv.DictReader(formats.to_csv(tables).splitlines()))
    assert [row["row"] for row in rows] == [*NAMES[:-1], "'=1+1"]


def test_targets_held_out_in_different_company_are_not_averaged(tmp_path, capsys):
    plant(tmp_path, [({"data.target": target}, 0.9, None) for target in ["a", "a,b"]])
    assert helpers.command("report", f"--workdir={tmp_path}") == 2
    assert "separate folders" in capsys.readouterr().err


def test_a_folder_without_runs_is_refused(tmp_path, capsys):
    assert helpers.command("report", f"--workdir={tmp_path}") == 2
    assert "no sweep and no finished run" in capsys.readouterr().err


def test_a_run_is_reported_from_within_its_own_folder(tmp_path, monkeypatch):
    plant(tmp_path, [({"data.target": "a"}, 0.9, 0.8)])
    monkeypatch.chdir(next(tmp_path.glob("runs/*")))
    assert report(Path())["scl_memory", "a"]["value"] == "0.8"


def test_runs_that_leave_a_source_out_choose_the_settings(tmp_path):
    # In-domain validation prefers 0.1. Left-out sources prefer 0.5, by their mean.
    scores = {0.1: [0.95, 0.8, 0.5], 0.5: [0.90, 0.7, 0.7]}
    runs = [
        (
            {"data.target": "a", "scl.temperature": tau, "data.validation_domain": left_out},
            validation,
            0.01 if left_out else tau,
        )
        for tau in scores
        for left_out, validation in zip(["", "b", "c"], scores[tau], strict=True)
    ]
    plant(tmp_path, runs)
    cells = report(tmp_path)
    assert cells["scl_memory", "a"]["value"] == "0.5"
    assert cells["scl_memory", "left-out sources"]["value"] == "0.7"
    cells = report(tmp_path, "--selection=source")
    assert cells["scl_memory", "a"]["value"] == "0.1"
    assert cells["scl_memory, validation_domain=b", "a"]["value"] == "0.01"

    plant(tmp_path / "choosing", [run for run in runs if run[0]["data.validation_domain"]])
    cells = report(tmp_path / "choosing")
    assert cells["scl_memory, scl.temperature=0.5", "left-out sources"]["value"] == "0.7"
    assert cells["scl_memory, scl.temperature=0.1", "c"]["value"] == "0.5"

    # Only 0.5 was tried on left-out sources, so they cannot choose.
    plant(tmp_path / "uneven", [runs[0], *runs[3:]])
    assert report(tmp_path / "uneven")["scl_memory", "a"]["value"] == "0.1"

    # With only its easy domain finished, 0.1 must not win.
    runs[2] = (*runs[2][:2], None)
    plant(tmp_path / "partial", runs)
    assert report(tmp_path / "partial")["scl_memory", "a"]["value"] == "0.5"


def test_intervals_over_domains_match_scipy(tmp_path):
    scores = np.random.default_rng(1).uniform(0.7, 0.9, (2, 4, 2))
    plant(tmp_path, [
        ({"method": ["erm", "mmd"][m], "data.target": "abcd"[t], "seed": seed}, 0.9, score)
        for (m, t, seed), score in np.ndenumerate(scores)
    ])  # fmt: skip
    cells, (erm, mmd) = report(tmp_path), scores.mean(axis=2)
    gain, mean = (
        test.confidence_interval()
        for test in [stats.ttest_rel(mmd, erm), stats.ttest_1samp(mmd, 0)]
    )
    assert list(gain) == numbers(cells["mmd", "gain, over domains"], "low", "high")
    assert list(mean) == numbers(cells["mmd", "mean, over domains"], "low", "high")
    errors = report(tmp_path, title="calibration")
    assert [1 - mmd[2]] == numbers(errors["mmd", "c"], "value")


@pytest.mark.parametrize("tuned", [False, True])
def test_a_gain_says_what_else_tells_its_pair_apart(tuned, tmp_path):
    runs = [
        ({"method": "erm"}, 0.9, 0.5),
        ({"method": "adv"}, 0.9, 0.6),
        ({"method": "mmd", "encoder.pooling": "mean", "train.learning_rate": 0.01}, 0.9, 0.7),
        *[({"method": "mmd"}, 0.8, 0.5)] * tuned,
    ]
    plant(tmp_path, [(settings | {"data.target": "a"}, *scores) for settings, *scores in runs])
    notes = {row: c["note"] for (row, name), c in report(tmp_path).items() if "differs" in name}
    assert notes == {"mmd": "encoder.pooling=mean against first; learning_rate=0.01 against 1e-05"}


@pytest.mark.parametrize("field", ["seed", "train.init_seed", "data.sample_seed"])
def test_no_kind_of_seed_is_chosen_like_a_setting(field, tmp_path):
    plant(tmp_path, [({"data.target": "a", field: n}, s, s) for n, s in enumerate([0.5, 0.9])])
    assert numbers(report(tmp_path)["scl_memory", "a"], "value", "n") == [0.7, 2]
    assert "over 2 seeds" in (tmp_path / "report" / "report.md").read_text()


@pytest.mark.parametrize(("seeds", "spread"), [(1, 0), (3, 0), (3, 1e-5)])
def test_no_spread_is_claimed_that_was_not_measured(seeds, spread, tmp_path):
    plant(tmp_path, [
        ({"method": method, "data.target": "a", "seed": n}, 0.9, n / 10 + gain * (1 + n * spread))
        for method, gain in [("erm", 0), ("adv", 0.1)] for n in range(seeds)
    ])  # fmt: skip
    cell = report(tmp_path)["adv", "gain over erm"]
    text = (tmp_path / "report" / "report.md").read_text()
    assert bool(cell["low"]) == bool(spread) == ("[+" in text)
    assert "[+10.0, +10.0]" not in text and ("deviation" in text) == (seeds > 1)


def test_a_choice_that_reads_the_target_is_marked_and_never_picked_unseen(tmp_path):
    common = {"data.target": "a", "data.positive_label": "spam"}
    plant(tmp_path, [
        (common | {"method": method, "model.domain_choice": choice}, 0.9, 0.5)
        for method, choice in [("cond_d", "per_text"), ("cond_d", "per_set"), ("adv", "per_set")]
    ])  # fmt: skip
    assert {row for row, _ in report(tmp_path)} == {
        "cond_d",
        "cond_d (saw target text), model.domain_choice=per_set",
        "adv",
    }
    assert "F1 of spam in percent" in (tmp_path / "report" / "report.md").read_text()


@pytest.mark.parametrize("changed", [{"a": "1", "b": "9"}, {"a": "1"}])
def test_runs_on_different_data_are_never_averaged(changed, tmp_path):
    plant(tmp_path, [({"data.target": "a", "seed": n}, 0.9, n / 10) for n in range(4)])
    for path in tmp_path.glob("runs/*/config.json"):
        record = json.loads(path.read_text())
        hashes = changed if record["config"]["seed"] > 1 else {"a": "1", "b": "2"}
        path.write_text(json.dumps(record | {"data_hashes": hashes}))
    report(tmp_path)
    lines = helpers.read_csv(tmp_path / "report" / "report.csv")
    means = {
        c["table"]: float(c["value"]) for c in lines if c["column"] == "a" and ":" not in c["table"]
    }
    assert means == pytest.approx({"version 1 of the data": 0.05, "version 2 of the data": 0.25})


def test_an_objective_that_does_nothing_is_marked(tmp_path, capsys):
    plant(tmp_path, [({"data.target": "a", "method": "adv+mmd"}, 0.9, 0.5)])
    (log,) = tmp_path.glob("runs/*/metrics.jsonl")
    log.write_text('{"step": 1, "adversary/gradient_ratio": 0.002, "mmd/gradient_ratio": 1.5}')
    report(tmp_path)
    assert "| adv+mmd | 0.002 (negligible) | 1.5 |" in capsys.readouterr().out


def test_memory_figures_show_erm_and_name_every_point(tmp_path):
    arms = [{"method": "erm"}, {"scl.memory_size": 0}, {"scl.memory_size": 64}]
    plant(tmp_path, [
        (arm | {"data.target": "a", "train.batch_size": b, "seed": n}, 0.8, 0.5 + n / 5 + at / 100)
        for at, arm in enumerate(arms) for b in [4, 16] for n in range(2)
    ])  # fmt: skip
    (study,) = Study.each(read_records(tmp_path), None, False)
    heat, gains = (figure for figure, *_ in memory_figures.heat_maps(study))
    ((pareto, *_),) = memory_figures.against_costs(study)
    np.testing.assert_allclose(gains.axes[0].images[0].get_array(), [[1, 2]] * 2)
    assert [label.get_text() for label in heat.axes[0].get_xticklabels()] == ["erm", "0", "64"]
    np.testing.assert_allclose(heat.axes[0].images[0].get_array(), [[60, 61, 62]] * 2)
    assert heat.axes[0].images[0].get_clim() == pytest.approx((50, 72))
    keys = [text.get_text() for text in pareto.legends[0].texts]
    assert keys == ["batch 4", "batch 16", "erm", "no memory", "memory of 64", "Pareto front"]
    marked = [line for line in pareto.axes[0].lines if line.get_marker() != "None"]
    sideways = {round(line.get_transform().transform(line.get_xydata())[0, 0]) for line in marked}
    assert (
        len(sideways) == len({(line.get_marker(), tuple(line.get_color())) for line in marked}) == 6
    )


def test_the_report_opens_with_the_queue_against_the_large_batch(tmp_path):
    arms = [(m, b) for m in [None, 0, 128] for b in [16, 128]]
    scores = np.random.default_rng(0).uniform(0.7, 0.72, (len(arms), 3))
    scores[arms.index((128, 16))] -= 0.1
    plant(tmp_path, [
        ({"data.target": "a", "seed": seed, "train.batch_size": arms[at][1]}
         | ({"method": "erm"} if arms[at][0] is None else {"scl.memory_size": arms[at][0]}),
         0.8, score)
        for (at, seed), score in np.ndenumerate(scores)
    ])  # fmt: skip
    for run in tmp_path.glob("runs/*"):
        size = json.loads((run / "config.json").read_text())["config"]["train"]["batch_size"]
        write_json(run / "seconds.json", {"training": 3200 / size, "total": 300}, 1)
    report(tmp_path)
    first = helpers.read_csv(tmp_path / "report/report.csv")[:8]
    cells = {line["column"]: line for line in first}
    ours, theirs = scores[arms.index((128, 16))], scores[arms.index((0, 128))]
    assert [*stats.ttest_rel(ours, theirs).confidence_interval()] == numbers(
        cells["difference"], "low", "high"
    )
    page = (tmp_path / "report/report.md").read_text()
    assert "Batch 16 with a memory of 128 falls short of batch 128 with no memory" in page[:600]
    assert "0.14 times the memory and 8 times the training time" in page
    assert "score_against_time.png" in page

    rows = helpers.read_csv(tmp_path / "report/runs.csv")
    assert sorted(float(row["accuracy"]) for row in rows) == sorted(scores.ravel())
    assert {(row["seconds"], row["target"]) for row in rows} == {("300", "a")}
    assert {row["train.batch_size"] for row in rows} == {"16", "128"}
    (packed := tmp_path / "elsewhere").mkdir()
    (tmp_path / "report/runs.jsonl").rename(packed / "runs.jsonl")
    assert report(packed).keys() == report(tmp_path).keys()
    assert helpers.read_csv(packed / "report/runs.csv")[0].keys() == rows[0].keys()


class Sharpen(Objective):
    temperature: float = 1.0


def test_an_objectives_field_is_chosen_on_the_sources_under_a_short_name(tmp_path):
    common = {"method": "erm", "data.target": "a"}
    mine = common | {"objectives": (Sharpen(),)}
    plant(tmp_path, [
        (common, 0.8, 0.5),
        (mine | {"objectives.Sharpen.temperature": 0.1}, 0.9, 0.6),
        (mine | {"objectives.Sharpen.temperature": 2}, 0.7, 0.99),
    ])  # fmt: skip
    cells = report(tmp_path)
    assert {row for row, _ in cells} == {"erm", "erm, Sharpen"}
    assert numbers(cells["erm, Sharpen", "gain over erm"], "value") == [0.1]
    chosen = report(tmp_path, title="chosen settings")["erm, Sharpen", "setting"]
    assert chosen["note"] == "Sharpen.temperature=0.1"


def test_published_figures_stay_for_a_sample_and_say_so(tmp_path):
    settings = {"method": "erm", "data.corpus": "amazon", "data.target": "dvd"}
    plant(tmp_path, [(settings | {"data.train_size": 1000}, 0.9, 0.8)])
    assert any("published" in row and "training rows" in row for row, _ in report(tmp_path))
