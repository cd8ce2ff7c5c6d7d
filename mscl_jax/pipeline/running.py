"""A whole run: from a config to a folder with a selected model and its scores."""

import dataclasses
import hashlib
import logging

from mscl_jax.adaptation import SYSTEMS
from mscl_jax.adaptation.stages import Stages
from mscl_jax.config.loading import configure
from mscl_jax.config.root import Config, flatten
from mscl_jax.data.splits import Splits
from mscl_jax.data.summary import summarise
from mscl_jax.errors import listed
from mscl_jax.methods import sees_target_text
from mscl_jax.pipeline.inputs import Inputs
from mscl_jax.pipeline.outcome import warn_of_failure
from mscl_jax.pipeline.prepared_data import PreparedData
from mscl_jax.runs import run_folder
from mscl_jax.runs.results import Results
from mscl_jax.runtime import hosts
from mscl_jax.runtime.devices import data_mesh, to_host
from mscl_jax.runtime.hardware import warn_of_missing_accelerator
from mscl_jax.runtime.progress import displayed_by
from mscl_jax.runtime.storage import Location
from mscl_jax.training.fitting import fit_model
from mscl_jax.training.setup import Observer, Setup
from mscl_jax.training.trainer import Trainer

_logger = logging.getLogger(__name__)
_HASHED_TEXTS = 1000  # Enough to notice that a tokenizer has changed.


def run(
    config: Config, folder: Location, inputs: Inputs | None = None, observer: Observer | None = None
) -> Results:
    """Trains, resumes, or just reads a finished run."""
    config.validate()
    observer = observer or Observer()
    setup = dataclasses.replace(Setup.of(config, data_mesh()), observer=observer)
    adaptation = setup.method.adaptation
    if config.train.expects_accelerator:
        warn_of_missing_accelerator()
    # Hosts keep their data where they like, and its hashes are compared below.
    hosts.require_same(flatten(config.to_json()) | {"data.path": None})
    fixed, loader = hosts.on_primary(lambda: run_folder.fixed_at_start(folder)), inputs or Inputs()
    setup = dataclasses.replace(setup, config=configure(config, fixed))
    with displayed_by(observer.row_display):
        data = hosts.on_every_host(lambda: PreparedData.load(setup.config, setup.method, loader))
    splits, target, fingerprint = data.splits, data.target, data.fingerprint
    hosts.require_same({f"the data of {k}": v for k, v in fingerprint.data_hashes.items()})
    hosts.require_same({"the order of the data's rows": fingerprint.order_hashes})
    hosts.on_primary(lambda: run_folder.check_same_run(folder, config, fingerprint))
    if finished := hosts.on_primary(lambda: run_folder.read_results(folder)):
        _logger.info("%s has finished already.", folder)
        return finished

    def make_trainer() -> Trainer:
        setup.method.check(data.task, config.train.batch_size)  # Before any download.
        encoder = loader.encoder(setup, splits.train + target.as_examples())
        return Trainer(setup, data.task, splits.train, encoder)

    with displayed_by(observer.row_display):
        trainer = hosts.on_every_host(make_trainer)
    commit = trainer.encoder.commit
    token_ids = trainer.encoder.tokenizer.encode(splits.train.texts[:_HASHED_TEXTS]).ids
    token_hash = hashlib.sha256(token_ids.tobytes()).hexdigest()
    hosts.require_same({"the tokenizer": token_hash, "the encoder's commit": commit})
    with run_folder.claim(folder, config, fingerprint, token_hash, commit, setup.mesh):
        hosts.on_primary(lambda: _describe(trainer, splits, folder))
        first = run_folder.stage_folder(folder, "source_only") if adaptation else folder
        fitted = fit_model(trainer, splits.validation, first)
        source_only = fitted.results(splits) if adaptation else None
        if adaptation:
            stages = Stages(trainer, splits.train, splits.validation, target, folder)
            fitted = SYSTEMS[adaptation](stages, fitted.bundle)
        whole = dataclasses.replace(fitted.bundle, params=to_host(fitted.bundle.params))
        hosts.on_primary(lambda: run_folder.write_model(folder, whole))
        results = fitted.results(splits)
        results["saw_target_text"] = sees_target_text(config.method, config.model.domain_choice)
        if source_only:
            results["source_only"] = source_only
        hosts.on_primary(lambda: run_folder.write_results(folder, results))
        if hosts.is_primary() and "teacher_agreement" not in results:
            warn_of_failure(config, data.task, splits, results, folder)
        return results


def _describe(trainer: Trainer, splits: Splits, folder: Location) -> None:
    with displayed_by(trainer.setup.observer.row_display):
        summary = summarise(splits, trainer.encoder.tokenizer)
    run_folder.write_summary(folder, summary)
    trainer.setup.observer.describe(summary)
    mesh, dtype = trainer.setup.mesh, trainer.learner.compute.dtype
    _logger.info("Using %d x %s, in %s.", mesh.size, mesh.devices.flat[0].device_kind, dtype)
    _logger.info(
        "Training on %d texts from %s and validating on %d, in %s.",
        len(splits.train), listed(splits.task.domains), len(splits.validation), folder,
    )  # fmt: skip
    if idle := trainer.setup.idle_devices:
        _logger.warning(
            "%d of the %d devices compute only padding, since train.batch_size is %d. Make it a "
            "multiple of %d and lower train.accumulation_steps to match, or use fewer devices.",
            idle, mesh.size, trainer.setup.config.train.batch_size, mesh.size,
        )  # fmt: skip
    for purpose, part in [("training", splits.train), ("validation", splits.validation)]:
        absent = sorted(set(splits.domains) - {*part.domains, *splits.targets.domains})
        if absent and not trainer.setup.config.data.validation_domain:
            _logger.warning("The sources %s have no %s texts.", listed(absent), purpose)
    for objective in trainer.learner.objectives:
        objective.warn_about_data(len(splits.train))
    if unseen := summary["labels_only_in_targets"]:
        _logger.warning(
            "No source has the labels %s, so those target texts count as errors.", unseen
        )
