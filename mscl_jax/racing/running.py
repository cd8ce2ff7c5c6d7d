"""A whole race: from a request to a folder with a model, its forecast and a report."""

import collections
import contextlib
import dataclasses
import logging
import signal
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mscl_jax.core import devices, memory
from mscl_jax.core.errors import Stopped, require
from mscl_jax.core.files import write_arrays
from mscl_jax.core.hardware import Chip, Precision
from mscl_jax.core.locks import locked
from mscl_jax.data.protocols import choose_domains
from mscl_jax.data.split_checks import check_splits
from mscl_jax.data.splits import Splits, make_splits
from mscl_jax.data.summary import describe_seen
from mscl_jax.encoders import checkpoint_files
from mscl_jax.encoders.base import is_checkpoint
from mscl_jax.fitting import speeds
from mscl_jax.fitting.inputs import Inputs
from mscl_jax.fitting.setup import Observer
from mscl_jax.models.cards import Grouping
from mscl_jax.models.evaluation import DomainScores, domain_scores
from mscl_jax.models.loading import load_model
from mscl_jax.networks.tasks.choosing import task_for
from mscl_jax.racing import candidates, folder, portfolio
from mscl_jax.racing.budgeting import Budgeting
from mscl_jax.racing.choosing import Judge, Mix
from mscl_jax.racing.clock import Clock
from mscl_jax.racing.entries import Entry, speeds_of
from mscl_jax.racing.folds import Sources
from mscl_jax.racing.forecast import Prior, forecast
from mscl_jax.racing.race import Race
from mscl_jax.racing.remarks import remarks
from mscl_jax.racing.report import write_report
from mscl_jax.racing.request import RaceRequest
from mscl_jax.racing.trials import Trials
from mscl_jax.racing.verdict import RaceResults, Winner, answer_in_time
from mscl_jax.runs import run_folder
from mscl_jax.runs.fingerprint import Fingerprint
from mscl_jax.studies.sweeps.baselines import BASELINE

_logger = logging.getLogger(__name__)
_VALIDATION_FRACTION, _MOST_VALIDATED = 0.1, 500
_STARTING_SECONDS = 8.0  # Charged for imports and for reading the data.
_OVERRUN = 0.05  # Of the budget: how long the targets may go on being scored after it.
_WEAKER = {
    Grouping.CLUSTERS: "The rows have one domain, or domains that share too few labels, so "
    "clusters of similar texts stood in for domains. The forecast is weaker for that, and may be "
    "too high. If a column says where each text comes from, give it as --domain-column.",
    Grouping.RANDOM: "Neither domains nor clusters of texts could be left out, so random rows "
    "were. The forecast is much weaker: it is for more texts like these, not for a new domain.",
}
_OFFLINE = "The Hugging Face hub was out of reach, so only encoders on this machine could race."

ByDomain = dict[str, DomainScores]


class RaceObserver(Observer):
    """Is told how a race goes. This one only logs."""

    def say(self, message: str) -> None:
        _logger.debug(message)  # Hundreds of trials would each have their say.

    def begin(self, sources: Sources, clock: Clock, metric: str) -> None:
        """Before the first trial."""

    def note(self, entry: Entry) -> None:
        _logger.info("%s: %s, %s. %s", entry.name, entry.status, entry.score, entry.reason)

    def announce(self, stage: str) -> None:
        _logger.info(stage)


def run_race(
    request: RaceRequest, workdir: Path, inputs: Inputs, observer: RaceObserver, started: float
) -> RaceResults:
    """`started` is when the budget began, on `time.monotonic`'s clock.

    On a signal it raises `Stopped`, and leaves the best model so far with its results and report.
    """
    request.validate()
    require(workdir.is_dir() or not workdir.exists(), f"{workdir} is a file. Give a folder.")
    record = folder.begun_record(workdir)
    if record:
        run_folder.note_kept_defaults(workdir, request.config, record)
    request, rules = folder.as_begun(request, record)
    field = candidates.from_sweep(request) if request.candidates else []
    field = folder.candidates_as_begun(workdir, field, record) if record else field
    splits, fingerprint = _load(request, inputs, rules.split_version)
    task = task_for(splits.task, request.config.data)
    sources = Sources.of(splits, task, rules.hastens_rare_labels)
    require(
        request.metric != "positive_f1" or bool(sources.task.positive_label),
        "The metric positive_f1 needs --positive-label, unless there are just two labels.",
    )
    request.config.entailment.check_labels(sources.task.labels)
    chip = Chip.of(devices.data_mesh().devices.flat[0])
    begun = folder.tried_names(workdir)
    rivals = field or portfolio.built_in(request, sources.rows, chip.is_accelerator, begun)
    entries = [*map(Entry, [portfolio.baseline(request, sources.rows), *rivals])]
    with locked(workdir):
        folder.claim(workdir, request, fingerprint, field)
        finished = folder.finished_results(workdir, request.budget)
        # A race that has no count of its copies scored them, and is scored again.
        if finished and (
            "seen_texts" in finished or not (splits.seen_texts or any(sources.is_copied))
        ):
            _logger.info("%s has finished already. A larger budget goes on from there.", workdir)
            return finished
        return _Session(request, workdir, splits, sources, entries, observer, started).run()


