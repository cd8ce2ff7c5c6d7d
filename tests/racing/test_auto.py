import html.parser
import shutil

import numpy as np
import pytest
from sklearn.metrics import precision_score, recall_score

import mscl_jax
from mscl_jax.fitting import speeds
from mscl_jax.racing import budgeting, folds, portfolio, race, verdict
from mscl_jax.racing.choosing import Judge
from mscl_jax.racing.trials import Trials
from tests import helpers

HOSTILE = "great fine <script>alert(1)</script> {{ 7 * 7 }} fine great"


def noisy_rows():
    return [*helpers.toy_rows(), [HOSTILE, "bad", "books"]]


def auto(data, workdir, *flags):
    return helpers.command("auto", f"--input={data}", f"--workdir={workdir}", "--budget=1h", *flags)


@pytest.fixture(scope="module", autouse=True)
def no_hub():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
        yield


@pytest.fixture(scope="module")
def field(tmp_path_factory, masked_bert):
    frozen = {"config": "few_shot", "encoder.name": str(masked_bert), "encoder.max_length": 24}
    frozen |= {
        "encoder.tail_length": 0,
        "train.head_cost": 1.0,
        "cloze.words": "good:great,bad:poor",
    }
    counted = {"config": "langid_ngrams", "ngrams.buckets": 512}
    absent = {"config": "custom", "encoder.name": "nobody/nothing"}
    path = tmp_path_factory.mktemp("field") / "field.py"
    path.write_text(f"def get_sweep():\n    return {[frozen, counted, absent]}\n")
    return f"--candidates={path}"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return helpers.write_csv(tmp_path_factory.mktemp("race") / "data.csv", noisy_rows())


@pytest.fixture(scope="module")
def raced(data, field):
    assert auto(data, data.parent / "run", field, "--target=toys") == 0
    return data.parent / "run"


def test_a_race_leaves_a_model_a_forecast_and_scores(raced, data, tmp_path):
    results = helpers.results(raced)
    assert results["chosen"]["members"][0]["name"].startswith("ngrams")
    assert [own["rows"] for own in results["candidates"]] == [121, 121, 121, 0]
    assert results["candidates"][-1]["status"] == "failed" and "out of reach" in results["notes"][0]
    estimate = results["estimate"]
    assert 0.9 < estimate["low"] < estimate["mean"] < estimate["high"] <= 1
    assert list(results["left_out"]["majority"]) == ["books", "films", "tools"]
    helpers.assert_predicts_its_target_loss(raced, data, tmp_path / "out.csv")
    card = (raced / "model/README.md").read_text()
    assert f"{estimate['low']:.1%}" in card and "| toys | 40 |" in card
    assert mscl_jax.load(raced).predict_sets(["it was great"]) == [["good"]]
    assert (
        helpers.command("analyze", f"--workdir={raced}", "--examples=4", f"--output={tmp_path}")
        == 0
    )


def test_the_report_quotes_no_row_and_a_table_beside_it_does(raced):
    tags, texts = [], []
    parser = html.parser.HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda *tag: tags.append(tag), texts.append
    parser.feed((raced / "report.html").read_text())
    assert "alert" not in "".join(texts) and "suspect_rows.csv" in texts
    (suspect,) = helpers.read_csv(raced / "suspect_rows.csv")
    assert [*suspect.values()][:6] == ["data.csv", "162", "books", HOSTILE, "bad", "good"]
    assert not [
        tag
        for tag, attributes in tags
        if tag == "script" or {"src", "href"} & dict(attributes).keys()
    ]


def test_the_table_of_thresholds_shows_the_rare_label_as_scikit_learn_scores_it(raced):
    answers = mscl_jax.load(raced)._bundle.held_out
    rare, given = np.bincount(answers.targets).argmin(), answers.log_probabilities.argmax(axis=1)
    scores = (
        score(answers.targets, given, pos_label=rare) for score in [precision_score, recall_score]
    )
    page = (raced / "report.html").read_text()
    (row,) = [line for line in page.splitlines() if line.startswith("<tr><td>none")]
    assert row.endswith("".join(f"<td>{score:.1%}</td>" for score in scores) + "</tr>")


