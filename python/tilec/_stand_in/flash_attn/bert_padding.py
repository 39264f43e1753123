"""Between padded batches and sequences that lie end to end."""

from typing import Any

import torch


def index_first_axis(input: Any, indices: Any) -> Any:
    return input.index_select(0, indices)


def index_first_axis_residual(input: Any, indices: Any) -> tuple[Any, Any]:
    return index_first_axis(input, indices), input


def index_put_first_axis(values: Any, indices: Any, first_axis_dim: int) -> Any:
    return values.new_zeros(first_axis_dim, *values.shape[1:]).index_copy(0, indices.long(), values)


def _unpad(padded: Any, kept: Any, lengths: Any) -> tuple[Any, Any, Any, int]:
    places = kept.flatten().nonzero()[:, 0]
    offsets = torch.cat([lengths.new_zeros(1), lengths]).cumsum(0, dtype=torch.int32)
    return index_first_axis(padded.flatten(0, 1), places), places, offsets, lengths.max().item()


def unpad_input(hidden_states: Any, attention_mask: Any, unused_mask: Any = None) -> Any:
    """The rows that either mask keeps, their places in the flattened batch, the sequences'
    offsets, the longest length, and each sequence's number of rows in `attention_mask`."""
    kept = attention_mask if unused_mask is None else attention_mask + unused_mask
    return *_unpad(hidden_states, kept, kept.sum(-1)), attention_mask.sum(-1, dtype=torch.int32)


def unpad_input_for_concatenated_sequences(
    hidden_states: Any, attention_mask_in_length: Any
) -> Any:
    """Each row of the mask lists the lengths of that row's sequences, and then zeros."""
    lengths = attention_mask_in_length
    kept = torch.arange(lengths.shape[-1], device=lengths.device) < lengths.sum(-1, keepdim=True)
    return _unpad(hidden_states, kept, lengths[lengths != 0])


def pad_input(hidden_states: Any, indices: Any, batch: int, seqlen: int) -> Any:
    return index_put_first_axis(hidden_states, indices, batch * seqlen).unflatten(
        0, (batch, seqlen)
    )
