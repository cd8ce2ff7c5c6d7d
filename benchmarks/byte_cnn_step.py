"""The byte-CNN's train step beside PyTorch's: 32 texts of 1,000 bytes, at the paper's sizes."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.harness import JAX_CONTENDER, against_pytorch, publish, race
from benchmarks.long_texts import write_long_texts


def main() -> None:
    # Each contender's process imports this module, and must not load the other's framework.
    from benchmarks.jax_contender import make_trainer
    from mscl_jax.diagnostics.selfchecks.speed import plain_batches

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--output", type=Path)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        flags = write_long_texts(Path(folder, "texts.csv"), domains=1)
        flags += ["--config.method=erm", "--config.cnn.double_baseline=false"]
        trainer = make_trainer("langid", flags)
        batches, classes = (
            plain_batches(trainer, options.steps),
            len(trainer.learner.model.task.labels),
        )
        assert all([len(text) for text in texts] == [1000] * 32 for texts, _ in batches)
        sizes = trainer.encoder.spec.to_json()
        contenders = {
            "mscl_jax": (JAX_CONTENDER, "langid", flags, options.steps),
            "pytorch": (
                "mscl_jax.diagnostics.selfchecks.peers.TorchByteCnn",
                sizes,
                classes,
                batches,
            ),
        }
        results = race(contenders, options.steps)
    publish(results | against_pytorch(results), options.output)


if __name__ == "__main__":
    main()
