"""Which calls of attention went where, and why."""

from typing import Any, NamedTuple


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


_tallies: dict[tuple[Any, ...], list[Any]] = {}


def note(call: str, query: Any, reason: str | None = None) -> None:
    key = (call, query.device, query.dtype, reason)
    if key not in _tallies:
        _tallies[key] = [0, "nested" if query.is_nested else str(list(query.shape))]
    _tallies[key][0] += 1


def report(*, quiet: bool = False, clear: bool = False) -> list[Route]:
    """Prints, unless `quiet`, and returns where `tilec.enable()` has sent calls, and why.

    A call in a compiled function counts when it is traced, not when it runs. `clear` starts again.
    """
    routes = [
        Route(call, str(device), str(dtype).removeprefix("torch."), reason, *tally)
        for (call, device, dtype, reason), tally in list(_tallies.items())
    ]
    if clear:
        _tallies.clear()
    if not quiet:
        print("\n".join(map(str, routes)) or "No call of attention has reached tilec.enable().")
    return routes
