"""A whole run: from a config to a folder with a selected model and its scores."""

import dataclasses
import hashlib
import logging
from collections.abc import Callable

from mscl_jax.config.methods import resolve_method, sees_target_text
from mscl_jax.config.root import Config, flatten
from mscl_jax.core import hosts
from mscl_jax.core.devices import data_mesh
from mscl_jax.core.hardware import warn_of_missing_accelerator
from mscl_jax.core.progress import displayed_by
from mscl_jax.core.storage import Location
from mscl_jax.fitting.fit import prepare
from mscl_jax.fitting.fitters import Fitter, checked_method
from mscl_jax.fitting.inputs import Inputs
from mscl_jax.fitting.results import Results, scored
from mscl_jax.fitting.setup import Observer, Setup
from mscl_jax.fitting.training.metrics_log import read_log
from mscl_jax.models.cards import Evidence
from mscl_jax.models.stored import StoredModel
from mscl_jax.models.training_record import TrainingRecord
from mscl_jax.runs import run_folder
from mscl_jax.runs.describing import describe
from mscl_jax.runs.outcome import warn_of_failure
from mscl_jax.runs.prepared_data import PreparedData
from mscl_jax.runs.recipes import recipe_of

_logger = logging.getLogger(__name__)
_HASHED_TEXTS = 1000  # Enough to notice that a tokenizer has changed.


def run(
    config: Config, folder: Location, inputs: Inputs | None = None, observer: Observer | None = None
) -> Results:
    """Trains, resumes, or just reads a finished run."""
    checked_method(config)
    observer = observer or Observer()
    setup = dataclasses.replace(Setup.of(config, data_mesh()), observer=observer)
    if config.train.expects_accelerator:
        warn_of_missing_accelerator()
    # Hosts keep their data where they like, and its hashes are compared below.
    hosts.require_same(flatten(config.to_json()) | {"data.path": None})
    record, loader = hosts.on_primary(lambda: run_folder.begun_record(folder)), inputs or Inputs()
    begun, rules = run_folder.as_begun(config, record)
    setup = dataclasses.replace(setup, config=begun, method=resolve_method(begun), rules=rules)
    with displayed_by(observer.row_display):
        data = hosts.on_every_host(
            lambda: PreparedData.load(begun, setup.method, loader, rules.split_version)
        )
    splits, fingerprint = data.splits, data.fingerprint
    hosts.require_same({f"the data of {k}": v for k, v in fingerprint.data_hashes.items()})
    hosts.require_same({"the order of the data's rows": fingerprint.order_hashes})
    hosts.on_primary(lambda: run_folder.check_same_run(folder, config, fingerprint))
    run_folder.note_kept_defaults(folder, config, record)
    if finished := hosts.on_primary(lambda: run_folder.read_results(folder)):
        _logger.info("%s has finished already.", folder)
        if splits.seen_texts and "seen_texts" not in finished:
            _logger.warning(
                "Its scores count texts that it trained on. Delete its results.json, and rerun to "
                "score it without them."
            )
        return finished

    fitter = prepare(setup, data.material, loader)
    token_ids = fitter.encoder.tokenizer.encode(splits.train.texts[:_HASHED_TEXTS]).ids
    token_hash, commit = hashlib.sha256(token_ids.tobytes()).hexdigest(), fitter.encoder.commit
    hosts.require_same({"the tokenizer": token_hash, "the encoder's commit": commit})
    with run_folder.claim(folder, config, fingerprint, token_hash, commit, setup.mesh):
        setup.stopwatch.keep_in(folder, has_begun=bool(record))
        return _finish(fitter, data, folder)[1]


def run_in_memory(config: Config, inputs: Inputs) -> tuple[StoredModel, Results]:
    data = PreparedData.load(config, checked_method(config), inputs)
    return _finish(prepare(Setup.of(config, data_mesh()), data.material, inputs), data, None)


def _finish(
    fitter: Fitter, data: PreparedData, folder: Location | None
) -> tuple[StoredModel, Results]:
    setup, config, splits = fitter.setup, fitter.setup.config, data.splits

    def write(action: Callable[[Location], None]) -> None:
        hosts.on_primary(lambda: action(folder) if folder else None)

    hosts.on_primary(lambda: describe(setup, fitter.encoder.tokenizer, data.with_copies, folder))
    if obstacle := fitter.export_obstacle():
        _logger.info("It will export whole to ONNX, but not to Hugging Face: %s.", obstacle)

    fitted = fitter.fit(folder)
    model = fitter.completed(fitted.bundle)
    learned, left_out = (
        TrainingRecord.joined([data.inherited, model.trained_on]),
        config.data.validation_domain,
    )
    evidence = Evidence(is_calibrated_on_unseen=bool(left_out) and left_out not in learned.domains)
    model = dataclasses.replace(
        model, training_record=learned, evidence=evidence, recipe=recipe_of(config)
    )
    write(lambda place: run_folder.write_model(place, model))  # Scoring the targets may take long.

    saw_target_text = sees_target_text(config.method, config.model.domain_choice)
    results = fitted.results(
        splits, learned, saw_target_text or fitter.lesson.has_met(splits.targets)
    )
    if previous := data.material.previous:
        results["previous"] = scored(previous.on(setup.mesh), splits)
    model = dataclasses.replace(model, evidence=evidence.with_scores(results, learned))
    write(lambda place: model.write_card(place / "model"))
    setup.stopwatch.save()
    write(lambda place: run_folder.write_results(place, results))
    if hosts.is_primary() and not fitted.teacher_agreement and len(splits.validation):
        last = (read_log(folder) if folder else [])[-1:] or [fitted.last_logged]
        warn_of_failure(config, data.material.task, splits, results, *last)
    return model, results
