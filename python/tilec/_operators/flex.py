"""tilec::flex_attention: attention with tile functions and a block mask."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from tilec import _native, _passes
from tilec._errors import ArgumentError
from tilec._operators import shards
from tilec._operators.base import along_rows, define, no_gradient
from tilec._operators.mods import tile_function
from tilec._tensors import workspace


class Mods(NamedTuple):
    """An operator's arguments after q, k and v. The first 8 are a BlockMask's."""

    kv_num_blocks: Any
    kv_indices: Any
    full_kv_num_blocks: Any
    full_kv_indices: Any
    q_num_blocks: Any
    q_indices: Any
    full_q_num_blocks: Any
    full_q_indices: Any
    block_queries: int
    block_keys: int
    scale: float | None
    score_source: str
    mask_source: str
    score_tensors: list[Any]
    mask_tensors: list[Any]
    numbers: list[Any]  # the score function's, then the mask function's
    score_number_count: int
    score_labels: str  # a line for each of its tensors


LISTS = Mods._fields[:8]
_SCHEMA = (
    f"Tensor q, Tensor k, Tensor v, {', '.join(f'Tensor? {name}' for name in LISTS)}, "
    "int block_queries, int block_keys, float? scale, str score_source, str mask_source, "
    "Tensor[] score_tensors, Tensor[] mask_tensors, Scalar[] numbers, int score_number_count, "
    "str score_labels"
)
_BHND = _passes.Features(layout=_passes.BHND)
_OPTIONS = (*Mods._fields[:11], "functions", "score_mod", "mask_mod", "layout")
_FORWARD = (*_OPTIONS, "q", "k", "v", "o", "lse")
_BACKWARD = (*_FORWARD, "dout", "dlse", "dq", "dk", "dv")


def _for_kernel(tensor: Any, q: Any) -> Any:
    tensor = tensor.float() if tensor.dtype == torch.float64 else tensor
    return tensor if tensor.dim() else tensor.to(q.device)[None]


def _run_pass(which: int, names: tuple[str, ...], mods: Mods, *tensors: Any) -> None:
    own: dict[str, Any] = {}
    count = mods.score_number_count
    for role, captured, numbers in (
        ("score", mods.score_tensors, mods.numbers[:count]),
        ("mask", mods.mask_tensors, mods.numbers[count:]),
    ):
        own |= {f"{role}_tensor{i}": _for_kernel(x, tensors[0]) for i, x in enumerate(captured)}
        own |= {f"{role}_number{i}": x for i, x in enumerate(numbers)}
    functions = (
        mods.score_source + mods.mask_source or None,
        "traced_score" if mods.score_source else None,
        "traced_mask" if mods.mask_source else None,
    )
    values = (*mods[:11], *functions, _passes.BHND, *tensors)
    _native.attention(which, names, values, workspace, own)


def _new_results(q: Any, k: Any, v: Any, *rest: Any) -> tuple[Any, Any]:
    return _passes.new_results(q, v, _BHND)


def _run(q: Any, k: Any, v: Any, *rest: Any) -> tuple[Any, Any]:
    results = _new_results(q, k, v)
    _run_pass(_passes.FORWARD, _FORWARD, Mods(*rest), q, k, v, *results)
    return results


def _new_gradients(dout: Any, dlse: Any, o: Any, lse: Any, *inputs: Any) -> tuple[Any, ...]:
    return tuple(torch.empty_like(x) for x in inputs[:3])


def _run_backward(dout: Any, dlse: Any, o: Any, lse: Any, *inputs: Any) -> tuple[Any, ...]:
    gradients = _new_gradients(dout, dlse, o, lse, *inputs)
    tensors = (*inputs[:3], o, lse, along_rows(dout), dlse, *gradients)
    _run_pass(_passes.BACKWARD, _BACKWARD, Mods(*inputs[3:]), *tensors)
    return gradients


flex_attention_backward = define(
    "flex_attention_backward",
    f"(Tensor dout, Tensor? dlse, Tensor o, Tensor lse, {_SCHEMA}) -> (Tensor, Tensor, Tensor)",
    _run_backward,
    _new_gradients,
)


def _save(ctx: Any, inputs: Any, output: Any) -> None:
    mods = Mods(*inputs[3:])
    ctx.save_for_backward(*output, *inputs[:11], *mods.score_tensors, *mods.mask_tensors)
    ctx.score_count, ctx.before, ctx.after = len(mods.score_tensors), mods[8:13], mods[15:]
    ctx.learned = [x.requires_grad for x in mods.score_tensors]
    ctx.set_materialize_grads(False)


def _gradients(ctx: Any, dout: Any, dlse: Any) -> tuple[Any, ...]:
    o, lse, *saved = ctx.saved_tensors
    q, k, v, *lists = saved[:11]
    captured = saved[11 : 11 + ctx.score_count], saved[11 + ctx.score_count :]
    mods = Mods._make((*lists, *ctx.before, *captured, *ctx.after))
    dout = torch.zeros_like(o) if dout is None else dout
    # The dispatcher's autograd wants a list for each list that may hold tensors; the other, None.
    others: list[Any] = [
        [None] * len(needed) if isinstance(needed, list) else None
        for needed in ctx.needs_input_grad[3:]
    ]
    for place, label in enumerate(mods.score_labels.splitlines()):
        if ctx.learned[place]:
            why = f"flex_attention has no gradient for {label}, which score_mod captures: detach it"
            refused = no_gradient(dout, mods.score_tensors[place], why)
            others[Mods._fields.index("score_tensors")][place] = refused
    return (*flex_attention_backward(dout, dlse, o, lse, q, k, v, *mods), *others)


flex_attention = define(
    "flex_attention",
    f"({_SCHEMA}) -> (Tensor, Tensor)",
    _run,
    _new_results,
    save=_save,
    gradients=_gradients,
)


def _whole(role: str, function: Any, q: Any) -> list[Any]:
    tensors = [x.full_tensor() if shards.is_distributed(x) else x for x in function.tensors]
    for place, tensor in enumerate(tensors):
        if tensor.dim() and tensor.device != q.device:
            raise ArgumentError(
                f"{role}_mod captures {function.labels[place]} on {tensor.device}, but 'query' is "
                f"on {q.device}"
            )
    return tensors


def _attend_here(
    tensors: Sequence[Any], scalars: Sequence[Any], score_mod: Any, mask_mod: Any
) -> Any:
    q = tensors[0]
    score = tile_function(score_mod, "score", q.device)
    mask = tile_function(mask_mod, "mask", q.device)
    return flex_attention(
        *tensors,
        *scalars,
        score.source,
        mask.source,
        _whole("score", score, q),
        [x.detach() if x.requires_grad else x for x in _whole("mask", mask, q)],
        [*score.numbers, *mask.numbers],
        len(score.numbers),
        "\n".join(score.labels),
    )


def _from(function: Any, first_sequence: int, first_head: int) -> Any:
    """The function for a part of the batch and the heads."""
    if function is None or (first_sequence == 0 and first_head == 0):
        return function
    return lambda *x: function(*x[:-4], x[-4] + first_sequence, x[-3] + first_head, *x[-2:])


def attend(tensors: Sequence[Any], scalars: Sequence[Any], score_mod: Any, mask_mod: Any) -> Any:
    """`tensors` are q, k, v and the lists; `scalars` are the sizes of a block and the scale."""
    if not shards.any_distributed(tensors):
        return _attend_here(tensors, scalars, score_mod, mask_mod)

    def attend_to_part(part: dict[str, int], *local: Any) -> Any:
        first = part["b"] * local[0].shape[0], part["h"] * local[0].shape[1]
        return _attend_here(local, scalars, _from(score_mod, *first), _from(mask_mod, *first))

    axes = shards.Axes(("bh..",) * 3 + ("bh.", "bh..") * 4, ("bh..", "bh."), "bh")
    return shards.on_shards(attend_to_part, tensors, axes, with_part=True)
