"""Training and prediction on one device, timed without waiting between steps."""

import dataclasses
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax

from mscl_jax.core.devices import put, split_along
from mscl_jax.core.hardware import installed_version
from mscl_jax.data.examples import Examples
from mscl_jax.diagnostics.selfchecks import operations
from mscl_jax.diagnostics.selfchecks.findings import Context, Finding, Status
from mscl_jax.diagnostics.selfchecks.stand_ins import TASK, StandIns, first_device, make_config
from mscl_jax.encoders.base import is_checkpoint
from mscl_jax.fitting.setup import Setup
from mscl_jax.fitting.training.trainer import Trainer

_CNN = {"method": "erm", "cnn.double_baseline": False}
_SMALL_CNN = _CNN | {"encoder.max_length": 100, "cnn.embedding_size": 16, "cnn.widths": "2,4"}


@dataclasses.dataclass(frozen=True)
class _Case:
    name: str
    trainer: Trainer
    steps: int
    examples: Examples

    @property
    def is_cnn(self) -> bool:
        return not is_checkpoint(self.trainer.setup.config.encoder)


def _cases(context: Context) -> Iterator[_Case]:
    encoders: dict[str, dict[str, Any]] = {"tiny": {}, "byte_cnn": _SMALL_CNN}
    if context.is_full:
        encoders = {"distilbert": {}, "byte_cnn": _CNN, "roberta-large": {}}
    steps = 64 if context.chip.is_accelerator else 8
    for name, settings in encoders.items():
        config = make_config(context.scratch, name, settings | {"train.max_steps": steps})
        inputs = StandIns(steps * config.train.batch_size)
        trainer = inputs.trainer(Setup.of(config, first_device()))
        yield _Case(name, trainer, steps, inputs.examples(config))


def _seconds(action: Callable[[], Any]) -> float:
    start = time.perf_counter()
    jax.block_until_ready(action())
    return time.perf_counter() - start


def measure(context: Context) -> Iterator[Finding]:
    measured = operations.measured_rate(context.chip.fastest_dtype)
    peak = operations.peak_rate(jax.local_devices()[0])
    note = "" if peak else "The chip's peak is unknown, so this rate stands for it."
    yield Finding("large product", Status.MEASURED, {"teraflops": measured / 1e12}, note)
    for case in _cases(context):
        yield from _measure_case(case, peak or measured)


def _measure_case(case: _Case, peak: float) -> Iterator[Finding]:
    trainer, steps, texts = case.trainer, range(case.steps), case.examples.texts
    state = trainer.initial_state()

    def train(step: Callable[[Any, Any], Any], inputs: Any) -> Any:
        nonlocal state
        for each in inputs:
            state, _ = step(state, each)
        return state

    def figures(seconds: float, first_seconds: float, passes: int) -> dict[str, float]:
        found = {"texts_per_second": len(texts) / seconds}
        found["compile_seconds"] = max(first_seconds - seconds, 0)
        spec, lengths = trainer.encoder.spec, trainer.encoder.tokenizer.encode(texts).lengths
        if not case.is_cnn:
            needed = passes * operations.transformer_operations(spec, lengths)
        elif trainer.setup.chip.is_accelerator:
            needed = operations.convolution_operations(spec, lengths)
        else:
            return found
        return found | {"share_of_peak": needed / seconds / peak}

    first, seconds = (_seconds(lambda: train(trainer.step, steps)) for _ in range(2))
    # The same steps, with nothing left for the host to prepare.
    ready = [put(trainer.batch(step), split_along(trainer.setup.mesh, 1)) for step in steps]
    jax.block_until_ready(ready)
    unhindered = _seconds(lambda: train(lambda *a: trainer.compiled(trainer.learner, *a), ready))
    waiting = {"share_waiting_for_host": max(1 - unhindered / seconds, 0)}
    yield Finding(f"{case.name} trains", Status.MEASURED, figures(seconds, first, 3) | waiting)

    bundle = trainer.bundle(state.params["model"])
    first, seconds = (_seconds(lambda: bundle.predict(texts).features) for _ in range(2))
    waiting = {"share_waiting_for_host": _seconds(lambda: bundle.tokenizer.encode(texts)) / seconds}
    yield Finding(f"{case.name} predicts", Status.MEASURED, figures(seconds, first, 1) | waiting)


def measure_pytorch(context: Context) -> Iterator[Finding]:
    if not installed_version("torch"):
        yield Finding("PyTorch", Status.SKIPPED, note="It is not installed.")
        return
    from mscl_jax.diagnostics.selfchecks import peers

    if {"cuda": "gpu"}.get(peers.DEVICE, peers.DEVICE) != context.chip.platform:
        yield Finding("PyTorch", Status.SKIPPED, note="It cannot use the device that JAX does.")
        return
    cases = list(_cases(context))
    # Compiling may take longer than there is, so every eager figure comes first.
    for form in ["eager", "compiled"][: 1 + context.is_full]:
        for case in cases:
            trainer, config = case.trainer, case.trainer.setup.config.to_json()
            batches, dtype = plain_batches(trainer, case.steps), trainer.learner.compute.dtype
            if case.is_cnn:
                spec, classes = vars(trainer.encoder.spec), len(TASK.labels)
                peer: Any = peers.TorchByteCnn(spec, classes, batches, dtype, form)
            else:
                peer = peers.TorchTransformer(config, batches, dtype, form)
            yield from _measure_peer(case, peer, form)


def _measure_peer(case: _Case, peer: Any, form: str) -> Iterator[Finding]:
    def predict() -> None:
        encoded = case.trainer.encoder.tokenizer.encode(case.examples.texts)
        spans = zip(encoded.starts, encoded.starts + encoded.lengths, strict=True)
        peer.predict([encoded.ids[start:end].tolist() for start, end in spans])

    for verb, action in {"trains": peer.train, "predicts": predict}.items():
        first, seconds = (_seconds(action) for _ in range(2))
        figures = {"texts_per_second": len(case.examples) / seconds}
        figures["compile_seconds"] = max(first - seconds, 0)
        yield Finding(f"{case.name} {verb} in PyTorch, {form}", Status.MEASURED, figures)


def plain_batches(trainer: Trainer, steps: int) -> list[tuple[list[list[int]], list[int]]]:
    """The trainer's first batches as lists of token ids and labels, for a peer to train on."""
    batches = []
    for step in range(steps):
        batch = jax.tree.map(lambda stacked: stacked[0], trainer.batches[step])
        texts = [
            ids[end - length : end].tolist()
            for ids, lengths in zip(batch.tokens.ids, batch.tokens.lengths, strict=True)
            for length, end in zip(lengths, lengths.cumsum(), strict=True)
        ]
        batches.append((texts, batch.labels.tolist()))
    return batches
