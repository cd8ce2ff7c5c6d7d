import jax
import numpy as np
import pytest
import torch
import transformers
from flax import traverse_util

import mscl_jax
from mscl_jax.models.forward_pass import Vectorizer
from tests import helpers
from tests.helpers import make_trainer, results, run_steps, train


def changed_weights(folder, checkpoint):
    _, _, start = helpers.load_transformer(checkpoint)
    saved = helpers.weights(folder)
    flat = traverse_util.flatten_dict(start, sep="/")
    return {name for name, values in flat.items() if saved[f"encoder/{name}"] != values.tobytes()}


def test_lora_trains_as_pytorch_does_and_keeps_no_moments_for_the_rest(encoder_flags):
    flags = encoder_flags["transformer"] | {"method": "erm", "encoder.dropout": 0}
    flags |= {"train.tuning": "lora", "train.lora_rank": 2, "model.projection_size": 0}
    trainer = make_trainer(flags | {"train.linear_decay": False, "train.warmup_steps": 0})
    start = jax.device_get(trainer.initial_state().params["model"])
    state, losses = run_steps(trainer, 4)
    moments = sum(leaf.size for leaf in jax.tree.leaves(state.optimizer_state) if leaf.ndim)
    assert moments == 2 * (2 * (4 * 32 + 2 * 40) + 16 * 2 + 2)

    model = transformers.AutoModel.from_pretrained(flags["encoder.name"]).eval()
    flat = traverse_util.flatten_dict(start)
    learned = {path: torch.tensor(values, requires_grad=True) for path, values in flat.items()}
    adam, expected = torch.optim.Adam(learned.values(), 3e-3), []
    for step in range(4):
        weights = {name: values.detach() for name, values in model.named_parameters()}
        for *module, leaf in flat:
            if leaf == "lora_down":
                name = trainer.encoder.spec.checkpoint_name((*module[1:], "kernel"))
                change = learned[*module, "lora_down"] @ learned[*module, "lora_up"]
                weights[name] = weights[name] + 2 * change.T
        batch = helpers.microbatch(trainer, step)
        ids, mask = helpers.padded(helpers.unpacked(batch.tokens, batch.tokens.ids), 0)
        inputs = torch.tensor(ids), torch.tensor(mask)
        first = torch.func.functional_call(model, weights, inputs).last_hidden_state[:, 0]
        logits = first @ learned["classifier", "kernel"] + learned["classifier", "bias"]
        loss = torch.nn.functional.cross_entropy(logits, torch.tensor(batch.labels).long())
        adam.zero_grad(), loss.backward(), adam.step(), expected.append(loss.item())
    np.testing.assert_allclose(losses, expected, atol=1e-5)

    texts, spec = trainer.batches.texts(0), trainer.learner.model
    tokens = jax.tree.map(lambda stacked: stacked[0], trainer.batch(0)).tokens
    unmerged = spec.apply({"params": state.final_params}, tokens, method="predict").features
    merged = trainer.bundle(state.final_params).predict(texts).features
    np.testing.assert_allclose(merged, unmerged, atol=1e-5)


def test_lora_above_frozen_layers_resumes_and_is_saved_merged(
    tiny_flags, tiny_bert, reviews, tmp_path
):
    flags = {"train.tuning": "lora", "train.frozen_layers": 1, "averaging.kind": "ema"}
    folder = helpers.assert_resumes_exactly(tiny_flags | flags, tmp_path, stop_at=5)
    dense = ["query", "key", "value", "attention_output", "expand", "contract"]
    assert changed_weights(folder, tiny_bert) == {f"layer_1/{name}/kernel" for name in dense}
    helpers.assert_predicts_its_target_loss(folder, reviews, tmp_path / "out.csv")


@pytest.mark.slow
def test_the_lowest_layers_stay_under_weight_decay(tiny_flags, tiny_bert, tmp_path):
    assert train(tmp_path, tiny_flags | {"train.frozen_layers": 1, "train.weight_decay": 0.1}) == 0
    assert {name.split("/")[0] for name in changed_weights(tmp_path, tiny_bert)} == {"layer_1"}


def test_a_frozen_encoder_reads_each_text_once_for_all_runs(
    tiny_flags, tiny_bert, reviews, tmp_path, monkeypatch
):
    monkeypatch.setenv("MSCL_CACHE_DIR", str(tmp_path / "cache"))
    read, real = [], Vectorizer.__call__
    monkeypatch.setattr(Vectorizer, "__call__", lambda s, e: read.extend(e.lengths) or real(s, e))
    flags = tiny_flags | {"train.tuning": "frozen", "encoder.pooling": "mean"}
    folder = helpers.assert_resumes_exactly(flags, tmp_path, stop_at=5)
    assert len(read) == len({text for text, *_ in helpers.toy_rows()})
    assert not changed_weights(folder, tiny_bert)
    helpers.assert_predicts_its_target_loss(folder, reviews, tmp_path / "out.csv")

    read.clear()
    assert train(tmp_path / "other", flags | {"method": "cond_d", "seed": 1}) == 0
    helpers.assert_predicts_its_target_loss(tmp_path / "other", reviews, tmp_path / "other.csv")
    assert train(tmp_path / "fold", flags | {"data.target": "books"}) == 0
    assert not read
    assert train(tmp_path / "shorter", flags | {"encoder.max_length": 5}) == 0
    assert len(read) > 50


def test_a_run_stops_when_its_patience_ends_and_stays_stopped(encoder_flags, tmp_path):
    flags = encoder_flags["word_cnn"] | {"method": "erm", "train.epochs": 50}
    # At this rate no weight moves, so the first validation stays the best.
    flags |= {"train.learning_rate": 1e-30, "train.eval_every": 2, "train.patience": 3}
    for _ in range(2):
        assert train(tmp_path, flags) == 0
        assert (results(tmp_path)["selected_step"], helpers.saved_steps(tmp_path)) == (2, [2, 8])
        (tmp_path / "results.json").unlink()


def test_rows_count_by_their_weights(encoder_flags):
    rows = helpers.toy_rows()
    flipped = [[f"{t} .", {"good": "bad", "bad": "good"}[c], d] for t, c, d in rows]
    frame = dict(zip(["text", "label", "domain"], zip(*rows, *flipped, strict=True), strict=True))
    settings = {k: v for k, v in encoder_flags["word_cnn"].items() if not k.startswith("data.")}
    settings |= {"method": "erm", "train.epochs": 6, "train.eval_every": 999}
    settings |= {"data.weight_column": "trust", "train.learning_rate": 0.02}
    for weights, answer in [(["0,9", 0], "good"), (["0.1", "3"], "bad")]:
        frame["trust"] = [weight for weight in weights for _ in rows]
        assert mscl_jax.fit("custom", frame, settings=settings).predict(["it is great"]) == [answer]
    for bad in ["-1", "", "nan", "1,000"]:
        frame["trust"][7] = bad
        with pytest.raises(mscl_jax.UserError, match=f"the weight is '{bad}'"):
            mscl_jax.fit("custom", frame, settings=settings)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"train.frozen_layers": 3}, "the encoder has 2"),
        ({"train.precision": "int8"}, "needs train.tuning=frozen"),
        ({"train.tuning": "frozen", "augment.case_probability": 0.5}, "neither augmentation"),
    ],
)
def test_mistakes_are_named(change, message, tiny_flags, tmp_path, capsys):
    assert train(tmp_path / "run", tiny_flags | change) == 2
    assert message in capsys.readouterr().err
