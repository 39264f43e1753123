"""tilec.flex_attention beside PyTorch's compiled one, with the same functions and block masks."""

import contextlib
import functools
import multiprocessing
import statistics
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any, NamedTuple

import tilec
import tilec.ops
import torch
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

from .problems import BACKWARD_WORK, Shape, modified_attention
from .timing import (
    DEVICE,
    Report,
    Run,
    cell,
    print_table,
    random_f16,
    speed_ratio,
    teraflops,
    time_interleaved,
)

SHAPE = Shape(4, 16, 4096, 128, False)
NAMES = ("causal", "sliding window", "document", "prefix", "ALiBi")
THEIRS = "PyTorch, compiled"


class Case(NamedTuple):
    score_mod: Callable[..., Any] | None
    block_mask: Any


def _case(name: str, shape: Shape) -> Case:
    batch, heads, length, *_ = shape
    sequence, token = (torch.arange(n, device=DEVICE) for n in (batch, length))
    document_of = (token // (length // 3 + 1 - sequence[:, None] * (length // 20))).int()
    prefixes = ((sequence + 1) * length // (2 * batch + 1)).int()
    window = length // 4
    masks: dict[str, Callable[..., Any]] = {
        "sliding window": lambda b, h, q, kv: (q >= kv) & (q - kv <= window),
        "document": lambda b, h, q, kv: (q >= kv) & (document_of[b, q] == document_of[b, kv]),
        "prefix": lambda b, h, q, kv: (q >= kv) | (kv < prefixes[b]),
    }

    def alibi(score: Any, b: Any, h: Any, q: Any, kv: Any) -> Any:
        return score + torch.exp2(-((h + 1) * 8.0 / heads)) * (kv - q)

    mask_mod = masks.get(name, lambda b, h, q, kv: q >= kv)
    block_mask = create_block_mask(mask_mod, batch, None, length, length, DEVICE)
    return Case(alibi if name == "ALiBi" else None, block_mask)


def _compiled() -> Any:
    import torch._functorch.config

    torch._functorch.config.donated_buffer = False  # or a backward pass could run only once
    return torch.compile(flex_attention, dynamic=False, fullgraph=True)


def _make_run(attend: Any, direction: str, case: Case, tensors: Sequence[Any]) -> Run:
    """The forward pass is that of training, so one compilation serves both directions."""
    *inputs, dout = tensors
    leaves = [x.detach().requires_grad_() for x in inputs]
    if direction == "forward":
        return lambda: [attend(*leaves, *case)]
    o = attend(*leaves, *case)
    return lambda: torch.autograd.grad(o, leaves, dout, retain_graph=True)


def _warm(attend: Any, case: Case, shape: Shape) -> None:
    tensors = [random_f16(*shape[:4]) for _ in range(4)]
    # Autograd's one thread for the GPU would compile them in turn. The timed run reports a failure.
    with contextlib.suppress(Exception), torch.autograd.set_multithreading_enabled(False):
        _make_run(attend, "backward", case, tensors)()


def _warm_pytorch(name: str, shape: Shape) -> None:
    import torch._inductor.config

    torch._inductor.config.compile_threads = 1  # a pool of its own would take longer to start
    _warm(_compiled(), _case(name, shape), shape)


def _compile_in_parallel(shape: Shape) -> None:
    """PyTorch compiles one function at a time in a process, so several fill its caches on disk."""
    with ProcessPoolExecutor(len(NAMES), multiprocessing.get_context("spawn")) as processes:
        for name in NAMES:
            processes.submit(_warm_pytorch, name, shape)
        cases = [_case(name, shape) for name in NAMES]
        with ThreadPoolExecutor(len(NAMES)) as threads:
            for case in cases:
                threads.submit(_warm, tilec.flex_attention, case, shape)


def _expected(case: Case, tensors: Sequence[Any]) -> tuple[list[Any], float]:
    """The results in float32, and the share of the pairs that the mask shows."""
    q, k, v, dout = tensors
    token, shares = torch.arange(q.shape[2], device=DEVICE), []

    def modify(scores: Any, b: int, h: int) -> Any:
        at = (*torch.tensor([b, h], device=DEVICE), token[:, None], token[None, :])
        shown = case.block_mask.mask_mod(*at)
        shares.append(float(shown.float().mean()))
        modified = scores if case.score_mod is None else case.score_mod(scores, *at)
        return modified.masked_fill(~shown, -torch.inf)

    return modified_attention(q, k, v, dout, modify), statistics.mean(shares)


def measure(report: Report, shape: Shape = SHAPE) -> None:
    _compile_in_parallel(shape)
    attends = {"tilec": tilec.flex_attention, THEIRS: _compiled()}
    tensors, rows = [random_f16(*shape[:4]) for _ in range(4)], []
    for name in NAMES:
        case = _case(name, shape)
        (o, *gradients), share = _expected(case, tensors)
        for direction, expected, work in (
            ("forward", [o], 1.0),
            ("backward", gradients, BACKWARD_WORK),
        ):
            makers: dict[str, Callable[[], Run]] = {
                who: functools.partial(_make_run, attend, direction, case, tensors)
                for who, attend in attends.items()
            }
            seconds = time_interleaved(report, f"flex {direction}, {name}", makers, expected)
            speeds = [teraflops(work * share * shape.operations, seconds.get(x)) for x in attends]
            ratio = cell(speed_ratio(seconds, "tilec", THEIRS), ".2f")
            rows.append([f"{name}, {direction}", *speeds, ratio])
    print_table([f"f16 flex attention at {shape}, TFLOP/s", *attends, "Ratio"], rows)
