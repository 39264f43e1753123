"""The operators by which PyTorch sees a user's kernel.

Each takes the kernel's key, and the names of the tensors and then of the scalars that follow.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from tilec import _kernel, _native
from tilec._errors import ArgumentError
from tilec._kernel import INOUT, OUT, SCALAR, Kernel
from tilec._operators.base import (
    ELEMENTS,
    needs_gradient,
    new_operator,
    no_gradient,
    refuse_tangents,
)
from tilec._tensors import TYPE_NAMES

_ABSENT = (0,) * 9  # the shape of a result whose `if` is false; no kernel has so many axes
_traced: set[Kernel] = set()  # a graph has only a kernel's key, and may outlive its owner


def _by_name(names: str, *lists: Sequence[Any]) -> dict[str, Any]:
    return dict(zip(names.split(), (x for each in lists for x in each), strict=True))


# ---- The outputs that a call leaves out


def _example(value: Any) -> Any:
    """A symbolic size's value in this trace, without tying the graph to it."""
    hint = value.node.hint if isinstance(value, torch.SymInt | torch.SymFloat) else None
    return value if hint is None else value.node.pytype(hint)


def _described(kernel: Kernel, name: str, value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return _example(value)
    if kernel._roles.get(name, SCALAR) == SCALAR:
        return value
    if value.dtype not in ELEMENTS:
        raise ArgumentError(f"argument '{name}' is {value.dtype}, which no kernel takes")
    return (ELEMENTS[value.dtype], *map(_example, value.shape))


def _symbolic(kernel: Kernel, given: Mapping[str, Any], name: str, shape: Sequence[int]) -> Any:
    """A size that has a name is that of the argument with the same. Others fix all the sizes."""
    sizes = {own: x for own, x in given.items() if isinstance(x, int | torch.SymInt)}
    for own, x in given.items():
        if isinstance(x, torch.Tensor) and own in kernel._roles:
            sizes.update(zip(kernel._declaration(own)[1], x.shape, strict=False))
    _, names = kernel._declaration(name)
    if not all(axis and axis in sizes for axis in names):
        for x in given.values():
            for size in x.shape if isinstance(x, torch.Tensor) else [x]:
                if isinstance(size, torch.SymInt):
                    int(size)  # which adds the guard
        return shape
    return [sizes[axis] for axis in names]


def _new_outputs(kernel: Kernel, given: Mapping[str, Any]) -> dict[str, Any]:
    described = {name: _described(kernel, name, x) for name, x in given.items()}
    like = next(x for x in given.values() if isinstance(x, torch.Tensor))
    return {
        name: like.new_zeros(
            _symbolic(kernel, given, name, shape), dtype=getattr(torch, TYPE_NAMES[element])
        )
        for name, (element, shape) in kernel._missing_outputs(described).items()
    }


def _listed(kernel: Kernel, results: Mapping[str, Any], like: Any) -> list[Any]:
    return [
        results[name] if name in results else like.new_empty(_ABSENT, dtype=torch.bool)
        for name in kernel._written
    ]


def _named(kernel: Kernel, results: Sequence[Any]) -> dict[str, Any]:
    return {kernel._written[i]: x for i, x in enumerate(results) if x.dim() != len(_ABSENT)}


def _find_for_graph(key: str) -> Kernel:
    _traced.add(kernel := _kernel.find(key))
    return kernel


def _outputs(key: str, names: str, tensors: Any, scalars: Any) -> list[Any]:
    kernel = _kernel.find(key)
    return _listed(kernel, _new_outputs(kernel, _by_name(names, tensors, scalars)), tensors[0])


_SCHEMA = "(str key, str names, Tensor[] tensors, Scalar[] scalars) -> Tensor[]"
_outputs_operator = new_operator("kernel_outputs", _SCHEMA, _outputs, _outputs)

# ---- In place


def _run_in_place(key: str, names: str, *lists: Any) -> None:
    _native.Kernel.__call__(_kernel.find(key), **_by_name(names, *lists))


def _fake_in_place(key: str, *rest: Any) -> None:
    _find_for_graph(key)


_in_place_operator = new_operator(
    "kernel_in_place",
    "(str key, str names, Tensor[] read, Tensor(a!)[] written, Scalar[] scalars) -> ()",
    _run_in_place,
    _fake_in_place,
    mutates=("written",),
)

# ---- With new tensors for all that is written, as autograd needs


def _new_results(kernel: Kernel, given: Mapping[str, Any]) -> dict[str, Any]:
    copies = {name: given[name].clone() for name in kernel._written if name in given}
    return copies | _new_outputs(kernel, given)


def _run(key: str, names: str, tensors: Any, scalars: Any) -> list[Any]:
    kernel, given = _kernel.find(key), _by_name(names, tensors, scalars)
    results = _new_results(kernel, given)
    _native.Kernel.__call__(kernel, **(given | results))
    return _listed(kernel, results, tensors[0])


def _fake(key: str, names: str, tensors: Any, scalars: Any) -> list[Any]:
    kernel = _find_for_graph(key)
    return _listed(kernel, _new_results(kernel, _by_name(names, tensors, scalars)), tensors[0])


_operator = new_operator("kernel", _SCHEMA, _run, _fake)


def _save(ctx: Any, inputs: Any, output: Any) -> None:
    key, names, tensors, scalars = inputs
    kernel = _kernel.find(key)
    ctx.kernel, ctx.backward = kernel, kernel._backward
    ctx.names, ctx.shapes = names.split()[: len(tensors)], [x.shape for x in tensors]
    ctx.scalars = _by_name(" ".join(names.split()[len(tensors) :]), scalars)
    known = dict(zip(ctx.names, tensors, strict=True))
    known |= {name: x for name, x in _named(kernel, output).items() if kernel._roles[name] == OUT}
    ctx.saved_names = [name for name in known if ctx.backward and name in ctx.backward._roles]
    ctx.save_for_backward(*(known[name] for name in ctx.saved_names))
    ctx.set_materialize_grads(False)
    ctx.results = {name: (x.shape, x.dtype) for name, x in _named(kernel, output).items()}


def _launch_backward(ctx: Any, upstream: Mapping[str, Any], like: Any) -> dict[str, Any]:
    roles = ctx.backward._roles
    given = dict(zip(ctx.saved_names, ctx.saved_tensors, strict=True))
    given |= {name: x for name, x in ctx.scalars.items() if name in roles}
    for name, (shape, dtype) in ctx.results.items():
        if f"d{name}" in roles:
            given[f"d{name}"] = (
                upstream[name].contiguous()
                if name in upstream
                else like.new_zeros(shape, dtype=dtype)
            )
    return _call_on_copies(ctx.backward, given)


def _gradients(ctx: Any, of_results: Sequence[Any]) -> tuple[Any, ...]:
    kernel, backward = ctx.kernel, ctx.backward
    pairs = zip(kernel._written, of_results, strict=True)
    upstream = {name: x for name, x in pairs if x is not None}
    gradients: list[Any] = [None] * len(ctx.names)
    if upstream:
        like = next(iter(upstream.values()))
        why = _obstacle(kernel, backward, upstream)
        found = {} if why else _launch_backward(ctx, upstream, like)
        for place, name in enumerate(ctx.names):
            if not ctx.needs_input_grad[2][place]:
                continue
            if f"d{name}" in found and kernel._roles[name] != OUT:
                gradients[place] = found[f"d{name}"]
            else:
                reason = why or _unwritten(kernel, name)
                gradients[place] = no_gradient(like, ctx.shapes[place], reason)
    # PyTorch takes an empty list for one of tensors.
    return None, None, gradients, None if ctx.scalars else []


def _obstacle(kernel: Kernel, backward: Kernel | None, upstream: Mapping[str, Any]) -> str | None:
    if backward is None:
        return (
            f"kernel '{kernel.name}' has no gradient\n"
            "help: give it one with register_backward, or detach its arguments"
        )
    for name in upstream:
        if f"d{name}" not in backward._roles:
            return (
                f"the result '{name}' of kernel '{kernel.name}' has no gradient: "
                f"'{backward.name}' does not take 'd{name}'"
            )
    return None


def _unwritten(kernel: Kernel, name: str) -> str:
    if kernel._roles.get(name) == OUT:
        return (
            f"what '{name}' held before kernel '{kernel.name}' wrote it has no gradient: detach it"
        )
    return f"'{name}' of kernel '{kernel.name}' has no gradient: its backward writes no 'd{name}'"


torch.library.register_autograd("tilec::kernel", _gradients, setup_context=_save)

# ---- Calls


def _split(given: Mapping[str, Any]) -> tuple[list[str], list[str]]:
    tensors = [name for name, x in given.items() if isinstance(x, torch.Tensor)]
    return tensors, [name for name in given if name not in tensors]


def _call(operator: Any, kernel: Kernel, given: Mapping[str, Any], *lists: list[str]) -> Any:
    names = " ".join([name for each in lists for name in each])
    return operator(kernel._key, names, *[[given[name] for name in each] for each in lists])


def _call_on_copies(kernel: Kernel, given: Mapping[str, Any]) -> dict[str, Any]:
    return _named(kernel, _call(_operator, kernel, given, *_split(given)))


def _call_in_place(kernel: Kernel, given: dict[str, Any]) -> dict[str, Any]:
    if any(kernel._roles[name] == OUT and name not in given for name in kernel._written):
        inputs = {name: x.detach() if torch.is_tensor(x) else x for name, x in given.items()}
        given = given | _named(kernel, _call(_outputs_operator, kernel, inputs, *_split(inputs)))
    tensors, scalars = _split(given)
    read = [name for name in tensors if name not in kernel._written]
    written = [name for name in tensors if name in kernel._written]
    _call(_in_place_operator, kernel, given, read, written, scalars)
    return given


def _for_pytorch(kernel: Kernel, name: str, value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value
    if kernel._roles.get(name, SCALAR) != SCALAR:
        if not hasattr(value, "__dlpack__"):
            raise ArgumentError(f"argument '{name}' must be a tensor, not {type(value)}")
        return torch.from_dlpack(value)
    if isinstance(value, int | float | torch.SymInt | torch.SymFloat):
        return value
    if not hasattr(value, "item"):
        raise ArgumentError(f"'{name}' must be a number, not {type(value)}")
    return value.item()


def _is_parameter(tensor: Any) -> bool:
    base = tensor if tensor._base is None else tensor._base
    return bool(base.requires_grad and base.is_leaf)


def call(kernel: Kernel, arguments: Sequence[Any], named: Mapping[str, Any]) -> Any:
    """What calling the kernel does, in operations that PyTorch can follow."""
    names = list(kernel._roles)
    if len(arguments) > len(names):
        raise ArgumentError(f"'{kernel.name}' takes {len(names)} arguments, not {len(arguments)}")
    passed = {names[place]: x for place, x in enumerate(arguments) if x is not None}
    for name, x in named.items():
        if x is not None and name in passed:
            raise ArgumentError(f"argument '{name}' is given twice")
        if x is not None:
            passed[name] = x
    given = {name: _for_pytorch(kernel, name, x) for name, x in passed.items()}
    tensors = [x for x in given.values() if isinstance(x, torch.Tensor)]
    refuse_tangents("a kernel", *tensors)
    written = [name for name in kernel._written if name in given]
    if not written:
        results = _call_on_copies(kernel, given)
    elif not needs_gradient(*tensors):
        results = _call_in_place(kernel, given)
    else:
        # What a kernel reads has to outlast the copying back.
        before = {name: given[name].clone() for name in written if kernel._roles[name] == INOUT}
        results = _call_on_copies(kernel, given | before)
        for name in written:
            # A parameter has no history to continue: this is an optimiser's step.
            if _is_parameter(given[name]):
                given[name].detach().copy_(results[name].detach())
            else:
                given[name].copy_(results[name])
    outputs = [
        passed[name] if name in passed else results[name]
        for name in kernel._written
        if kernel._roles[name] == OUT and name in results
    ]
    return tuple(outputs) if len(outputs) > 1 else outputs[0] if outputs else None
