"""A transformer's train step beside PyTorch's, on the same batches. Uses a GPU if there is one.

Any --config.FIELD=VALUE flag changes both sides.
"""

import argparse
import tempfile
import timeit
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmarks import stand_ins
from benchmarks.harness import JAX_CONTENDER, against_pytorch, publish, race

if TYPE_CHECKING:
    from mscl_jax.fitting.training.trainer import Trainer

_TORCH_CONTENDER = "mscl_jax.diagnostics.selfchecks.peers.TorchTransformer"


def _contrastive_seconds(trainer: "Trainer") -> float:
    """The loss, its gradient and the enqueue, alone: whole steps vary by more than they cost."""
    import jax

    from mscl_jax.core.types import Outputs

    objective = next(o for o in trainer.learner.objectives if o.name == "contrastive")
    batch = jax.tree.map(lambda stacked: stacked[0], trainer.batches[0])
    key, size = jax.random.key(0), trainer.learner.model.config.projection_size
    features = jax.random.normal(key, (len(batch.labels), size))
    outputs = Outputs(features[:, :2], features)
    _, queue = objective.init(key, trainer.learner.model.task, outputs)
    run = jax.jit(jax.grad(lambda o, q, b: objective(None, q, o, b, 0.0)[:2], has_aux=True))
    for _ in range(len(queue.valid) // len(features) + 1):
        _, queue = run(outputs, queue, batch)
    return (
        timeit.timeit(lambda: jax.block_until_ready(run(outputs, queue, batch)), number=500) / 500
    )


def _compare(config_name: str, overrides: list[str], steps: int, more: list[str]) -> dict[str, Any]:
    # Each contender's process imports this module, and must not load the other's framework.
    import jax

    from benchmarks.jax_contender import make_trainer
    from benchmarks.matrix_rate import best_rate
    from mscl_jax.commands.flags import parse_config
    from mscl_jax.diagnostics.selfchecks.operations import transformer_operations
    from mscl_jax.diagnostics.selfchecks.peers import DEVICE
    from mscl_jax.diagnostics.selfchecks.speed import plain_batches

    config, trainer = parse_config(config_name, overrides), make_trainer(config_name, overrides)
    if config.method != "scl_memory" or config.train.accumulation_steps * config.train.chunks > 1:
        raise SystemExit("The PyTorch side is scl_memory, without accumulation or chunks.")
    if jax.device_count() > 1 or (jax.default_backend() == "cpu") != (DEVICE == "cpu"):
        raise SystemExit(f"Both sides need the same one device: {jax.devices()} and {DEVICE}.")

    batches, precision = plain_batches(trainer, steps), trainer.learner.compute.dtype
    peer = _TORCH_CONTENDER, config.to_json(), batches, precision
    contenders = {
        "mscl_jax": (JAX_CONTENDER, config_name, overrides, steps),
        "pytorch": (*peer, "eager"),
    }
    if "padded" in more:
        contenders["pytorch_padded"] = (*peer, "padded")
    if "kept_memory" in more:
        kept = "benchmarks.torch_contenders.with_kept_memory"
        contenders["pytorch_kept_memory"] = (kept, *peer[1:], "eager")
    if DEVICE != "cpu":
        contenders["pytorch_compiled"] = (*peer, "compiled")
    results = race(contenders, steps)

    lengths = [len(text) for texts, _ in batches for text in texts]
    operations = 3 * transformer_operations(trainer.encoder.spec, lengths) / steps
    rate = best_rate(precision)
    for result in results.values():
        result["examples_per_second"] = round(len(lengths) / steps / result["mean_seconds"], 2)
        result["share_of_matrix_rate"] = round(operations / result["mean_seconds"] / rate, 3)
    contrastive = _contrastive_seconds(trainer) / results["mscl_jax"]["mean_seconds"]
    return {
        "device": jax.devices()[0].device_kind,
        "precision": precision,
        "encoder": Path(config.encoder.name).name,
        "embedding_rows": trainer.learner.model.encoder_spec.vocab_size,
        "mean_tokens": round(sum(lengths) / len(lengths), 1),
        "matrix_gigaflops": round(rate / 1e9),
        **results,
        **against_pytorch(results),
        "contrastive_share_of_step": round(contrastive, 6),
    }


def main() -> None:
    from mscl_jax.diagnostics.selfchecks.stand_ins import SHAPES

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", choices=["cd", "pheme"], default="cd")
    parser.add_argument("--also", nargs="+", choices=["padded", "kept_memory"], default=[])
    parser.add_argument("--steps", type=int, default=16)
    parser.add_argument(
        "--offline",
        choices=SHAPES,
        help="random weights of this encoder's shapes, and random texts of the corpus's lengths",
    )
    parser.add_argument("--output", type=Path)
    options, overrides = parser.parse_known_args()

    record = {"config": options.config, "offline": bool(options.offline), "overrides": overrides}
    with tempfile.TemporaryDirectory() as folder:
        flags = []
        if options.offline:
            flags += stand_ins.write_encoder(Path(folder, options.offline), options.offline)
            flags += stand_ins.write_texts(Path(folder, "texts.csv"), options.config)
        record |= _compare(options.config, flags + overrides, options.steps, options.also)
    publish(record, options.output)


if __name__ == "__main__":
    main()
