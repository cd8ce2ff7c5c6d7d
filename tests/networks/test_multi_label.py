"""Several labels a text: scores, losses, thresholds, reading, and the commands."""

import json

import jax
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import metrics

import mscl_jax
from mscl_jax.core.errors import UserError
from mscl_jax.data.config import DataConfig
from mscl_jax.data.labels import LabelSet, names_in
from mscl_jax.estimator import TextClassifier
from mscl_jax.networks.tasks.multi_label import MultiLabel
from mscl_jax.ops.contrastive import supervised_contrastive_loss
from mscl_jax.ops.queue import empty_queue, enqueue
from mscl_jax.reading.loading import load_examples
from tests import helpers

TASK = MultiLabel(("a", "b", "c"), ("one",))
SETS = [["spa", "wi-fi"], [], ["wi-fi"], ["pool", "spa"], ["spa", "pool"], ["pool"], ["spa"]]


def random_rows(seed, count=200):
    rng = np.random.default_rng(seed)
    truth = rng.random((count, 3)) < [0.4, 0.3, 0.05]
    labels = np.array([LabelSet.of(np.array(TASK.labels)[row]) for row in truth], object)
    return truth, labels, (2 * truth - 2 + rng.normal(size=truth.shape)).astype(np.float32)


@pytest.mark.parametrize("seed", range(3))
def test_scores_and_losses_are_scikit_learns_and_pytorchs(seed):
    truth, labels, logits = random_rows(seed)
    scores = TASK.score(labels, TASK.log_probabilities(logits))
    for average in ["micro", "macro"]:
        expected = metrics.f1_score(truth, logits > 0, average=average)
        assert scores[f"{average}_f1"] == pytest.approx(expected)
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(truth, logits > 0))

    weights = np.array([1, 0.5, 4], np.float32)
    for ours, theirs in [(None, None), (weights, torch.tensor(weights))]:
        loss = torch.nn.BCEWithLogitsLoss(pos_weight=theirs, reduction="none")
        expected = loss(torch.tensor(logits), torch.tensor(truth).float()).sum(1)
        found = TASK.row_losses(jax.numpy.array(logits), TASK.encode(labels), ours)
        np.testing.assert_allclose(found, expected, atol=1e-5)
        assert theirs is not None or scores["loss"] == pytest.approx(
            expected.mean().item(), abs=1e-5
        )


def test_a_temperature_divides_the_logits_even_near_certainty():
    logits = np.array([[-60, 0.5, 60]], np.float32)
    tempered = TASK.tempered(TASK.log_probabilities(logits), 20)
    np.testing.assert_allclose(np.exp(tempered), torch.tensor(logits / 20).sigmoid(), atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_thresholds_give_the_best_f1_and_a_rare_label_takes_the_common_one(seed):
    truth, labels, logits = random_rows(seed)
    task = TASK.with_fitted_thresholds(TASK.log_probabilities(logits), TASK.encode(labels))
    cuts = TASK.logits(np.log(task.thresholds))
    for own, marks, cut in [(logits[:, 0], truth[:, 0], cuts[0]), (logits, truth, cuts[2])]:
        precision, recall, _ = metrics.precision_recall_curve(marks.ravel(), own.ravel())
        best = (2 * precision * recall / np.maximum(precision + recall, 1e-9)).max()
        assert metrics.f1_score(marks.ravel(), own.ravel() >= cut) == pytest.approx(best)


def test_positives_are_weighed_by_shared_labels_in_the_batch_and_the_queue():
    sets = [{0, 1}, {1}, set(), {2}, {0, 1, 2}, set(), {0}, {1, 2}]
    marks = np.array([[label in own for label in range(3)] for own in sets], np.int8)
    features, real = np.random.default_rng(0).normal(size=(8, 4)).astype("f"), np.ones(4, bool)
    queue = empty_queue(6, features=features[0], labels=marks[0])
    queue = enqueue(queue, real, features=features[4:], labels=marks[4:])
    found = supervised_contrastive_loss(
        features[:4], marks[:4], real, queue, temperature=0.2, detach_batch=False
    )
    unit, losses = features / np.linalg.norm(features, axis=1, keepdims=True), []
    for i in [0, 1, 3]:  # The text with no label has no positive.
        others = [j for j in range(8) if j != i]
        scores = np.exp(unit[others] @ unit[i] / 0.2)
        weights = [len(sets[i] & sets[j]) / len(sets[i] | sets[j]) for j in others]
        losses.append(-np.average(np.log(scores / scores.sum()), weights=weights))
    assert found == pytest.approx(np.mean(losses), rel=1e-5)


def marked(yes, no):
    names = ["pool", "spa", "wi-fi"]
    return {name: [yes if name in own else no for own in SETS] for name in names}


def read(path, **options):
    examples = load_examples(DataConfig(path=str(path), multi_label=True, **options))
    return list(map(names_in, examples.labels))


@pytest.mark.parametrize(
    ("name", "columns", "options"),
    [
        ("lists.jsonl", {"labels": SETS}, {}),
        ("lists.parquet", {"label": SETS}, {}),
        ("pandas.csv", {"label": SETS}, {}),
        ("numpy.csv", {"label": list(map(np.array, SETS))}, {}),
        ("joined.csv", {"label": list(map("#".join, SETS))}, {}),
        ("commas.xlsx", {"label": list(map(", ".join, SETS))}, {}),
        ("spaces.csv", {"label": list(map(" ".join, SETS))}, {}),
        ("own.csv", {"label": list(map("::".join, SETS))}, {"label_separator": "::"}),
        ("found.csv", {"id": range(7)} | marked(1, 0), {}),
        ("ticks.xlsx", marked("x", None), {}),
        ("named.csv", {"seen": [1] * 7} | marked(True, False), {"label_column": "spa,pool,wi-fi"}),
        ("spacy.jsonl", {"label": pd.DataFrame(marked(1.0, 0.0)).to_dict("records")}, {}),
    ],
)
def test_every_form_gives_the_same_sets(name, columns, options, tmp_path):
    frame, path = pd.DataFrame({"text": list("abcdefg")} | columns), tmp_path / name
    {
        ".jsonl": lambda: frame.to_json(path, orient="records", lines=True),
        ".parquet": lambda: frame.to_parquet(path),
        ".csv": lambda: frame.to_csv(path, index=False),
        ".xlsx": lambda: frame.to_excel(path, index=False),
    }[path.suffix]()
    assert read(path, **options) == list(map(sorted, SETS))


def test_a_dropped_label_leaves_its_rows_and_a_listed_comma_stays(tmp_path):
    rows = [{"text": "a", "label": ["x, y", "spa"]}, {"text": "b", "label": ["pool"]}]
    (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert read(tmp_path / "t.jsonl", label_map="pool:,spa:sauna") == [["sauna", "x, y"], []]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text,spa,pool\na,1,0\nb,0,1\nc,1,1\nd,-1,-1\n", "line 5: the label 'spa' is marked '-1'"),
        ('text,label\na,"x,y"\nb,z|w\n', "could be joined by any of"),
        ("text,label\na,spa\nb,#N/A\n", "spreadsheet error"),
        ("text,label\na,spa;pool\nb,Spa\n", "nearly the same"),
    ],
)
def test_doubtful_labels_are_refused(content, message, tmp_path):
    (tmp_path / "t.csv").write_text(content)
    with pytest.raises(UserError, match=message):
        read(tmp_path / "t.csv")


