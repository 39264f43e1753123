"""Attention beside PyTorch's back ends and Triton."""

import contextlib
import functools
import statistics
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import tilec
import tilec.ops
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from .problems import BACKWARD_WORK, WARMING_SIZE, Shape, plain_attention
from .timing import Report, Run, print_table, random_f16, speed_ratio, teraflops, time_interleaved

FLASH = "FlashAttention-2"
TARGETS = {  # of the geometric mean
    "forward": {FLASH: 1.0, "cuDNN": 0.95, "Triton": 1.1},
    "backward": {FLASH: 0.9, "cuDNN": 0.85, "Triton": 1.0},
}
LEAST_TARGET = 0.8

Attend = Callable[[Any, Any, Any, bool], Any]  # on [batch, heads, rows, head size]


def _ours(q: Any, k: Any, v: Any, causal: bool) -> Any:
    q, k, v = (x.transpose(1, 2) for x in (q, k, v))
    return tilec.flash_attn_func(q, k, v, causal=causal).transpose(1, 2)


def _pytorch(backend: Any, q: Any, k: Any, v: Any, causal: bool) -> Any:
    with sdpa_kernel(backend):
        return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=causal)


PYTORCH: dict[str, Attend] = {FLASH: functools.partial(_pytorch, SDPBackend.FLASH_ATTENTION)}
if torch.version.hip is None:
    PYTORCH["cuDNN"] = functools.partial(_pytorch, SDPBackend.CUDNN_ATTENTION)


def _make_run(attend: Attend, direction: str, tensors: Sequence[Any], causal: bool) -> Run:
    q, k, v, dout = tensors
    if direction == "forward":
        return lambda: [attend(q, k, v, causal)]
    q, k, v = leaves = [x.detach().requires_grad_() for x in (q, k, v)]
    o = attend(q, k, v, causal)
    return lambda: torch.autograd.grad(o, leaves, dout, retain_graph=True)


def _make_triton_run(direction: str, tensors: Sequence[Any], causal: bool) -> Run:
    from .triton_runs import Attention

    q, k, v, dout = tensors
    attention = Attention(q, k, v, dout, causal)
    return attention.forward() if direction == "forward" else attention.backward()


def _warm_tilec(shape: Shape, direction: str) -> None:
    tensors = [random_f16(1, 2, WARMING_SIZE, shape.head_size) for _ in range(4)]
    # Autograd's one thread for the GPU would compile them in turn.
    with contextlib.suppress(tilec.Error), torch.autograd.set_multithreading_enabled(False):
        _make_run(_ours, direction, tensors, shape.causal)()


def _compile_in_parallel(shapes: Sequence[Shape], backward: bool, with_triton: bool) -> None:
    jobs = [(shape, "forward") for shape in shapes]
    jobs += [(shape, "backward") for shape in shapes if backward]
    with ThreadPoolExecutor(len(jobs)) as pool:
        warming = [pool.submit(_warm_tilec, *job) for job in jobs]
        if with_triton:
            from .triton_runs import fill_cache

            fill_cache(shapes, backward)
        for job in warming:
            job.result()


def _summarise(report: Report, direction: str, times: dict[Shape, dict[str, float]]) -> None:
    names = list(dict.fromkeys(name for seconds in times.values() for name in seconds))
    work = 1 if direction == "forward" else BACKWARD_WORK
    print_table(
        [f"f16 {direction}, TFLOP/s: B, H, N, D", *names],
        (
            [str(shape), *(teraflops(work * shape.operations, seconds.get(n)) for n in names)]
            for shape, seconds in times.items()
        ),
    )
    for rival in (name for name in names if name != "tilec"):
        ratios = [r for seconds in times.values() if (r := speed_ratio(seconds, "tilec", rival))]
        mean = statistics.geometric_mean(ratios) if len(ratios) == len(times) else None
        report.ratio(f"{direction} over {rival}, geometric mean", mean, TARGETS[direction][rival])
        if rival == FLASH:
            least = min(ratios) if mean else None
            report.ratio(f"{direction} over {FLASH}, least", least, LEAST_TARGET)


def measure(
    report: Report, shapes: Sequence[Shape], directions: Sequence[str], with_triton: bool
) -> None:
    _compile_in_parallel(shapes, "backward" in directions, with_triton)
    times: dict[str, dict[Shape, dict[str, float]]] = {direction: {} for direction in directions}
    for shape in shapes:
        q, k, v, dout = tensors = [random_f16(*shape[:4]) for _ in range(4)]
        o, *gradients = plain_attention(q, k, v, dout, shape.causal)
        for direction in directions:
            makers: dict[str, Callable[[], Run]] = {
                name: functools.partial(_make_run, attend, direction, tensors, shape.causal)
                for name, attend in ({"tilec": _ours} | PYTORCH).items()
            }
            if with_triton:
                makers["Triton"] = functools.partial(
                    _make_triton_run, direction, tensors, shape.causal
                )
            expected = [o] if direction == "forward" else gradients
            times[direction][shape] = time_interleaved(
                report, f"{direction} {shape}", makers, expected
            )
    for direction in directions:
        _summarise(report, direction, times[direction])
