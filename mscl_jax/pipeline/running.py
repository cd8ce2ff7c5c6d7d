"""A whole run: from a config to a folder with a selected model and its scores."""

import dataclasses
import hashlib
import logging
from collections.abc import Callable

from mscl_jax.config.root import Config, flatten
from mscl_jax.data.examples import Examples
from mscl_jax.data.labels import count_names
from mscl_jax.encoders.base import EncoderSource
from mscl_jax.inference.cards import Evidence
from mscl_jax.inference.known_words import KnownWords
from mscl_jax.inference.predictor import Predictor
from mscl_jax.inference.training_record import TrainingRecord
from mscl_jax.methods import resolve_method, sees_target_text
from mscl_jax.pipeline.continuing import continued
from mscl_jax.pipeline.describing import describe
from mscl_jax.pipeline.fitters import Fitter, fitter_for
from mscl_jax.pipeline.inputs import Inputs
from mscl_jax.pipeline.outcome import warn_of_failure
from mscl_jax.pipeline.prepared_data import PreparedData
from mscl_jax.pipeline.teaching import Lesson
from mscl_jax.runs import run_folder
from mscl_jax.runs.results import Results, scored
from mscl_jax.runtime import hosts
from mscl_jax.runtime.devices import data_mesh
from mscl_jax.runtime.hardware import warn_of_missing_accelerator
from mscl_jax.runtime.progress import displayed_by
from mscl_jax.runtime.storage import Location
from mscl_jax.training.setup import Observer, Setup

_logger = logging.getLogger(__name__)
_HASHED_TEXTS = 1000  # Enough to notice that a tokenizer has changed.


def run(
    config: Config,
    folder: Location,
    inputs: Inputs | None = None,
    observer: Observer | None = None,
    use: Callable[[Predictor], None] | None = None,
) -> Results:
    """Trains, resumes, or just reads a finished run.

    With `use`, it is a trial: that function gets the model, which is neither described nor saved.
    """
    config.validate()
    observer = observer or Observer()
    setup = dataclasses.replace(Setup.of(config, data_mesh()), observer=observer)
    if config.train.expects_accelerator:
        warn_of_missing_accelerator()
    # Hosts keep their data where they like, and its hashes are compared below.
    hosts.require_same(flatten(config.to_json()) | {"data.path": None})
    record, loader = hosts.on_primary(lambda: run_folder.begun_record(folder)), inputs or Inputs()
    begun, rules = run_folder.as_begun(config, record)
    setup = dataclasses.replace(
        setup, config=begun, method=resolve_method(begun), narrows_head=rules.narrows_head
    )
    with displayed_by(observer.row_display):
        data = hosts.on_every_host(
            lambda: PreparedData.load(begun, setup.method, loader, rules.split_version)
        )
    splits, fingerprint = data.splits, data.fingerprint
    hosts.require_same({f"the data of {k}": v for k, v in fingerprint.data_hashes.items()})
    hosts.require_same({"the order of the data's rows": fingerprint.order_hashes})
    hosts.on_primary(lambda: run_folder.check_same_run(folder, config, fingerprint))
    if not use:
        run_folder.note_kept_defaults(folder, config, record)
    if finished := hosts.on_primary(lambda: run_folder.read_results(folder)):
        _logger.info("%s has finished already.", folder)
        if splits.seen_texts and "seen_texts" not in finished:
            _logger.warning(
                "Its scores count texts that it trained on. Delete its results.json, and rerun to "
                "score it without them."
            )
        return finished

    start = None
    if data.previous:
        setup, start = continued(
            setup, data.previous, data.task, set(count_names(splits.train.labels))
        )

    lesson = hosts.on_every_host(lambda: Lesson.of(setup, data))

    def load_encoder() -> EncoderSource:
        setup.method.check(data.task, config.train.batch_size)  # Before any download.
        return start or loader.encoder(setup, lesson.examples + data.target.as_examples())

    with displayed_by(observer.row_display):
        encoder = hosts.on_every_host(load_encoder)
        fitter = hosts.on_every_host(lambda: fitter_for(setup, data, encoder, lesson))
    token_ids = encoder.tokenizer.encode(splits.train.texts[:_HASHED_TEXTS]).ids
    token_hash = hashlib.sha256(token_ids.tobytes()).hexdigest()
    hosts.require_same({"the tokenizer": token_hash, "the encoder's commit": encoder.commit})
    with run_folder.claim(folder, config, fingerprint, token_hash, encoder.commit, setup.mesh):
        if not use:
            return _finish(fitter, folder)
        fitted, _ = fitter.fit(folder)
        use(fitted.bundle)
        run_folder.write_results(folder, results := fitted.results(splits))
        return results


def _finish(fitter: Fitter, folder: Location) -> Results:
    setup, data = fitter.setup, fitter.data
    config, splits = setup.config, data.splits
    hosts.on_primary(lambda: describe(setup, fitter.encoder.tokenizer, data.with_copies, folder))
    if obstacle := fitter.export_obstacle():
        _logger.info("It will export whole to ONNX, but not to Hugging Face: %s.", obstacle)
    fitted, source_only = fitter.fit(folder)
    labelled = Examples.of([]) if config.data.has_no_labels else splits.train
    learned = TrainingRecord.joined([data.inherited, TrainingRecord.of(labelled)])
    left_out = config.data.validation_domain
    model = dataclasses.replace(
        fitter.completed(fitted.bundle.on_host()),
        known_words=KnownWords.of(fitter.lesson.examples),
        training_record=learned,
        evidence=Evidence(
            is_calibrated_on_unseen=bool(left_out) and left_out not in learned.domains
        ),
    )
    hosts.on_primary(lambda: run_folder.write_model(folder, model))

    results = fitted.results(splits)
    saw_target_text = fitter.lesson.has_target_text or sees_target_text(
        config.method, config.model.domain_choice
    )
    results["saw_target_text"] = saw_target_text
    if seen_domains := sorted(results["targets"].keys() & set(learned.domains)):
        results["seen_domains"] = seen_domains
    if source_only:
        results["source_only"] = source_only
    if data.previous:
        results["previous"] = scored(data.previous.on(setup.mesh), splits)
    evidence = model.evidence.with_scores(results["targets"], learned, saw_target_text)
    hosts.on_primary(
        lambda: dataclasses.replace(model, evidence=evidence).write_card(folder / "model")
    )
    hosts.on_primary(lambda: run_folder.write_results(folder, results))
    if hosts.is_primary() and "teacher_agreement" not in results and len(splits.validation):
        warn_of_failure(config, data.task, splits, results, folder)
    return results
