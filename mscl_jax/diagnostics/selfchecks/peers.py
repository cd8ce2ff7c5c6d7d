"""The same work in PyTorch, as a careful user would write it: fused Adam, dynamic padding.

It imports nothing of this package, so that a benchmark can load it without JAX.
"""

from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.nn import functional

PlainBatch = tuple[list[list[int]], list[int]]
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
torch.set_float32_matmul_precision("highest" if DEVICE == "cpu" else "high")  # As JAX does.


def wait() -> None:
    if DEVICE == "cuda":
        torch.cuda.synchronize()


class TorchContender:
    width = 0  # If set, every batch is padded to this length, not to its longest text.
    warm_up_steps = 2
    classifier: nn.Module

    def __init__(
        self,
        model: nn.Module,
        batches: list[PlainBatch],
        learning_rate: float,
        clip_norm: float,
        precision: str = "float32",
    ) -> None:
        self.model, self.batches, self.clip_norm = model.to(DEVICE).train(), batches, clip_norm
        self.optimizer = torch.optim.Adam(model.parameters(), learning_rate, fused=True)
        self.autocast = torch.autocast(DEVICE, getattr(torch, precision), precision != "float32")
        self.scaler = torch.amp.GradScaler(DEVICE, enabled=precision == "float16")

    def features(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError

    def loss(self, features: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return functional.cross_entropy(self.classifier(features), labels)

    def warm_up(self) -> int:
        for index in range(self.warm_up_steps):
            self.step(index % len(self.batches))
        return self.warm_up_steps

    def peak_device_bytes(self) -> int:
        return torch.cuda.max_memory_allocated() if DEVICE == "cuda" else 0

    def step(self, index: int) -> None:
        self._update(*self.batches[index])
        wait()

    def train(self) -> None:
        self.model.train()
        for batch in self.batches:
            self._update(*batch)
        wait()

    def predict(self, texts: list[list[int]]) -> torch.Tensor:
        self.model.eval()
        texts, size = sorted(texts, key=len), 32 if DEVICE == "cpu" else 128
        with torch.inference_mode(), self.autocast:
            logits = [
                self.classifier(self.features(*self._padded(texts[start : start + size])))
                for start in range(0, len(texts), size)
            ]
            return torch.cat(logits).softmax(1).cpu()

    def _padded(self, texts: list[list[int]]) -> tuple[torch.Tensor, torch.Tensor]:
        ids = nn.utils.rnn.pad_sequence([torch.tensor(text) for text in texts], batch_first=True)
        ids = functional.pad(ids, (0, max(self.width - ids.shape[1], 0)))
        mask = torch.arange(ids.shape[1]) < torch.tensor([len(text) for text in texts])[:, None]
        return ids.to(DEVICE, non_blocking=True), mask.to(DEVICE, non_blocking=True)

    def _update(self, texts: list[list[int]], labels: list[int]) -> None:
        with self.autocast:
            answers = torch.tensor(labels).to(DEVICE, non_blocking=True)
            loss = self.loss(self.features(*self._padded(texts)), answers)
        self.scaler.scale(loss).backward()
        if self.clip_norm:
            self.scaler.unscale_(self.optimizer)
            nn.utils.clip_grad_norm_(self.model.parameters(), self.clip_norm)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()


class TorchTransformer(TorchContender):
    """`scl_memory` with a config's settings. `form` is eager, padded or compiled."""

    def __init__(
        self, config: dict[str, Any], batches: list[PlainBatch], precision: str, form: str
    ) -> None:
        import transformers

        name, dropout = config["encoder"]["name"], config["encoder"]["dropout"]
        settings = transformers.AutoConfig.from_pretrained(name)
        settings.update({key: dropout for key in settings.to_dict() if "dropout" in key})
        options = {"attn_implementation": "sdpa", "dtype": torch.float32}
        if Path(name).is_dir() and not any(Path(name).glob("*.safetensors")):
            self.encoder = transformers.AutoModel.from_config(settings, **options)
        else:
            self.encoder = transformers.AutoModel.from_pretrained(name, config=settings, **options)
        size, self.scl = config["model"]["projection_size"], config["scl"]
        dense = nn.Linear(settings.hidden_size, size)
        self.projection = nn.Sequential(nn.Dropout(dropout), dense, nn.Tanh(), nn.LayerNorm(size))
        self.classifier = nn.Linear(size, 1 + max(max(labels) for _, labels in batches))
        self.memory = torch.zeros(0, size, device=DEVICE)
        self.memory_labels = torch.zeros(0, dtype=torch.long, device=DEVICE)
        model = nn.ModuleList([self.encoder, self.projection, self.classifier])
        train = config["train"]
        super().__init__(model, batches, train["learning_rate"], train["clip_norm"], precision)
        if form == "padded":
            self.width = config["encoder"]["max_length"]
        if form == "compiled":
            self.encoder.compile(dynamic=True)
            self.warm_up_steps = len(batches)  # Any of them may need another compilation.

    def features(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return self.projection(self.encoder(ids, mask).last_hidden_state[:, 0])

    def loss(self, features: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        anchors = functional.normalize(features)
        contrasts = torch.cat([anchors.detach(), self.memory])
        contrast_labels = torch.cat([labels, self.memory_labels])
        size, tau = self.scl["memory_size"], self.scl["temperature"]
        self.memory, self.memory_labels = contrasts[:size], contrast_labels[:size]

        is_self = torch.eye(len(anchors), len(contrasts), dtype=torch.bool, device=DEVICE)
        similarity = (anchors @ contrasts.T).float() / tau
        log_probability = similarity.masked_fill(is_self, -1e9).log_softmax(1)
        is_positive = (labels[:, None] == contrast_labels) & ~is_self
        contrastive = -(log_probability * is_positive).sum(1) / is_positive.sum(1).clamp(min=1)
        return super().loss(features, labels) + tau * contrastive.mean()


class TorchByteCnn(TorchContender):
    """`erm` with an encoder's `sizes`, for texts of equal length, which need no mask."""

    def __init__(
        self,
        sizes: dict[str, Any],
        classes: int,
        batches: list[PlainBatch],
        precision: str = "float32",
        form: str = "eager",
    ) -> None:
        depth, filters, widths = sizes["embedding_size"], sizes["filters"], sizes["widths"]
        self.embedding = nn.Embedding(256, depth)
        self.filters = nn.ModuleList([nn.Conv1d(depth, filters, width) for width in widths])
        output = nn.Linear(len(widths) * filters, classes)
        self.classifier = nn.Sequential(nn.ReLU(), nn.Dropout(sizes["dropout"]), output)
        model = nn.ModuleList([self.embedding, self.filters, self.classifier])
        super().__init__(model, batches, learning_rate=1e-4, clip_norm=0.0, precision=precision)
        self._pool = torch.compile(self._pooled) if form == "compiled" else self._pooled

    def features(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return self._pool(ids)

    def _pooled(self, ids: torch.Tensor) -> torch.Tensor:
        vectors = self.embedding(ids).transpose(1, 2).contiguous()
        return torch.cat([convolve(vectors).max(dim=2).values for convolve in self.filters], 1)
