import json
import shutil

import jax
import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from flax import serialization, traverse_util

from mscl_jax.core.errors import UserError
from mscl_jax.encoders import pretrained
from mscl_jax.encoders.base import EncoderRequest, configure_encoder
from mscl_jax.encoders.config import EncoderConfig
from tests.helpers import assert_trees_close, save_tiny_model, save_tiny_tokenizer

QUERY = "encoder.layer.1.attention.self.query.weight"


def load(folder, max_length=16):
    config = EncoderConfig(str(folder), max_length)
    spec = configure_encoder(EncoderRequest(config))
    pretrained.load_tokenizer(config, spec)
    return pretrained.load_params(config.checkpoint, spec)


@pytest.fixture
def folder(tiny_bert, tmp_path):
    return shutil.copytree(tiny_bert, tmp_path / "copy")


def take_weights(folder):
    weights = safetensors.numpy.load((folder / "model.safetensors").read_bytes())
    (folder / "model.safetensors").unlink()
    return weights


def put_weights(folder, weights):
    safetensors.numpy.save_file(weights, folder / "model.safetensors")


def test_sharded_safetensors(tiny_bert, tmp_path):
    save_tiny_model(tmp_path, "bert", max_shard_size="5KB", initializer_range=0.1)
    save_tiny_tokenizer(tmp_path)
    shards = sorted(tmp_path.glob("model-*.safetensors"))
    assert len(shards) > 2
    assert_trees_close(load(tmp_path), load(tiny_bert), atol=0)

    shards[1].unlink()
    with pytest.raises(UserError, match=shards[1].name):
        load(tmp_path)


def test_flax_msgpack(folder, tiny_bert):
    tree = {}
    for name, value in take_weights(folder).items():
        *module, leaf = name.split(".")
        if leaf == "weight" and module[-1] == "LayerNorm":
            leaf = "scale"
        elif leaf == "weight":
            leaf, value = ("embedding", value) if "embeddings" in name else ("kernel", value.T)
        tree["bert", *module, leaf] = value
    content = serialization.msgpack_serialize(traverse_util.unflatten_dict(tree))
    (folder / "flax_model.msgpack").write_bytes(content)
    assert_trees_close(load(folder), load(tiny_bert), atol=0)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_precision_and_old_layer_norm_names(dtype, folder, tiny_bert):
    def old_name(name):
        return name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")

    put_weights(folder, {old_name(k): v.astype(dtype) for k, v in take_weights(folder).items()})
    params = load(folder)
    assert_trees_close(params, load(tiny_bert), atol=1e-2)
    assert all(leaf.dtype == np.float32 for leaf in jax.tree.leaves(params))


def test_a_missing_or_misshapen_weight_is_named(folder):
    weights = take_weights(folder)
    query = weights.pop(QUERY)
    put_weights(folder, weights)
    with pytest.raises(UserError, match=f"lacks the weight {QUERY}"):
        load(folder)
    put_weights(folder, weights | {QUERY: query[:8]})
    with pytest.raises(UserError, match=rf"{QUERY} has shape \(8, 16\)"):
        load(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "gpt2"}, "unsupported model type 'gpt2'"),
        ({"position_embedding_type": "relative_key"}, "relative_key"),
        ({"hidden_act": "mish"}, "mish"),
        ({"is_decoder": True}, "decoder"),
        ({"is_causal": True}, "decoder"),
        ({"quantization_config": {"quant_method": "fp8"}}, "quantized"),
        ({"transformers_weights": "other.safetensors"}, "other.safetensors"),
        ({"hidden_size": "wide"}, "faulty config.json"),
        ({"model_type": "modernbert", "head_dim": 4, "classifier_dropout": 0.0}, "head_dim"),
        ({"model_type": "deberta-v2", "embedding_size": 8}, "embedding_size"),
        ({"max_position_embeddings": 8}, "at most 8 tokens"),
        ({"vocab_size": 10}, "tokenizer does not fit"),
    ],
)
def test_what_cannot_be_computed_is_refused(change, message, folder):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(UserError, match=message):
        load(folder)


@pytest.mark.parametrize(
    ("name", "new_name", "message"),
    [
        ("model.safetensors", "pytorch_model.bin", "pickle"),
        ("vocab.txt", "other.txt", "tokenizer"),
        ("config.json", "other.json", "config.json"),
    ],
)
def test_missing_files_are_named(name, new_name, message, folder):
    (folder / name).rename(folder / new_name)
    with pytest.raises(UserError, match=message):
        load(folder)


def test_a_cut_off_file_is_named(folder):
    path = folder / "model.safetensors"
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(UserError, match=r"model\.safetensors is damaged"):
        load(folder)
