"""A plain PyTorch script for one epoch of `scl_memory`: the peer of whole_run.py.

    python benchmarks/pytorch_epoch.py TABLE.csv ENCODER TARGET FOLDER

Like `mscl train`, it trains, validates, saves a checkpoint and the model, and scores the target.
"""

import csv
import json
import sys
from pathlib import Path

import torch
import transformers
from torch import nn
from torch.nn import functional

BATCH, LENGTH, RATE, MEMORY, TEMPERATURE, SIZE = 16, 180, 1e-4, 128, 0.2, 256
table, name, target, folder = *sys.argv[1:4], Path(sys.argv[4])
torch.manual_seed(0)

with Path(table).open(newline="", encoding="utf-8") as file:
    rows = list(csv.DictReader(file))
labels = sorted({row["label"] for row in rows})
train = [row for row in rows if row["domain"] != target and row["split"] == "train"]
validation = [row for row in rows if row["domain"] != target and row["split"] != "train"]

tokenizer = transformers.AutoTokenizer.from_pretrained(name)
encoder = transformers.AutoModel.from_pretrained(name, attn_implementation="sdpa")
dense = nn.Linear(encoder.config.hidden_size, SIZE)
projection = nn.Sequential(nn.Dropout(0.1), dense, nn.Tanh(), nn.LayerNorm(SIZE))
classifier = nn.Linear(SIZE, len(labels))
model = nn.ModuleList([encoder, projection, classifier])


def forward(batch: list[dict[str, str]]) -> tuple[torch.Tensor, torch.Tensor]:
    texts = [row["text"] for row in batch]
    inputs = tokenizer(texts, padding=True, truncation=True, max_length=LENGTH, return_tensors="pt")
    features = projection(encoder(**inputs).last_hidden_state[:, 0])
    return features, torch.tensor([labels.index(row["label"]) for row in batch])


@torch.inference_mode()
def accuracy(examples: list[dict[str, str]]) -> float:
    model.eval()
    parts = [forward(examples[start : start + 32]) for start in range(0, len(examples), 32)]
    return sum(int((classifier(z).argmax(1) == y).sum()) for z, y in parts) / len(examples)


batches = torch.utils.data.DataLoader(train, BATCH, shuffle=True, collate_fn=list)
optimizer = torch.optim.Adam(model.parameters(), RATE, fused=True)
schedule = transformers.get_linear_schedule_with_warmup(optimizer, len(batches) // 10, len(batches))
memory, memory_labels = torch.zeros(0, SIZE), torch.zeros(0, dtype=torch.long)
model.train()
for batch in batches:
    features, answers = forward(batch)
    anchors = functional.normalize(features)
    others, their_labels = (
        torch.cat([anchors.detach(), memory]),
        torch.cat([answers, memory_labels]),
    )
    memory, memory_labels = others[:MEMORY], their_labels[:MEMORY]
    is_self = torch.eye(len(anchors), len(others), dtype=torch.bool)
    scores = (anchors @ others.T / TEMPERATURE).masked_fill(is_self, -1e9).log_softmax(1)
    is_positive = (answers[:, None] == their_labels) & ~is_self
    contrastive = -((scores * is_positive).sum(1) / is_positive.sum(1).clamp(min=1)).mean()
    (functional.cross_entropy(classifier(features), answers) + TEMPERATURE * contrastive).backward()
    nn.utils.clip_grad_norm_(model.parameters(), 10)
    optimizer.step()
    schedule.step()
    optimizer.zero_grad()

results = {"steps": len(batches), "validation": accuracy(validation)}
folder.mkdir()
torch.save([model.state_dict(), optimizer.state_dict()], folder / "checkpoint.pt")
encoder.save_pretrained(folder / "model")
results["target"] = accuracy([row for row in rows if row["domain"] == target])
(folder / "results.json").write_text(json.dumps(results))
