"""Running an operator on each rank's part of DTensors. PyTorch does all the communication."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tilec._errors import ArgumentError


class Axes(NamedTuple):
    """A letter for each axis of each tensor, as in einsum. They line up with its last axes.

    Work may be divided along the letters in `divisible`. An output that lacks such a letter is a
    partial sum. `inputs` may end before the scalars do.
    """

    inputs: Sequence[str]
    outputs: Sequence[str]
    divisible: str
    written: Sequence[int] = ()  # the places of inputs that change


def leading(count: int) -> str:
    """Letters for that many leading axes."""
    return "ABCDEFGHIJKLMNOPQRSTUVWXYZ"[: max(count, 0)]


def is_distributed(tensor: object) -> bool:
    return hasattr(tensor, "device_mesh")


def any_distributed(tensors: Sequence[Any]) -> bool:
    return any(is_distributed(tensor) for tensor in tensors)


def _aligned(tensor: Any, letters: str) -> str:
    return ("." * int(tensor.dim()) + letters)[len(letters) :]


def _divisions(tensors: Sequence[tuple[Any, str]], divisible: str, mesh: Any) -> list[str]:
    """For each axis of the mesh, the letter that it divides; "" where all ranks do the same work.

    The first tensor that is sharded along a suitable axis decides. Parts must be equal, since
    heads that share keys have to stay together.
    """
    from torch.distributed.tensor import Shard

    chosen: list[str] = []
    for mesh_axis in range(mesh.ndim):
        chosen.append("")
        for tensor, letters in tensors:
            placement: Any = tensor.placements[mesh_axis] if is_distributed(tensor) else None
            if type(placement) is not Shard or tensor.shape[placement.dim] == 1:
                continue
            letter, parts = letters[placement.dim], mesh.size(mesh_axis)
            for earlier in range(mesh_axis):
                parts *= mesh.size(earlier) if chosen[earlier] == letter else 1
            sizes = [x.shape[own.index(letter)] for x, own in tensors if letter in own]
            if letter in divisible and all(n == 1 or n % parts == 0 for n in sizes):
                chosen[mesh_axis] = letter
                break
    return chosen


def _local(tensor: Any, letters: str, divisions: Sequence[str], mesh: Any, written: bool) -> Any:
    from torch.distributed.tensor import DTensor, Partial, Replicate, Shard

    placements, of_gradient = [], []
    for letter in divisions:
        divided = letter != "" and letter in letters and tensor.shape[letters.index(letter)] != 1
        placements.append(Shard(letters.index(letter)) if divided else Replicate())
        of_gradient.append(Partial() if letter != "" and not divided else placements[-1])
    if not is_distributed(tensor):
        tensor = DTensor.from_local(tensor, mesh, [Replicate()] * mesh.ndim, run_check=False)
    if tensor.device_mesh != mesh:
        raise ArgumentError("the DTensors are on different meshes")
    if list(tensor.placements) != placements:
        if written:
            raise ArgumentError(
                f"a tensor that is written has the placements {tensor.placements}, but the work is "
                f"divided as {tuple(placements)}"
            )
        tensor = tensor.redistribute(mesh, placements)
    return tensor.to_local(grad_placements=of_gradient)


def _distributed(tensor: Any, letters: str, divisions: Sequence[str], mesh: Any) -> Any:
    from torch.distributed.tensor import DTensor, Partial, Replicate, Shard

    letters = _aligned(tensor, letters)
    placements = [
        Replicate() if x == "" else Shard(letters.index(x)) if x in letters else Partial()
        for x in divisions
    ]
    return DTensor.from_local(tensor, mesh, placements, run_check=False)


def on_shards(
    function: Callable[..., Any], inputs: Sequence[Any], axes: Axes, with_part: bool = False
) -> Any:
    """`function(*inputs)` as DTensors. A plain tensor counts as the same on all ranks.

    `with_part` puts one more argument first: this rank's part of each letter, counted from 0.
    """
    letters = {
        place: _aligned(inputs[place], own)
        for place, own in enumerate(axes.inputs)
        if hasattr(inputs[place], "dim")
    }
    tensors = [(inputs[place], own) for place, own in letters.items()]
    mesh = [x.device_mesh for x, _ in tensors if is_distributed(x)][0]  # noqa: RUF015
    deciding = [(inputs[place], letters[place]) for place in axes.written] + tensors
    divisions = _divisions(deciding, axes.divisible, mesh)
    local = [
        _local(x, letters[place], divisions, mesh, place in axes.written) if place in letters else x
        for place, x in enumerate(inputs)
    ]
    if with_part:
        part = {letter: 0 for letter in axes.divisible}
        for mesh_axis, letter in enumerate(divisions):
            if letter != "":
                part[letter] = part[letter] * mesh.size(mesh_axis) + mesh.get_local_rank(mesh_axis)
        local = [part, *local]
    outputs = function(*local)
    if len(axes.outputs) == 1:
        return _distributed(outputs, axes.outputs[0], divisions, mesh)
    return tuple(_distributed(x, axes.outputs[i], divisions, mesh) for i, x in enumerate(outputs))
