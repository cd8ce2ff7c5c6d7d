"""A whole update: its rows, its choice among contenders, its calibration and its record."""

import dataclasses
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import numpy as np

from mscl_jax.core.errors import UserError, listed, require
from mscl_jax.core.files import filling, write_json
from mscl_jax.data.examples import Example, Examples
from mscl_jax.data.labels import Label, LabelSet, count_names, names_in, unknown_in
from mscl_jax.models.assessment import warn_if_unrecorded
from mscl_jax.models.cards import Evidence
from mscl_jax.models.ensemble import Ensemble
from mscl_jax.models.exported import OnnxModel
from mscl_jax.models.held_out import HeldOutAnswers
from mscl_jax.models.input_tables import InputRows
from mscl_jax.models.intervals import score_intervals
from mscl_jax.models.known_words import KnownWords
from mscl_jax.models.label_shift import profile_of
from mscl_jax.models.loading import ready
from mscl_jax.models.novelty import Novelty
from mscl_jax.models.prediction_sets import fit_cuts
from mscl_jax.models.predictor import Predicted
from mscl_jax.models.stored import StoredModel
from mscl_jax.models.training_record import TrainingRecord
from mscl_jax.networks.tasks.base import Task
from mscl_jax.reading.layouts.file_names import ONLY_DOMAIN
from mscl_jax.reading.partly_labelled import is_labelled
from mscl_jax.updating.corrections import Clues, as_part
from mscl_jax.updating.judging import Contender, Judge, left_out
from mscl_jax.updating.new_labels import with_new_labels

_FORMAT_VERSION, _RESULTS = 1, "results.json"
_LEAST_ROWS, _LEAST_RECORDED = 10, 20
_WEIGHTS = 0.3, 1.0, 3.0  # Of a new row in a correction.
_TEMPERATURE_DOUBT, _DOUBT_IF_UNCALIBRATED = 0.25, 1.5


class Compared(TypedDict):
    before: dict[str, Any]
    after: dict[str, Any]


class UpdateResults(Compared):
    """Each side's scores are on rows that it had not trained on."""

    outcome: str  # For the old labels: kept, corrected or refitted.
    weight: float
    new_labels: list[str]
    train_size: int
    test: NotRequired[Compared]  # On rows that the table marks so.
    notes: list[str]


def update(
    model: StoredModel, given: InputRows, old: Examples, descriptions: list[tuple[str, str]]
) -> tuple[StoredModel, UpdateResults]:
    """`model` is ready, and `old` is its own table or has no rows."""
    notes: list[str] = []
    described = _as_rows(descriptions, model, notes)
    if model.evidence.operating_point:
        notes.append("The least precision was fitted for the old model. Ask for it again.")
        kept = model.task.thresholds if model.task.is_multi_label else ()
        model = model.with_task(dataclasses.replace(model.task, thresholds=kept))
    task, (is_used, is_test) = model.task, _usable(model, given.examples, notes)
    rows, old = given.examples[is_used], old[is_labelled(old) & (old.splits != "test")]
    old = old[np.array([set(names_in(label)) <= set(task.labels) for label in old.labels], bool)]
    names = sorted(count_names((rows + described).labels).keys() - set(task.labels))
    known = [_among(label, task) for label in rows.labels]
    is_old = np.array([label != "" for label in known], bool)
    require(
        bool(names) or len(set(rows.texts)) >= _LEAST_ROWS,
        f"An update needs {_LEAST_ROWS} labelled texts that the model has not trained on, and has "
        f"{len(set(rows.texts))}. {' '.join(notes)}",
    )

    predicted = model.predict([*rows.texts, *described.texts])
    before = predicted.log_probabilities[: len(rows)]
    updated, after, outcome, weight = model, before.astype(float), "kept", 0.0
    if len(set(rows.texts[is_old])) >= _LEAST_ROWS:
        doubt = _TEMPERATURE_DOUBT if model.set_cuts else _DOUBT_IF_UNCALIBRATED
        judge = Judge(
            task, dataclasses.replace(rows, labels=np.array(known, object))[is_old], doubt
        )
        answers = Predicted(before[is_old], predicted.features[: len(rows)][is_old])
        contenders = _contenders(model, judge, answers, old, notes)
        winner, chosen = judge.winners(contenders)
        updated, outcome, weight = winner.trained(), winner.outcome, winner.weight
        temperature = judge.temperature(winner.answers)
        updated = ready(_tempered(updated, temperature))
        after[is_old] = task.tempered(before[is_old] if outcome == "kept" else chosen, temperature)
    if names:
        updated, logits = with_new_labels(updated, names, rows + described, old)
        order = np.argsort(np.array([*task.labels, *names], object))
        after = task.log_probabilities(
            np.hstack([task.logits(after), logits[: len(rows)]])[:, order]
        )

    has_learned = outcome != "kept" or bool(names)
    learned = rows + described if has_learned else Examples.of([])
    updated = _with_sources(updated, model, learned, old)
    if has_learned or not model.held_out:
        chances = None if given.chances is None else given.chances[is_used]
        updated = _with_record(updated, _record(updated.task, rows, after, chances))
    results = UpdateResults(
        outcome=outcome,
        weight=weight,
        new_labels=names,
        train_size=len(rows),
        before=_scores(task, rows, before),
        after=_scores(updated.task, rows, after),
        notes=notes,
    )
    if len(test := given.examples[is_test]):
        both = (
            _scores(m.task, test, m.predict(test.texts).log_probabilities) for m in [model, updated]
        )
        results["test"] = Compared(before=next(both), after=next(both))
    return updated.on_host(), results


