"""The head of Tan et al.'s code, against a PyTorch model that shares only its starting weights."""

import jax
import numpy as np
import pytest
import torch
import transformers
from flax import traverse_util

from mscl_jax import Config
from mscl_jax.config.methods import presets
from mscl_jax.fitting.training.gradient_ratios import gradient_ratios
from mscl_jax.fitting.training.state import initial_state
from tests import helpers
from tests.helpers.plain_forms import looped_loss

RELEASED = {"model.head": "released", "encoder.dropout": 0}


class Oracle(torch.nn.Module):
    def __init__(self, encoder, params, always_detach):
        super().__init__()
        self.always_detach = always_detach
        self.encoder = transformers.AutoModel.from_pretrained(encoder, add_pooling_layer=False)
        self.dense, self.classifier = torch.nn.Linear(16, 8), torch.nn.Linear(8, 2)
        for layer, ours in self.layers(params):
            layer.weight.data = torch.tensor(np.array(ours["kernel"]).T)
            layer.bias.data = torch.tensor(np.array(ours["bias"]))
        self.memory, self.memory_labels = torch.zeros(0, 8), []
        self.eval()

    def layers(self, params):
        return [
            (self.dense, params["projection"]["dense"]),
            (self.classifier, params["classifier"]),
        ]

    def losses(self, batch):
        ids, mask = helpers.padded(helpers.unpacked(batch.tokens), 0)
        encoded = self.encoder(torch.tensor(ids), torch.tensor(mask)).last_hidden_state[:, 0]
        z = torch.nn.functional.normalize(self.dense(encoded.tanh()))
        labels, detach = batch.labels.tolist(), self.always_detach or len(self.memory) > 0
        risk = torch.nn.functional.cross_entropy(self.classifier(z.tanh()), torch.tensor(labels))
        contrastive = 0.2 * looped_loss(z, labels, self.memory, self.memory_labels, 0.2, detach)
        return encoded, z, risk, contrastive


@pytest.mark.parametrize(
    ("memory", "detach"), [(20, "with_memory"), (0, "with_memory"), (0, "always")]
)
def test_five_whole_updates_and_the_gradient_ratio_match_pytorch(tiny_flags, memory, detach):
    settings = {"train.clip_norm": 0.3, "train.max_steps": 5, "train.warmup_steps": 3}
    settings |= {"train.shorten_warmup": False, "train.learning_rate": 1e-3}
    settings |= {"scl.memory_size": memory, "scl.detach_batch": detach, "scl.mask_copies": False}
    trainer = helpers.make_trainer(tiny_flags | RELEASED | settings)
    state = trainer.initial_state()
    oracle = Oracle(tiny_flags["encoder.name"], state.params["model"], detach == "always")
    optimizer, norms = torch.optim.Adam(oracle.parameters()), []

    for step, share in enumerate([1 / 3, 2 / 3, 1, 1, 1 / 2]):
        batch = helpers.microbatch(trainer, step)
        _, z, risk, contrastive = oracle.losses(batch)
        optimizer.zero_grad()
        (risk + contrastive).backward()
        norms.append(torch.nn.utils.clip_grad_norm_(oracle.parameters(), 0.3).item())
        optimizer.param_groups[0]["lr"] = 1e-3 * share
        optimizer.step()
        if memory:
            oracle.memory = torch.cat([oracle.memory, z.detach()])[-memory:]
            oracle.memory_labels = [*oracle.memory_labels, *batch.labels.tolist()][-memory:]

        state, metrics = trainer.step(state, step)
        ours = [metrics[n] for n in ["loss/cross_entropy", "loss/contrastive", "gradient_norm"]]
        assert ours == pytest.approx([risk.item(), contrastive.item(), norms[-1]], rel=2e-4)
    assert max(norms) > 0.3, "Clipping must take part."

    params, theirs = state.params["model"], oracle.encoder.state_dict()
    pairs = [
        (ours[a], getattr(layer, b).data.t())
        for layer, ours in oracle.layers(params)
        for a, b in [("kernel", "weight"), ("bias", "bias")]
    ]
    for path, value in traverse_util.flatten_dict(params["encoder"]).items():
        # A key's bias has no true gradient, and Adam magnifies its rounding errors.
        if path[-2:] != ("key", "bias"):
            other = theirs[trainer.encoder.spec.checkpoint_name(path)]
            pairs.append((value, other.T if path[-1] == "kernel" else other))
    if memory:
        pairs.append((state.objective_states["contrastive"].features, oracle.memory))
    for ours, other in pairs:
        np.testing.assert_allclose(ours, other, atol=3e-5)  # The weights have moved by 3e-3.

    squares = np.zeros(2)
    for step in range(5, 9):
        encoded, _, *losses = oracle.losses(helpers.microbatch(trainer, step))
        gradients = [torch.autograd.grad(loss, encoded, retain_graph=True)[0] for loss in losses]
        squares += [gradient.square().sum().item() for gradient in gradients]
    expected = {"contrastive/gradient_ratio": (squares[1] / squares[0]) ** 0.5}
    assert gradient_ratios(trainer, state, 5) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("method", sorted(presets(Config())))
def test_every_method_takes_it(method, tiny_flags):
    learner = helpers.make_trainer(tiny_flags | RELEASED | {"method": method}).learner
    shapes = traverse_util.flatten_dict(
        jax.eval_shape(initial_state, learner, None).params["model"]
    )
    assert not [path for path in shapes if "projection" in path[0] and path[1] != "dense"]


def test_it_starts_small_and_uniform_and_trains(encoder_flags, tmp_path):
    flags = encoder_flags["word_cnn"] | RELEASED | {"method": "gen_dg", "model.projection_size": 64}
    params = helpers.make_trainer(flags).initial_state().params["model"]
    for layer in [params["classifier"], params["shared_projection"]["dense"]]:
        assert 0.019 < abs(layer["kernel"]).max() <= 0.02 and not layer["bias"].any()
        assert layer["kernel"].std() == pytest.approx(0.02 / 3**0.5, rel=0.1)

    assert helpers.train(tmp_path / "run", flags | {"train.gradient_ratios": True}) == 0
    helpers.assert_predicts_its_target_loss(
        tmp_path / "run", flags["data.path"], tmp_path / "o.csv"
    )
    validated = [row for row in helpers.logged(tmp_path / "run") if "validation/loss" in row]
    assert len(validated) == 2
    for row in validated:
        assert row["adversary/gradient_ratio"] > 0 and row["domain_head/gradient_ratio"] > 0


def test_ratios_follow_the_weights_and_ignore_chunks_and_devices(encoder_flags):
    def ratios(settings, devices=1):
        flags = encoder_flags["word_cnn"] | RELEASED | {"method": "mmd+adv+intra"} | settings
        trainer = helpers.make_trainer(flags, devices)
        return gradient_ratios(trainer, trainer.initial_state(), 0)

    plain = ratios({})
    assert plain["centre/gradient_ratio"] == 0  # No class has a centre before the first step.
    changed = ratios({"mmd.weight": 0.6, "train.chunk_size": 8}, devices=2)
    assert changed == pytest.approx(
        plain | {"mmd/gradient_ratio": 3 * plain["mmd/gradient_ratio"]}, rel=1e-3
    )