def test_a_targets_texts_and_labels_change_nothing_that_was_chosen(raced, field, tmp_path):
    rows = [
        [f"awful {n} " * 9, "odd", d] if d == "toys" else [t, y, d]
        for n, (t, y, d) in enumerate(noisy_rows())
    ]
    assert (
        auto(helpers.write_csv(tmp_path / "data.csv", rows), tmp_path, field, "--target=toys") == 0
    )
    ours, theirs = helpers.results(tmp_path), helpers.results(raced)
    assert ours["targets"]["toys"]["accuracy"] == 0
    assert (ours["chosen"], ours["estimate"]) == (theirs["chosen"], theirs["estimate"])
    for name in ["model.json", "model.safetensors", "known_words.npz"]:
        assert (tmp_path / "model" / name).read_bytes() == (raced / "model" / name).read_bytes()


def test_ctrl_c_leaves_the_best_so_far_and_a_rerun_goes_on(
    raced, data, field, tmp_path, monkeypatch, capsys
):
    runs, real = [], Trials._fit

    def counting(self, config, share, place):
        if len(runs) == 6 and not (tmp_path / "results.json").exists() and "stop" not in runs:
            runs.append("stop")
            raise KeyboardInterrupt
        runs.append(place)
        return real(self, config, share, place)

    monkeypatch.setattr(Trials, "_fit", counting)
    assert auto(data, tmp_path, field, "--target=toys") == 130
    assert "best model so far" in capsys.readouterr().err and (tmp_path / "report.html").exists()
    assert helpers.results(tmp_path)["chosen"]["name"] == "TF-IDF"
    assert mscl_jax.load(tmp_path).predict(["great"]) == ["good"]
    assert auto(data, tmp_path, field, "--target=toys") == 0
    assert len(set(runs)) == len(runs) and helpers.weights(tmp_path) == helpers.weights(raced)


def test_a_finished_race_is_kept_and_another_is_refused(raced, data, field, tmp_path, capsys):
    copy = shutil.copytree(raced, tmp_path / "copy")
    assert (
        auto(data, copy, field, "--target=toys") == 0
        and "finished already" in capsys.readouterr().err
    )
    other = helpers.write_csv(tmp_path / "other.csv", noisy_rows()[1:])
    for source, flag, words in [
        (data, "--metric=accuracy", "metric changed"),
        (other, "--budget=2h", "'books' has changed"),
        (data, "--config.train.epochs=1", "sets train.epochs itself"),
    ]:
        assert (
            auto(source, copy, field, "--target=toys", flag) == 2
            and words in capsys.readouterr().err
        )
    assert helpers.train(copy, {}) == 2 and helpers.results(copy) == helpers.results(raced)


