"""Quantises a Llama of transformers to Q8_0, with the gguf package."""

from typing import Any

import gguf
import torch

Q8_0 = gguf.GGMLQuantizationType.Q8_0


def pairs_side_by_side(rows: Any, heads: int) -> Any:
    """transformers rotates a head's two halves together, and GGUF neighbours."""
    return rows.reshape(heads, 2, -1, rows.shape[1]).swapaxes(1, 2).reshape(rows.shape)


def describe(writer: Any, config: Any) -> None:
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])


def quantise_to_gguf(model: Any, path: str) -> None:
    """Writes the file, and leaves the model with the weights that the file holds."""
    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    describe(writer, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    heads = {"q_proj": config.num_attention_heads, "k_proj": config.num_key_value_heads}
    for name, parameter in model.named_parameters():
        values, stored_name = parameter.detach().numpy(), names.get_name(name, [".weight"])
        if values.ndim == 1:
            writer.add_tensor(stored_name, values)
            continue
        blocks = gguf.quantize(values, Q8_0)
        parameter.data = torch.from_numpy(gguf.dequantize(blocks, Q8_0))
        if part := heads.get(name.split(".")[-2]):
            blocks = pairs_side_by_side(blocks, part)
        writer.add_tensor(stored_name, blocks, raw_dtype=Q8_0)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
