"""A whole run: from a config to a folder with a selected model and its scores."""

import dataclasses
import hashlib
import logging
from typing import Any

from mscl_jax import hosts
from mscl_jax.adaptation import SYSTEMS
from mscl_jax.adaptation.stages import Stages
from mscl_jax.config import Config, flatten
from mscl_jax.data.splits import Splits
from mscl_jax.data.summary import summarise
from mscl_jax.devices import data_mesh, to_host
from mscl_jax.hardware import warn_of_missing_accelerator
from mscl_jax.inference.evaluation import score_domains
from mscl_jax.methods import resolve_method, sees_target_text
from mscl_jax.objectives.supcon import SupCon
from mscl_jax.prepared_data import PreparedData
from mscl_jax.storage import Place
from mscl_jax.training import run_folder
from mscl_jax.training.display import print_summary
from mscl_jax.training.fitting import Fitted, fit_model
from mscl_jax.training.inputs import Inputs
from mscl_jax.training.trainer import Trainer

_logger = logging.getLogger(__name__)
_HASHED_TEXTS = 1000  # Enough to notice that a tokenizer has changed.


def run(config: Config, folder: Place, inputs: Inputs | None = None) -> dict[str, Any]:
    """Trains, resumes, or just reads a finished run. Returns what `results.json` holds."""
    config.validate()
    adaptation = resolve_method(config).adaptation  # A misspelt method should wait for no download.
    if config.train.expects_accelerator:
        warn_of_missing_accelerator()
    # Hosts keep their data where they like, and its hashes are compared below.
    hosts.require_same(flatten(config.to_json()) | {"data.path": None})
    loader = inputs or Inputs()
    data = hosts.together(lambda: PreparedData.load(config, loader))
    splits, target, fingerprint = data.splits, data.target, data.fingerprint
    hosts.require_same({f"the data of {k}": v for k, v in fingerprint.data_hashes.items()})
    hosts.require_same({"the order of the data's rows": fingerprint.order_hashes})
    hosts.on_primary(lambda: run_folder.check_same_run(folder, config, fingerprint))
    if finished := hosts.on_primary(lambda: run_folder.read_results(folder)):
        _logger.info("%s has finished already.", folder)
        return finished

    def make_trainer() -> Trainer:
        resolve_method(config).check(splits.task, config.train.batch_size)  # Before any download.
        encoder = loader.encoder(config, splits.train + target.as_examples())
        return Trainer(config, splits.task, splits.train, data_mesh(), encoder)

    trainer = hosts.together(make_trainer)
    token_ids = trainer.encoder.tokenizer.encode(splits.train.texts[:_HASHED_TEXTS]).ids
    token_hash = hashlib.sha256(token_ids.tobytes()).hexdigest()
    hosts.require_same({"the tokenizer": token_hash})
    with run_folder.claim(folder, config, fingerprint, token_hash):
        hosts.on_primary(lambda: _describe(trainer, splits, folder))
        first = run_folder.stage_folder(folder, "source_only") if adaptation else folder
        fitted = fit_model(trainer, splits.validation, data.positive_label, first)
        saw_target_text = sees_target_text(config.method, config.model.domain_choice)
        notes: dict[str, Any] = {"saw_target_text": saw_target_text}
        if adaptation:
            notes["source_only"] = results_of(fitted, splits)
            stages = Stages(trainer, splits.train, splits.validation, target, folder)
            fitted = SYSTEMS[adaptation](stages, fitted.bundle)
        whole = dataclasses.replace(fitted.bundle, params=to_host(fitted.bundle.params))
        hosts.on_primary(lambda: run_folder.write_model(folder, whole))
        results = results_of(fitted, splits) | fitted.notes | notes
        hosts.on_primary(lambda: run_folder.write_results(folder, results))
        return results


def results_of(fitted: Fitted, splits: Splits) -> dict[str, Any]:
    return {
        "selected_step": fitted.selected_step,
        "total_steps": fitted.total_steps,
        "train_size": len(splits.train),
        "temperature": fitted.bundle.temperature,
        "validation": fitted.validation,
        "source_test": score_domains(fitted.bundle, splits.source_test),
        "targets": score_domains(fitted.bundle, splits.targets),
    }


def _describe(trainer: Trainer, splits: Splits, folder: Place) -> None:
    summary = summarise(splits, trainer.encoder.tokenizer)
    run_folder.write_summary(folder, summary)
    if _logger.isEnabledFor(logging.INFO):
        print_summary(summary)
    mesh, dtype = trainer.mesh, trainer.learner.compute.dtype
    _logger.info("Using %d x %s, in %s.", mesh.size, mesh.devices.flat[0].device_kind, dtype)
    _logger.info(
        "Training on %d texts from %s and validating on %d, in %s.",
        len(splits.train), ", ".join(splits.task.domains), len(splits.validation), folder,
    )  # fmt: skip
    for purpose, part in [("training", splits.train), ("validation", splits.validation)]:
        absent = sorted(set(splits.domains) - {*part.domains, *splits.targets.domains})
        if absent and not trainer.config.data.validation_domain:
            _logger.warning("The sources %s have no %s texts.", absent, purpose)
    for objective in trainer.learner.objectives:
        if isinstance(objective, SupCon):
            objective.warn_of_copies(len(splits.train))
    if unseen := summary["labels_only_in_targets"]:
        _logger.warning(
            "No source has the labels %s, so those target texts count as errors.", unseen
        )
