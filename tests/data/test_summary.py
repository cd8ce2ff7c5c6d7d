import json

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
    assert summary["domains"] == {
        "one": {"parts": {"train": 8, "validation": 3}, "labels": {"a": 5, "b": 6}, "truncated": 0},
        "two": {"parts": {"target": 2}, "labels": {"b": 1, "c": 1}, "truncated": 0.5},
    }
    assert list(summary["duplicates"].values()) == [2, 2, 1, 1]
    printed = capsys.readouterr().err
    assert "2 across splits" in printed and "No source has the labels ['c']" in printed