def tagged_rows():
    """A text is good or not, and may also hold "the"."""
    for text, label, domain in helpers.toy_rows():
        yield text, ["good"] * (label == "good") + ["has_the"] * ("the" in text.split()), domain


@pytest.fixture(scope="module")
def flags(encoder_flags, tmp_path_factory):
    rows = [[text, ";".join(labels), domain] for text, labels, domain in tagged_rows()]
    path = helpers.write_csv(tmp_path_factory.mktemp("sets") / "tagged.csv", rows)
    settings = {"data.path": path, "data.multi_label": True, "train.learning_rate": 0.05}
    return encoder_flags["word_cnn"] | settings | {"train.epochs": 8, "cnn.filters": 16}


def test_a_run_learns_resumes_and_predicts_what_it_scored(flags, tmp_path, capsys):
    run = helpers.assert_resumes_exactly(flags | {"train.checkpoint_every": 20}, tmp_path, 30)
    scores = helpers.results(run)["targets"]["toys"]
    stored = json.loads((run / "model" / "model.json").read_text())
    assert scores["micro_f1"] > 0.8 and "micro-F1" in capsys.readouterr().out
    assert stored["thresholds"] != [0.5, 0.5]

    assert helpers.predict(run, flags["data.path"], tmp_path / "out.csv") == 0
    rows = [row for row in helpers.read_csv(tmp_path / "out.csv") if row["domain"] == "toys"]
    answers = [json.loads(row["prediction"]) for row in rows]
    truth = [[name in row["label"] for name in stored["labels"]] for row in rows]
    given = [[name in answer for name in stored["labels"]] for answer in answers]
    assert metrics.f1_score(truth, given, average="micro") == pytest.approx(scores["micro_f1"])

    model, texts = mscl_jax.load(run), [row["text"] for row in rows]
    assert model.predict(texts) == answers
    assert (model.predict_proba(texts) >= stored["thresholds"]).tolist() == given
    capsys.readouterr()
    assert (
        helpers.command("evaluate", f"--model={run}", f"--input={flags['data.path']}", "--json")
        == 0
    )
    evaluated = json.loads(capsys.readouterr().out)["domains"]["toys"]
    assert evaluated["macro_f1"] == pytest.approx(scores["macro_f1"])


@pytest.mark.parametrize(
    "settings", [{"method": "intra"}, {"train.balance": "class"}, {"method": "cfd"}]
)
def test_what_needs_one_label_says_so(settings, flags, tiny_bert, tmp_path, capsys):
    assert helpers.train(tmp_path, flags | {"encoder.name": tiny_bert} | settings) == 2
    assert "needs one label for each text" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize("method", ["moe", "cond_d", "irm+vrex+group_dro+coral", "man_moe"])
def test_the_other_methods_learn_sets(method, flags, tmp_path):
    assert (
        helpers.train(tmp_path, flags | {"method": method, "irm.weight": 1, "vrex.weight": 1}) == 0
    )
    assert helpers.results(tmp_path)["validation"]["micro_f1"] > 0.8


def test_the_estimator_takes_and_gives_a_column_for_each_label(flags):
    texts, sets, _ = zip(*tagged_rows(), strict=True)
    y = np.array([["has_the" in own, False, "good" in own] for own in sets], int)
    settings = {k: v for k, v in flags.items() if not k.startswith("data.")}
    estimator = TextClassifier("quickstart", settings | {"method": "erm"}).fit(list(texts), y)
    assert metrics.f1_score(y, estimator.predict(texts), average="micro") > 0.9
    assert estimator.predict_proba(texts).max(axis=0).round().tolist() == [1, 0, 1]
