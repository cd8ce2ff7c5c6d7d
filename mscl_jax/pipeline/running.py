"""A whole run: from a config to a folder with a selected model and its scores."""

import dataclasses
import hashlib
import logging

from mscl_jax.config.loading import configure
from mscl_jax.config.root import Config, flatten
from mscl_jax.encoders.base import EncoderSource
from mscl_jax.methods import sees_target_text
from mscl_jax.pipeline.describing import describe
from mscl_jax.pipeline.fitters import fitter_for
from mscl_jax.pipeline.inputs import Inputs
from mscl_jax.pipeline.outcome import warn_of_failure
from mscl_jax.pipeline.prepared_data import PreparedData
from mscl_jax.runs import run_folder
from mscl_jax.runs.results import Results
from mscl_jax.runtime import hosts
from mscl_jax.runtime.devices import data_mesh
from mscl_jax.runtime.hardware import warn_of_missing_accelerator
from mscl_jax.runtime.progress import displayed_by
from mscl_jax.runtime.storage import Location
from mscl_jax.training.setup import Observer, Setup

_logger = logging.getLogger(__name__)
_HASHED_TEXTS = 1000  # Enough to notice that a tokenizer has changed.


def run(
    config: Config, folder: Location, inputs: Inputs | None = None, observer: Observer | None = None
) -> Results:
    """Trains, resumes, or just reads a finished run."""
    config.validate()
    observer = observer or Observer()
    setup = dataclasses.replace(Setup.of(config, data_mesh()), observer=observer)
    if config.train.expects_accelerator:
        warn_of_missing_accelerator()
    # Hosts keep their data where they like, and its hashes are compared below.
    hosts.require_same(flatten(config.to_json()) | {"data.path": None})
    fixed, loader = hosts.on_primary(lambda: run_folder.fixed_at_start(folder)), inputs or Inputs()
    setup = dataclasses.replace(setup, config=configure(config, fixed))
    with displayed_by(observer.row_display):
        data = hosts.on_every_host(lambda: PreparedData.load(setup.config, setup.method, loader))
    splits, fingerprint = data.splits, data.fingerprint
    hosts.require_same({f"the data of {k}": v for k, v in fingerprint.data_hashes.items()})
    hosts.require_same({"the order of the data's rows": fingerprint.order_hashes})
    hosts.on_primary(lambda: run_folder.check_same_run(folder, config, fingerprint))
    if finished := hosts.on_primary(lambda: run_folder.read_results(folder)):
        _logger.info("%s has finished already.", folder)
        return finished

    def load_encoder() -> EncoderSource:
        setup.method.check(data.task, config.train.batch_size)  # Before any download.
        return loader.encoder(setup, splits.train + data.target.as_examples())

    with displayed_by(observer.row_display):
        encoder = hosts.on_every_host(load_encoder)
        fitter = hosts.on_every_host(lambda: fitter_for(setup, data, encoder))
    token_ids = encoder.tokenizer.encode(splits.train.texts[:_HASHED_TEXTS]).ids
    token_hash = hashlib.sha256(token_ids.tobytes()).hexdigest()
    hosts.require_same({"the tokenizer": token_hash, "the encoder's commit": encoder.commit})
    with run_folder.claim(folder, config, fingerprint, token_hash, encoder.commit, setup.mesh):
        hosts.on_primary(lambda: describe(setup, encoder.tokenizer, splits, folder))
        fitted, source_only = fitter.fit(folder)
        whole = fitted.bundle.on_host()
        hosts.on_primary(lambda: run_folder.write_model(folder, fitter.completed(whole)))
        results = fitted.results(splits)
        results["saw_target_text"] = sees_target_text(config.method, config.model.domain_choice)
        if source_only:
            results["source_only"] = source_only
        hosts.on_primary(lambda: run_folder.write_results(folder, results))
        if hosts.is_primary() and "teacher_agreement" not in results and len(splits.validation):
            warn_of_failure(config, data.task, splits, results, folder)
        return results
