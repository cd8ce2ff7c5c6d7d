"""Pretrained checkpoints small enough to test with."""

from mscl_jax.encoders import pretrained
from mscl_jax.encoders.base import EncoderRequest, configure_encoder
from mscl_jax.encoders.config import EncoderConfig
from tests.helpers.toy_data import CUES, FILLERS, TOPICS

# Global, local and global layers, a window far shorter than the texts, and ids that fit 40 words.
MODERNBERT = {
    "num_hidden_layers": 3,
    "global_attn_every_n_layers": 2,
    "local_attention": 6,
    "local_rope_theta": 10.0,
    **{f"{name}_token_id": 0 for name in ["pad", "bos", "eos", "cls", "sep"]},
}
# Few buckets, so that 40 tokens reach the shared and the clipped ones.
DEBERTA = {
    "relative_attention": True,
    "share_att_key": True,
    "position_biased_input": False,
    "norm_rel_ebd": "layer_norm",
    "pos_att_type": ["p2c", "c2p"],
    "position_buckets": 8,
    "max_relative_positions": 30,
    "pooler_hidden_size": 16,
}


def save_tiny_model(folder, model_type, head="AutoModel", max_shard_size="1GB", **settings):
    import torch
    import transformers

    wide = "hidden_dim" if model_type == "distilbert" else "intermediate_size"
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, wide: 24}
    sizes |= {"vocab_size": 40, "max_position_embeddings": 50}
    config = transformers.AutoConfig.for_model(model_type, **(sizes | settings))
    torch.manual_seed(0)
    model = getattr(transformers, head).from_config(config)
    with torch.no_grad():  # Fresh biases and norms are constant, and would hide a wrong mapping.
        for parameter in model.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder, max_shard_size=max_shard_size)


def save_tiny_tokenizer(folder):
    words = [*FILLERS, *TOPICS.values(), *CUES["bad"], *CUES["good"]]
    (folder / "vocab.txt").write_text(
        "\n".join(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words])
    )


def load_transformer(name, dropout=0.1):
    config = EncoderConfig(str(name), max_length=40, dropout=dropout)
    spec = configure_encoder(EncoderRequest(config))
    return config, spec, pretrained.load_params(config.checkpoint, spec)