def test_without_the_hub_one_domain_and_several_labels_get_a_model_in_python(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    rows = helpers.toy_rows()
    columns = {
        "text": [row[0] for row in rows],
        "label": [[row[1], *["very"] * ("very" in row[0])] for row in rows],
    }
    model = mscl_jax.auto(columns, "1h", settings={"data.multi_label": True})
    assert model.predict(["my doll was very great"]) == [["good", "very"]]
    notes = " ".join(model.results["notes"])
    assert "forecast is weaker" in notes and "out of reach" in notes


def test_what_cannot_fit_is_skipped_and_what_overruns_is_stopped(
    data, field, tmp_path, monkeypatch
):
    real = race.Race._make_trial
    monkeypatch.setattr(
        race.Race,
        "_make_trial",
        lambda self, entry, plan, allowance: real(self, entry, plan, 0 if self.mix else allowance),
    )
    assert auto(data, tmp_path, field) == 0
    results = helpers.results(tmp_path)
    assert [own["status"] for own in results["candidates"]] == [
        "chosen",
        "skipped",
        "skipped",
        "failed",
    ]
    assert "None of your candidates" in results["notes"][-1]


def test_a_limit_on_prediction_time_rules_out_a_slow_candidate(data, field, tmp_path, monkeypatch):
    monkeypatch.setattr(speeds, "_probe_seconds", lambda *_: (0.01, 0.1))
    assert auto(data, tmp_path, field, "--max-prediction-ms=20") == 0
    assert "over the limit" in helpers.results(tmp_path)["candidates"][1]["reason"]


def test_targets_that_outlast_the_budget_are_sampled(raced):
    texts, model = np.array(helpers.toy_rows(), object)[:, 0], mscl_jax.load(raced)
    for seconds, count in [(-1, 64), (3600, 160)]:
        rows, answers = verdict.answer_in_time(model._bundle, texts, seconds)
        assert len(set(rows)) == count
        np.testing.assert_allclose(np.exp(answers), model.predict_proba(texts[rows]))


def race_only(manners, masked_bert, monkeypatch):
    tiny = portfolio.Encoder(str(masked_bert), 1)
    monkeypatch.setattr(
        portfolio, "english", lambda: portfolio.Family(tiny, [tiny], [tiny] * 2, [])
    )
    monkeypatch.setattr(portfolio, "_LENGTHS", (24,))
    real = portfolio.built_in
    kept = [f"{masked_bert.name}, {manner}" for manner in manners]
    monkeypatch.setattr(
        portfolio, "built_in", lambda *a: [next(c for c in real(*a) if c.name == n) for n in kept]
    )
    monkeypatch.setattr(Judge, "victor_over", lambda *_: None)  # A random encoder would drop out.
    monkeypatch.setattr(budgeting, "_ENOUGH_PASSES", 1)
    monkeypatch.setattr(budgeting, "_USUAL_EPOCHS", 1)
    return kept


def test_the_built_in_pretrained_candidates_race_and_grow(masked_bert, tmp_path, monkeypatch):
    kept = race_only(["cloze", "fine-tuned"], masked_bert, monkeypatch)
    sizes, make = [], race.Race._make_trial
    monkeypatch.setattr(
        race.Race,
        "_make_trial",
        lambda s, e, p, a: sizes.append((e.name, p.rows)) or make(s, e, p, a),
    )
    rows = [row for row in helpers.toy_rows(400) if row[2] != "tools"]
    data = helpers.write_csv(tmp_path / "data.csv", rows)
    flags = "--target=toys", "--config.cloze.words=good:great,bad:poor"
    assert auto(data, tmp_path / "race", *flags) == 0
    assert sizes[1:] == [(kept[0], 512), (kept[0], 800), (kept[1], 800)]
    assert [entry["rows"] for entry in helpers.results(tmp_path / "race")["candidates"]] == [
        800
    ] * 3
    assert not [*tmp_path.glob("race/race/runs/*/checkpoints")]


def test_without_time_for_a_last_run_the_folds_models_answer_together(
    masked_bert, tmp_path, monkeypatch
):
    race_only(["fine-tuned"], masked_bert, monkeypatch)
    plans, standing = budgeting.Budgeting.plans, race.Race.standing
    monkeypatch.setattr(
        budgeting.Budgeting,
        "plans",
        lambda self, entry, rows: [*plans(self, entry, rows)][entry.name != "TF-IDF" :],
    )
    monkeypatch.setattr(race.Race, "standing", lambda self: standing(self)[-1:])
    data = helpers.write_csv(tmp_path / "data.csv", helpers.toy_rows())
    assert auto(data, tmp_path / "race", "--target=toys", "--config.data.positive_label=bad") == 0
    (member,) = helpers.results(tmp_path / "race")["chosen"]["members"]
    model = mscl_jax.load(tmp_path / "race")._bundle
    assert (member["models"], member["rows"], model.task.positive_label) == (3, 120, "bad")
    assert sorted(part.task.domains for part in model.members) == [
        ("books", "films"),
        ("books", "tools"),
        ("films", "tools"),
    ]
    helpers.assert_predicts_its_target_loss(tmp_path / "race", data, tmp_path / "out.csv")

    weights = (tmp_path / "race/model/member_0/model.safetensors").read_bytes()
    monkeypatch.setattr(Trials, "_fit", None)
    assert (
        auto(
            data,
            tmp_path / "race",
            "--target=toys",
            "--config.data.positive_label=bad",
            "--budget=2h",
        )
        == 0
    )
    assert (tmp_path / "race/model/member_0/model.safetensors").read_bytes() == weights


def test_a_rare_label_with_a_comma_is_calibrated_at_its_share_of_the_table(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(folds, "_MOST_JUDGED", 300)
    rows = helpers.toy_rows(400)
    rows = [r for n, r in enumerate(rows) if r[1] == "good" or n % 20 < 2]
    rows = [[text, label.replace("bad", "bad, or: worse"), domain] for text, label, domain in rows]
    assert auto(helpers.write_csv(tmp_path / "data.csv", rows), tmp_path / "race") == 0
    assert all(entry["rows"] for entry in helpers.results(tmp_path / "race")["candidates"][:3])
    held_out = mscl_jax.load(tmp_path / "race")._bundle.held_out
    share = np.mean([row[1] != "good" for row in rows])
    assert np.mean(held_out.targets == 0) == pytest.approx(share, abs=0.03) and share < 0.12
