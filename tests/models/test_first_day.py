"""Estimates, picked rows, novelty and operating points, on a domain that the model never saw."""

import json
import types

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

import mscl_jax
from mscl_jax.models.estimating.estimates import estimate
from mscl_jax.models.estimating.picking import pick
from mscl_jax.models.held_out import HeldOutAnswers
from mscl_jax.models.intervals import share_interval
from mscl_jax.networks.tasks.single_label import SingleLabel
from tests import helpers
from tests.helpers import command, evaluate, read_csv, write_csv
from tests.helpers.new_domains import columns, noisy_rows, source_rows

TASK = SingleLabel(("no", "yes"), ())


@pytest.fixture(scope="module")
def day(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("first_day"), noisy_rows("new", 400, good=0.15)
    rows[0][0] = f"@home {rows[0][0]}"
    data = write_csv(folder / "sources.csv", source_rows(400))
    settings = helpers.SVM | {"data.path": data, "data.target": "", "data.validation_domain": "d"}
    assert helpers.train(folder / "run", settings) == 0
    return types.SimpleNamespace(
        run=folder / "run",
        model=mscl_jax.load(folder / "run"),
        rows=rows,
        unlabelled=write_csv(
            folder / "new.csv", [[n, r[0]] for n, r in enumerate(rows)], ["id", "text"]
        ),
        labelled=write_csv(folder / "labelled.csv", rows),
    )


def holds(found, truth):
    return found["low"] <= truth <= found["high"]


def width(found):
    return found["high"] - found["low"]


def simulated(rng, count, share=0.5, gap=2.0, offset=0.0):
    """A model that is calibrated where the share is a half and there is no offset."""
    targets = (rng.random(count) < share).astype(int)
    odds = gap * (rng.normal(size=count) + gap * (targets - 0.5)) + offset
    return TASK.log_probabilities(np.column_stack([0 * odds, odds])), targets


def test_a_file_with_no_labels_gets_ranges_that_hold_its_accuracy_and_its_skewed_shares(
    day, capsys
):
    found, truth = evaluate(day.run, day.unlabelled), evaluate(day.run, day.labelled)
    good = np.mean([label == "good" for _, label, _ in day.rows])
    assert found["n"] == 0 and holds(found["estimate"]["accuracy"], truth["accuracy"])
    assert holds(share := found["estimate"]["shares"]["good"], good)
    assert share["high"] < 0.45  # The sources have a half.
    assert day.model.evaluate([row[0] for row in day.rows])["estimate"] == found["estimate"]
    assert truth["estimate"]["accuracy"]["mean"] == pytest.approx(truth["accuracy"], abs=2e-3)
    assert command("evaluate", f"--model={day.run}", f"--input={day.unlabelled}") == 0
    assert "Estimated accuracy on all 400 texts" in capsys.readouterr().out


def test_each_label_has_scikit_learns_scores_and_each_score_a_range(day):
    found, data = evaluate(day.run, day.labelled, "--threshold=0.7"), columns(day.rows)
    theirs = metrics.classification_report(
        data["label"], day.model.predict(data["text"]), output_dict=True
    )
    for name, scores in found["labels"].items():
        expected = [theirs[name][key] for key in ["precision", "recall", "support"]]
        assert [scores["precision"], scores["recall"], scores["count"]] == pytest.approx(expected)
    assert {"accuracy", "macro_f1", "loss", "covered_accuracy"} <= found["intervals"].keys()
    assert all(low < found[name] < high for name, (low, high) in found["intervals"].items())
    wilson = stats.binomtest(7, 30).proportion_ci(0.8, "wilson")
    assert share_interval(7 / 30, 30) == pytest.approx(wilson, abs=1e-4)


def test_picked_rows_are_drawn_with_their_stated_chances():
    answers, _ = simulated(np.random.default_rng(0), 60)
    counts, stated = np.zeros(60), np.zeros(60)
    for seed in range(600):
        rows, chances = pick(TASK, answers, np.arange(60) >= 5, 12, seed)
        assert len(set(rows)) == 12
        counts[rows], stated[rows] = counts[rows] + 1, chances
    np.testing.assert_allclose(counts / 600, stated, atol=0.07)
    assert not counts[:5].any() and stated[5:].all() and stated.max() > 1.5 * stated[5:].min()


def test_picked_labels_give_ranges_that_hold_and_are_narrower_than_the_binomial():
    rng, held, widths = np.random.default_rng(0), [], []
    record = HeldOutAnswers.of(*simulated(rng, 900), np.array(list("abc")).repeat(300))
    for seed in range(100):
        answers, targets = simulated(rng, 500, rng.uniform(0.2, 0.8), offset=rng.normal() * 0.6)
        rows, _ = pick(TASK, answers, np.ones(500, bool), 50, seed)
        labels = {row: TASK.labels[targets[row]] for row in rows}
        found = estimate(TASK, record, answers, labels=labels)["accuracy"]
        held.append(holds(found, truth := np.mean(answers.argmax(axis=1) == targets)))
        widths.append(width(found) / np.ptp(share_interval(truth, 50)))
    assert np.mean(held) > 0.7 and np.mean(widths) < 0.9


def test_labels_overrule_a_model_that_is_sure_and_wrong():
    rng = np.random.default_rng(0)
    record = HeldOutAnswers.of(*simulated(rng, 900, gap=4), np.array(list("abc")).repeat(300))
    answers, _ = simulated(rng, 500, gap=4)
    labels = {row: rng.choice(TASK.labels) for row in range(50)}
    assert 0.35 < estimate(TASK, record, answers, labels=labels)["accuracy"]["mean"] < 0.68


def test_a_weak_model_cannot_tell_the_shares():
    rng, domains = np.random.default_rng(0), np.array(list("abc")).repeat(300)

    def share(gap):
        record = HeldOutAnswers.of(*simulated(rng, 900, gap=gap), domains)
        return estimate(TASK, record, simulated(rng, 500, 0.2, gap)[0])["shares"]["yes"]

    assert width(share(0.3)) > 0.25 > 0.1 > width(share(4))


def test_picked_rows_go_through_a_spreadsheet_and_back(day, tmp_path, capsys):
    output, flags = tmp_path / "to_label.csv", [f"--model={day.run}", f"--input={day.unlabelled}"]
    assert command("evaluate", *flags, "--pick=400", f"--output={output}") == 0
    assert any(row["text"].startswith("'@home") for row in read_csv(output))
    assert command("evaluate", *flags, "--pick=50", f"--output={output}") == 2
    assert "may hold labels" in capsys.readouterr().err
    everything = [
        [r["text"], day.rows[int(r["id"])][1], r["pick_chance"]] for r in read_csv(output)
    ]
    filled = write_csv(tmp_path / "all.csv", everything, ["text", "label", "pick_chance"])
    assert evaluate(day.run, filled)["loss"] == pytest.approx(
        evaluate(day.run, day.labelled)["loss"]
    )

    assert command("evaluate", *flags, "--pick=50", f"--output={output}", "--overwrite") == 0
    picked = read_csv(output)
    assert list(picked[0]) == ["id", "text", "label", "pick_chance"]
    ids = [int(row["id"]) for row in picked]
    assert ids == day.model.pick([row[0] for row in day.rows]) and not any(
        r["label"] for r in picked
    )
    rows = [
        [r["text"], day.rows[at][1], r["pick_chance"]] for at, r in zip(ids, picked, strict=True)
    ]
    write_csv(output, rows, ["text", "label", "pick_chance"])
    merged = [
        [text, label * (at in ids), domain] for at, (text, label, domain) in enumerate(day.rows)
    ]
    apart = evaluate(day.run, day.unlabelled, f"--labels={output}")
    assert apart["n"] == 50
    assert apart["estimate"] == evaluate(day.run, write_csv(tmp_path / "m.csv", merged))["estimate"]

    answers = np.array(day.model.predict([day.rows[at][0] for at in ids]))
    weights = [1 / float(row[2]) for row in rows]
    expected = np.average(answers == [row[1] for row in rows], weights=weights)
    assert evaluate(day.run, output)["estimate"]["accuracy"]["mean"] == pytest.approx(expected)
    write_csv(output, [["some other text", "good"]], ["text", "label"])
    assert command("evaluate", *flags, f"--labels={output}") == 2
    assert "line 2: no unlabelled row" in capsys.readouterr().err


def test_with_several_labels_a_blank_is_unlabelled_only_where_the_table_shows_it(tmp_path, capsys):
    def table(name, rows):
        return write_csv(tmp_path / name, rows, ["text", "label"])

    rows = [[text, json.dumps([label, "any"])] for text, label, _ in source_rows(50)]
    settings = {"data.path": table("old.csv", rows[:140]), "data.multi_label": True}
    assert helpers.train(run := tmp_path / "run", helpers.SVM | settings | {"data.target": ""}) == 0
    blank = [[text, ""] for text, _ in rows[150:]]
    assert evaluate(run, table("none.csv", blank))["n"] == 0
    assert (
        evaluate(run, table("some.csv", [*rows[140:149], [rows[149][0], "[]"], *blank]))["n"] == 10
    )
    assert evaluate(run, table("most.csv", [*rows[140:190], *blank[40:]]))["n"] == 60
    doubtful = table("doubtful.csv", [*rows[140:150], *blank])
    assert command("evaluate", f"--model={run}", f"--input={doubtful}") == 2
    assert "write [] for a text" in capsys.readouterr().err


def test_novelty_sets_aside_other_kinds_of_text_and_keeps_a_new_domain(day, tmp_path, capsys):
    others = [
        "WIN $1,000 NOW!!! http://x.example/7",
        "def f(x):\n  return x + 1",
        "\u826f\u3044",
        "",
    ]
    texts = [*(row[0] for row in day.rows[1:]), *others]
    source = write_csv(tmp_path / "in.csv", enumerate(texts), ["id", "text"])
    flags = f"--input={source}", f"--output={tmp_path}/out.csv", "--novelty"
    assert command("predict", f"--model={day.run}", *flags) == 0
    found = np.array([float(row["novelty"]) for row in read_csv(tmp_path / "out.csv")])
    assert found[-4:].min() > max(found[:-4].max(), 0.95) and np.mean(found[:-4] > 0.95) < 0.2
    np.testing.assert_allclose(day.model.novelty(texts[-2:]), found[-2:], atol=1e-6)
    assert command("export", f"--model={day.run}", f"--output={tmp_path}/export") == 0
    assert command("predict", f"--model={tmp_path}/export", *flags) == 2
    assert "--with-sources" in capsys.readouterr().err


def test_a_least_precision_holds_on_a_new_domain_and_in_an_export(day, tmp_path, capsys):
    data, export = columns(noisy_rows("newer", 1500)), tmp_path / "export"
    careful = day.model.with_min_precision(0.94, "bad")
    answers = careful.predict(data["text"])
    plain, ours = (
        metrics.precision_score(data["label"], given, pos_label="bad")
        for given in [day.model.predict(data["text"]), answers]
    )
    assert plain < 0.92 < ours and 0 < careful.results["recall"] < 0.9

    flags = [f"--model={day.run}", "--min-precision=0.94", "--positive-label=bad"]
    assert command("export", *flags, f"--output={export}") == 0
    assert mscl_jax.load(export).predict(data["text"]) == answers
    card = (export / "README.md").read_text()
    assert "For a precision of 0.94" in card
    lines = (
        card.split("```python")[1].split("```")[0].replace('["A text."]', repr(data["text"][:99]))
    )
    capsys.readouterr()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(export)
        exec(lines, {})
    assert capsys.readouterr().out.strip() == repr(answers[:99])
    assert (
        command("predict", *flags, f"--input={day.unlabelled}", f"--output={tmp_path}/p.csv") == 0
    )
    expected = careful.predict([row[0] for row in day.rows])
    assert [row["prediction"] for row in read_csv(tmp_path / "p.csv")] == expected


def test_a_precision_that_the_left_out_rows_do_not_support_is_refused(day):
    with pytest.raises(mscl_jax.UserError, match=r"cannot be promised.*support 0\.9\d* at most"):
        day.model.with_min_precision(0.999)


@pytest.mark.parametrize("name", ["accuracy", "f1_macro", "roc_auc", "neg_log_loss"])
def test_a_loaded_model_serves_scikit_learns_scorers(day, name):
    data, ours = columns(day.rows), evaluate(day.run, day.labelled)
    good = day.model.predict_proba(data["text"])[:, 1]
    expected = {
        "accuracy": ours["accuracy"],
        "f1_macro": ours["macro_f1"],
        "roc_auc": metrics.roc_auc_score(data["label"], good),
        "neg_log_loss": -ours["loss"],
    }
    found = metrics.get_scorer(name)(day.model, data["text"], data["label"])
    assert found == pytest.approx(expected[name], abs=1e-5)
