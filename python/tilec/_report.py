"""Which calls of attention went where, and why."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from tilec import _native


class Route(NamedTuple):
    """Calls that went the same way. `reason` is None for those that tilec served."""

    call: str
    device: str
    dtype: str
    reason: str | None
    calls: int
    first_shape: str  # of the queries

    def __str__(self) -> str:
        where = "tilec" if self.reason is None else f"PyTorch: {self.reason}"
        what = f"{self.call}, {self.dtype} on {self.device}, first {self.first_shape}"
        return f"{self.calls:7} {what} -> {where}"


@dataclass
class _Tally:
    number: int  # under which the extension counts the calls that it keeps from Python
    first_shape: str
    calls: int = 0


_tallies: dict[tuple[Any, ...], _Tally] = {}


def note(call: str, query: Any, reason: str | None = None) -> int:
    """Counts a call, and returns the number of its route."""
    key = (call, query.device, query.dtype, reason)
    if (tally := _tallies.get(key)) is None:
        shape = "nested" if query.is_nested else str(list(query.shape))
        tally = _tallies[key] = _Tally(len(_tallies), shape)
    tally.calls += 1
    return tally.number


def report(*, quiet: bool = False, clear: bool = False) -> list[Route]:
    """Prints, unless `quiet`, and returns where `tilec.enable()` has sent calls, and why.

    A call in a compiled function counts when it is traced, not when it runs. `clear` starts again.
    """
    if clear:
        _native.forget_declines()
    routes = []
    for (call, device, dtype, reason), tally in list(_tallies.items()):
        tally.calls += _native.take_repeats(tally.number)
        what = (call, str(device), str(dtype).removeprefix("torch."))
        routes.append(Route(*what, reason, tally.calls, tally.first_shape))
    if clear:
        _tallies.clear()
    if not quiet:
        print("\n".join(map(str, routes)) or "No call of attention has reached tilec.enable().")
    return routes
