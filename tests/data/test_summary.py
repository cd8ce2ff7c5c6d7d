import json

import pytest
from rich.console import Console

from mscl_jax.commands import console
from mscl_jax.commands.score_console import print_scores
from tests import helpers


def test_the_summary_finds_what_was_planted(encoder_flags, tmp_path, capsys):
    rows = [[f"text {n}", "ab"[n % 2], "one", "train" if n < 8 else "dev"] for n in range(10)]
    rows += [
        ["TEXT  0", "b", "one", "dev"],
        ["text 1", "b", "two", ""],
        ["word " * 99, "c", "two", ""],
    ]
    path = helpers.write_csv(tmp_path / "a.csv", rows, ["text", "label", "domain", "split"])
    flags = encoder_flags["word_cnn"] | {"data.path": path, "data.target": "two"}
    assert helpers.train(tmp_path, flags, "custom") == 0
    summary = json.loads((tmp_path / "data_summary.json").read_text())
    unknown = [entry.pop("unknown") for entry in summary["domains"].values()]
    assert unknown == [0, 99 / 101]
    assert summary["domains"] == {
        "one": {"parts": {"train": 8, "validation": 3}, "labels": {"a": 5, "b": 6}, "truncated": 0},
        "two": {"parts": {"target": 2}, "labels": {"b": 1, "c": 1}, "truncated": 0.5},
    }
    assert list(summary["duplicates"].values()) == [2, 2, 1, 1]
    printed = capsys.readouterr().err
    assert "2 across splits" in printed and "No source trains on the labels ['c']" in printed
    assert summary["conflicts"] == [
        {"text": "TEXT 0", "labels": ["a", "b"], "places": [f"{path}, line {n}" for n in [2, 12]]}
    ]
    assert f"is 'b' at {path}, line 12" in printed and "Correct or remove those rows" in printed


@pytest.mark.parametrize("count", [26, 2000])
def test_the_summary_has_a_line_for_each_domain_that_fits_a_screen(count, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    labels = {"Infrastructure and utilities": 700, "Caution and advice": 200, "Sympathy": 100}
    entry = {"parts": {"train": 900, "validation": 100}, "labels": labels, "truncated": 0.25}
    domains = {f"{n}_Northern_river_floods": entry for n in range(count - 1)}
    domains["a_held_out_event_" * 5] = entry | {"parts": {"target": 5}}
    console._print_summary({"domains": domains, "duplicates": {"all": 0}})
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) < 40 and max(map(len, lines)) <= 80
    shown = [line.split()[1:] for line in lines if "_Northern_river_floods" in line]
    assert shown == [["3", "900", "100", "25%"]] * min(count - 1, 29)
    assert sum("held_out" in line for line in lines) == 1
    assert any("1970 more domains" in line for line in lines) == (count == 2000)


def test_the_scores_of_many_domains_fit_a_screen(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    scores = dict.fromkeys(["accuracy", "macro_f1", "positive_f1", "calibration_error"], 1.0)
    scores |= {"n": 1200, "positive_label": "Related and informative"}
    domains = {f"2013_Northern_river_floods_{n}": scores for n in range(2000)}
    validation = scores | {"domains": domains}
    results = {"selected_step": 1, "validation": validation, "source_test": {}, "targets": {}}
    console.print_results(results)
    print_scores(validation, Console())
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) < 80 and max(map(len, lines)) <= 80
    assert sum("2013" in line and line.count("100.0%") == 4 for line in lines) == 60