def _load(request: RaceRequest, inputs: Inputs, split_version: int) -> tuple[Splits, Fingerprint]:
    """Sets the share of validation rows, which cost a race training rows and serve it little."""
    config, examples = request.config, inputs.examples(request.config)
    sources = len(examples.in_domains(choose_domains(set(examples.domains), config.data)[0]))
    if not request.keeps_validation_fraction:
        config.data.validation_fraction = min(_VALIDATION_FRACTION, _MOST_VALIDATED / sources)
    splits = make_splits(examples, config.data, version=split_version).unseen()
    check_splits(splits, config.data)
    return splits, Fingerprint.of(config, examples.in_domains(splits.domains), splits.train)


class _Session:
    def __init__(
        self,
        request: RaceRequest,
        workdir: Path,
        splits: Splits,
        sources: Sources,
        entries: list[Entry],
        observer: RaceObserver,
        started: float,
    ) -> None:
        self._request, self._workdir = request, workdir
        self._splits, self._observer = splits, observer
        entries, spent = folder.read_journal(workdir, entries)
        self._clock = Clock(request.budget, started, spent)
        self._clock.charge(_STARTING_SECONDS)
        budgeting = Budgeting(
            self._clock,
            sources,
            devices.data_mesh(),
            len(splits.targets) + len(splits.source_test),
            request.max_prediction_ms,
            request.max_memory or memory.usable_bytes(),
        )
        trials = Trials(sources, workdir / folder.TRIALS, observer)
        judge = Judge(sources, request.metric, budgeting.can_serve)
        self._race = Race(
            entries, trials, budgeting, judge, self._publish, self._note, observer.announce
        )
        self._winner: Winner | None = None
        self._notes = [_WEAKER[sources.grouping]] if sources.grouping in _WEAKER else []
        self._notes += describe_seen(splits.seen_texts)
        if count := int(sources.is_copied.sum()):
            self._notes.append(
                f"{count} source rows have a copy in another fold, which is trained on while they "
                "are left out. So they enter no score, choice or calibration."
            )
        if request.config.data.borrow_test_rows and "test" in splits.validation.splits:
            self._notes.append("As data.borrow_test_rows asks, the sources' test rows took part.")

    def run(self) -> RaceResults:
        race = self._race
        self._observer.begin(race.judge.sources, self._clock, self._request.metric)
        try:
            with self._hub():
                race.run()
            tested = self._score_held_out()
        except (KeyboardInterrupt, Stopped) as stop:
            number = getattr(stop, "signal_number", signal.SIGINT)
            if not self._winner:
                raise Stopped(number, "Stopped before any model was ready.") from stop
            self._notes.append("The race was stopped early, and this was the best model so far.")
            self._conclude({}, {}, is_finished=False)
            raise Stopped(
                number, f"Stopped. The best model so far is in {self._workdir / 'model'}."
            ) from stop
        return self._conclude(*tested, is_finished=True)

    @contextlib.contextmanager
    def _hub(self) -> Iterator[None]:
        encoders = [entry.candidate.config.encoder for entry in self._race.entries]
        remote = [
            encoder.name
            for encoder in encoders
            if is_checkpoint(encoder) and not Path(encoder.location).is_dir()
        ]
        with contextlib.ExitStack() as stack:
            if remote and not stack.enter_context(
                checkpoint_files.offline_unless_served(remote[0])
            ):
                self._notes.append(_OFFLINE)
            yield

    def _note(self, entry: Entry) -> None:
        folder.write_journal(self._workdir, self._race.entries, self._clock.elapsed)
        self._observer.note(entry)

    def _publish(self, mix: Mix, finalists: list[Entry], rows: np.ndarray) -> None:
        def identity(chosen: Mix) -> object:
            return (
                [(e.name, e.rows, e.settings) for e in chosen.members],
                chosen.weights,
                chosen.temperatures,
            )

        if self._winner and identity(self._winner.mix) == identity(mix):
            copies = [*map(dataclasses.replace, finalists)]
            self._winner = dataclasses.replace(self._winner, finalists=copies, rows=rows)
            return
        winner = Winner.of(mix, finalists, rows, self._race.judge, self._race.trials)
        (self._workdir / "results.json").unlink(missing_ok=True)  # It would describe another model.
        run_folder.write_model(self._workdir, winner.model)
        self._winner = winner.without_weights()  # They would take room from every later trial.
        self._clock.charge(speeds.storing_seconds(speeds_of(mix.members)))

    def _score_held_out(self) -> tuple[ByDomain, ByDomain]:
        """The targets, and the sources' test rows."""
        splits, clock, winner = self._splits, self._clock, self._winner
        assert winner
        if not len(targets := splits.targets + splits.source_test):
            return {}, {}
        self._observer.announce(f"Scoring {len(targets)} held-out texts")
        members, left = speeds_of(winner.mix.members), clock.budget - clock.elapsed
        precision = Precision.AUTO
        if (
            sum(speeds.reading_seconds(speed, len(targets), is_fastest=False) for speed in members)
            > left
        ):
            precision = Precision(max(members, key=lambda speed: speed.usual).precision)
        if precision != Precision.AUTO:
            self._notes.append(
                f"To save time, the targets were scored with --precision={precision}."
            )
        model = load_model(self._workdir).on(self._race.budgeting.mesh, precision)
        rows, answers = answer_in_time(model, targets.texts, left + _OVERRUN * clock.budget)
        is_target = rows < len(splits.targets)
        write_arrays(
            self._workdir / folder.TARGET_ANSWERS,
            rows=rows[is_target],
            log_probabilities=answers[is_target],
        )
        if (count := len(rows)) < len(targets):
            self._notes.append(
                f"The budget allowed scoring a random {count} of {len(targets)} held-out texts. "
                "mscl evaluate scores them all."
            )

        def by_domain(part: np.ndarray) -> ByDomain:
            scored, given = targets[rows[part]], answers[part]
            return {
                name: domain_scores(model.task, scored[at], given[at])
                for name, at in scored.domain_rows().items()
            }

        return by_domain(is_target), by_domain(~is_target)

    def _conclude(self, targets: ByDomain, source_test: ByDomain, is_finished: bool) -> RaceResults:
        race, winner = self._race, self._winner
        assert winner
        sources, metric, model = race.judge.sources, self._request.metric, winner.model
        scores, errors = winner.left_out_scores(race.judge)
        estimate = forecast(metric, list(scores.values()), errors, Prior())
        is_described = bool(self._request.config.entailment.descriptions)
        self._notes += remarks(winner, race.judge, estimate["mean"], is_described)
        users = [entry for entry in race.entries if not entry.candidate.is_built_in]
        if users and winner.mix.members[0].candidate.is_built_in:
            self._notes.append("None of your candidates finished, so the model is TF-IDF.")
        if not race.budgeting.is_within_limit(winner.mix.members):
            self._notes.append("No candidate predicts within your limit, so this is the fastest.")
        tf_idf = race.entries[0].logits[: len(winner.rows)]
        constant = sources.task.commonest_logits(sources.rows.labels)
        seen_texts = dict(self._splits.seen_texts)
        if len(copied := sources.rows.domains[sources.is_copied]):
            seen_texts["left_out"] = dict(collections.Counter(sorted(copied)))
        results: RaceResults = {
            "chosen": winner.chosen,
            "estimate": estimate,
            "targets": targets,
            "candidates": [_described(entry, winner) for entry in race.entries],
            "left_out": {
                "model": scores,
                "majority": sources.scores(np.tile(constant, (len(winner.rows), 1)), metric),
                BASELINE: sources.scores(tf_idf, metric),
            },
            "standard_errors": errors,
            "grouping": sources.grouping,
            "notes": self._notes,
            "validation": winner.fitted.validation,
            "source_test": source_test,
            "seen_texts": seen_texts,
            "selected_step": 0,
            "total_steps": 0,
            "train_size": max(entry.rows for entry in winner.mix.members),
            "temperature": model.temperature,
            "saw_target_text": False,
            "budget_seconds": self._request.budget,
            "seconds": round(self._clock.elapsed, 1),
            "is_finished": is_finished,
        }
        evidence = model.evidence.with_scores(results, model.trained_on)
        evidence = dataclasses.replace(evidence, estimate=estimate)
        dataclasses.replace(model, evidence=evidence).write_card(self._workdir / "model")
        write_report(self._workdir, results, winner, sources)
        run_folder.write_results(self._workdir, results)
        folder.write_journal(self._workdir, race.entries, self._clock.elapsed)
        if is_finished:
            race.trials.drop_large_files(kept=winner.places(race.trials))
        return results


def _described(entry: Entry, winner: Winner) -> dict[str, object]:
    is_chosen = entry.name in [member.name for member in winner.mix.members]
    return {
        "name": entry.name,
        "status": "chosen" if is_chosen else entry.status,
        "reason": "" if is_chosen else entry.reason,
        "score": entry.score,
        "rows": entry.rows,
        "seconds": round(entry.seconds, 1),
        "prediction_ms": round(1000 * len(entry.shares) * entry.speed.usual, 3) or None,
    }
