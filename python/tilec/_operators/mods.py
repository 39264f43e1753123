"""Score and mask functions as tile functions, traced once for each state of what they capture."""

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import torch

from tilec._operators import tracing
from tilec._operators.captures import Captures

_REMEMBERED = 1024


class TileFunction(NamedTuple):
    """Its own arguments are `ROLE_tensorN` and `ROLE_numberN`, counted from 0."""

    source: str
    tensors: Sequence[Any]
    labels: Sequence[str]  # of the tensors, for messages
    numbers: Sequence[Any]


NO_FUNCTION = TileFunction("", (), (), ())


def _literal(number: Any) -> str:
    return "inf - inf" if math.isnan(number) else f"{number}"


def _written(trace: tracing.Trace, varies: Sequence[bool], labels: Sequence[str]) -> TileFunction:
    """A number that varies is an argument, so that a new value needs no new kernel."""
    declarations = ["score"] if trace.role == "score" else []
    declarations += ["b", "h", "query", "key", *trace.declarations]
    texts: list[str] = []
    numbers: list[Any] = []
    for place, number in enumerate(trace.numbers):
        name = f"{trace.role}_number{len(numbers)}"
        texts.append(name if varies[place] else _literal(number))
        if varies[place]:
            declarations.append(f"{name}: {trace.number_kinds[place]}")
            numbers.append(number)
    body = "".join(trace.lines).format(*texts)
    source = f"fn traced_{trace.role}({', '.join(declarations)}) " + "{\n" + body + "}\n"
    return TileFunction(source, trace.tensors, labels, numbers)


@functools.lru_cache(maxsize=_REMEMBERED)
def _history(body: str) -> dict[int, str | None]:
    """The first value of each number in this body; None once it has had another."""
    return {}


def _varying(trace: tracing.Trace) -> list[bool]:
    history = _history("".join(trace.declarations + trace.lines))
    for place, number in enumerate(map(_literal, trace.numbers)):
        if history.setdefault(place, number) != number:
            history[place] = None
    return [history[place] is None for place in range(len(trace.numbers))]


@functools.lru_cache(maxsize=_REMEMBERED)
def _remembered(role: str, key: Hashable) -> list[TileFunction]:
    """Empty, or a function with the places of its tensors among the captured ones."""
    return []


def _unnamed(tensor: Any) -> str:
    return f"a tensor of {tensor.dtype}"


def _traced_once(function: Callable[..., Any], role: str, device: Any) -> TileFunction:
    captures = Captures(function)
    for known in _remembered(role, captures.key):
        tensors = [captures.tensors[place] for place in known.tensors]
        return TileFunction(known.source, tensors, known.labels, known.numbers)
    trace = tracing.trace(function, role, device)
    captures = Captures(function)  # it may have made something that it keeps
    places = [captures.place_of(x) for x in trace.tensors]
    labels = [
        _unnamed(x) if place is None else f"'{captures.labels[place]}'"
        for place, x in zip(places, trace.tensors, strict=True)
    ]
    written = _written(trace, _varying(trace), labels)
    if captures.key is not None and None not in places and not trace.computed_with_tensors:
        _remembered(role, captures.key)[:] = [written._replace(tensors=places)]
    return written


def tile_function(function: Callable[..., Any] | None, role: str, device: Any) -> TileFunction:
    if function is None:
        return NO_FUNCTION
    if not torch.compiler.is_compiling():
        return _traced_once(function, role, device)
    # The graph is what is remembered here, and PyTorch's guards say when it holds.
    from torch.fx.experimental.symbolic_shapes import has_static_value

    trace = tracing.trace(function, role, device)
    varies = [not has_static_value(number) for number in trace.numbers]
    return _written(trace, varies, [_unnamed(x) for x in trace.tensors])