def save_update(model: StoredModel, results: UpdateResults, folder: Path) -> None:
    with filling(folder, last=_RESULTS) as scratch:
        scratch.mkdir(exist_ok=True)
        model.save(scratch / "model")
        write_json(scratch / _RESULTS, results, _FORMAT_VERSION)


def _usable(model: StoredModel, rows: Examples, notes: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """The rows to learn from, and those to test on."""
    warn_if_unrecorded(model)
    has_label, is_trained = is_labelled(rows), model.trained_on.holds(rows.texts)
    is_test = has_label & ~is_trained & (rows.splits == "test")
    is_used = has_label & ~is_trained & ~TrainingRecord.of(rows[is_test]).holds(rows.texts)
    reasons = {
        "have no label": ~has_label,
        "were trained on already": has_label & is_trained,
        "are test rows or copies of them": has_label & ~is_trained & ~is_used,
    }
    for reason, is_left_out in reasons.items():
        if count := is_left_out.sum():
            notes.append(f"{count} rows {reason}, and were not learned from.")
    return is_used, is_test


def _as_rows(descriptions: list[tuple[str, str]], model: StoredModel, notes: list[str]) -> Examples:
    """A new label's description serves as an example of it."""
    task, known = model.task, set(map(str.casefold, model.task.labels))
    require(
        not (descriptions and model.pair_columns),
        "A description cannot stand for a pair of texts. Give rows that have the new label.",
    )
    if unused := sorted({label for label, _ in descriptions if label.casefold() in known}):
        notes.append(f"The model knows {listed(unused)}, so those descriptions were not used.")
    return Examples.of(
        Example(words, LabelSet.of([label]) if task.is_multi_label else label, ONLY_DOMAIN)
        for label, words in descriptions
        if label not in unused
    )


def _among(label: Label, task: Task) -> Label:
    names = [name for name in names_in(label) if name in task.labels]
    return LabelSet.of(names, unknown_in(label)) if task.is_multi_label else "".join(names)


def _contenders(
    model: StoredModel, judge: Judge, predicted: Predicted, old: Examples, notes: list[str]
) -> list[Contender]:
    task, clues = model.task, Clues.of(model.task, judge.rows.texts, predicted)

    def corrected(weight: float) -> Contender:
        def solved(rows: np.ndarray) -> Any:
            shares = weight * judge.shares
            return clues.solved(task, rows, judge.marks, shares, np.eye(len(task.labels)))

        logits = left_out(judge.folds, lambda trained, rows: clues.logits(solved(trained), rows))
        return Contender(
            "corrected",
            weight,
            task.log_probabilities(logits),
            lambda: clues.model(model, task, solved(np.ones(len(logits), bool))),
        )

    found = [Contender("kept", 0.0, predicted.log_probabilities, lambda: model)]
    found += map(corrected, _WEIGHTS)
    if len(old):
        from mscl_jax.updating.refitting import refits  # It needs JAX.

        try:
            found += refits(model, old, judge)
        except UserError as error:
            notes.append(f"It was not fitted again on the old table. {error}")
    return found


def _tempered(model: StoredModel, temperature: float) -> StoredModel:
    task, held_out = model.task, model.held_out
    if isinstance(model, OnnxModel):  # The lines that serve its graph know of no temperature.
        model = Ensemble(task, (as_part(model),), (1.0,), evidence=model.evidence)
    if task.thresholds:
        thresholds = np.exp(task.tempered(np.log(task.thresholds), temperature))
        model = model.with_task(dataclasses.replace(task, thresholds=tuple(thresholds.tolist())))
    if held_out:
        answers = task.tempered(held_out.log_probabilities, temperature)
        model = _with_record(model, dataclasses.replace(held_out, log_probabilities=answers))
    return dataclasses.replace(model, temperature=model.temperature * temperature)


def _record(
    task: Task, rows: Examples, answers: np.ndarray, chances: np.ndarray | None
) -> HeldOutAnswers | None:
    if len(rows) < _LEAST_RECORDED:
        return None
    at = np.arange(len(rows))
    if chances is not None:  # Picked rows are harder than their file, which this draw undoes.
        totals = (1 / chances).cumsum()
        at = totals.searchsorted((at + 0.5) * totals[-1] / len(rows))
    return HeldOutAnswers.of(answers[at], task.encode(rows.labels[at]), rows.domains[at])


def _with_record(model: StoredModel, record: HeldOutAnswers | None) -> StoredModel:
    if not record:
        return dataclasses.replace(model, held_out=None, profile=None, set_cuts=())
    parts = model.task, record.log_probabilities, record.targets
    return dataclasses.replace(
        model, held_out=record, profile=profile_of(*parts), set_cuts=tuple(fit_cuts(*parts))
    )


def _with_sources(
    updated: StoredModel, model: StoredModel, learned: Examples, old: Examples
) -> StoredModel:
    """What the old model knew of its table and its texts, and the new texts with those."""
    known_words, novelty, texts = model.known_words, model.novelty, learned.texts.tolist()
    if len(old) and not novelty:
        known_words, novelty = KnownWords.of(old), Novelty.of(old)
    if texts:
        known_words = known_words and known_words.with_more(texts)
        novelty = novelty and novelty.with_more(texts)
    evidence = dataclasses.replace(model.evidence, operating_point=None)
    if texts or not model.held_out:  # The old scores and forecast are of other answers.
        evidence = Evidence(saw_target_text=model.evidence.saw_target_text)
    return dataclasses.replace(
        updated,
        text_column=model.text_column,
        pair_columns=model.pair_columns,
        reading=model.reading,
        known_words=known_words,
        novelty=novelty,
        training_record=model.trained_on.with_texts(learned),
        evidence=evidence,
    )


def _scores(task: Task, rows: Examples, answers: np.ndarray) -> dict[str, Any]:
    if not len(rows):
        return {"n": 0}
    scores = task.score(rows.labels, answers)
    return {**scores, "intervals": score_intervals(task, rows.labels, answers, scores)}


def describe_outcome(results: UpdateResults) -> str:
    weight, names = f"{results['weight']:g}", results["new_labels"]
    words = {
        "kept": "It keeps its answers among the old labels, since no change was clearly better.",
        "corrected": f"It has a correction, which learned from the new rows at weight {weight}.",
        "refitted": f"It was fitted again, with each new row counting as {weight} old ones.",
    }[results["outcome"]]
    return f"{words} New labels: {listed(names)}." if names else words
