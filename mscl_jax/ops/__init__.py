"""Plain array functions. Those named here are public, and work in any Flax loop."""

from mscl_jax.ops.contrastive import supervised_contrastive_loss
from mscl_jax.ops.queue import Queue, empty_queue, enqueue
from mscl_jax.ops.reversal import reverse_gradient

__all__ = ["Queue", "empty_queue", "enqueue", "reverse_gradient", "supervised_contrastive_loss"]
