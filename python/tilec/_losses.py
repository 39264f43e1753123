"""Cross-entropy for PyTorch's tensors, alone and fused with the layer that makes the logits."""

from typing import Any

from tilec._errors import ArgumentError, UnsupportedError
from tilec._sdpa import autocast
from tilec._tensors import Tensor, expect_axes, expect_floats, has_type, is_torch, library_of

_IGNORED = -100


def _check(target: Any, weight: Any, classes: int, reduction: str, label_smoothing: float) -> None:
    if not is_torch(target):
        raise ArgumentError(f"'target' must be a tensor of PyTorch's, not {type(target)}")
    if target.is_floating_point():
        raise UnsupportedError("'target' must hold the classes' numbers, not probabilities")
    if not has_type(target, "i64") and not has_type(target, "i32"):
        raise ArgumentError(f"'target' must be int64 or int32, not {target.dtype}")
    if label_smoothing != 0:
        raise UnsupportedError("'label_smoothing' is not supported")
    if reduction not in ("none", "mean", "sum"):
        raise ArgumentError(f"'reduction' is '{reduction}', not 'none', 'mean' or 'sum'")
    if weight is not None:
        expect_axes("weight", weight, classes)


def _reduced(losses: Any, x: Any, target: Any, weight: Any, ignored: int, reduction: str) -> Any:
    counted = target != ignored
    if weight is not None:
        # A target that is no class has a loss of NaN already.
        counted = counted * weight[target.clamp(0, weight.shape[0] - 1)].float()
        losses = losses * counted
    if reduction != "none":
        losses = losses.sum() / counted.sum() if reduction == "mean" else losses.sum()
    kind = x.device.type
    in_autocast = kind in ("cpu", "cuda") and library_of(x).is_autocast_enabled(kind)
    return losses if in_autocast else losses.to(x.dtype)


def _with_classes_last(logits: Any, target: Any) -> Any:
    shape, wanted = tuple(logits.shape), tuple(target.shape)
    are_last = shape[:-1] == wanted
    are_second = len(shape) > 2 and (shape[0], *shape[2:]) == wanted
    if are_last and are_second:
        raise ArgumentError(
            f"'input' is {list(shape)}, so its classes could be on axis 1 or on the last\n"
            "help: reshape it to [rows, classes]"
        )
    if not are_last and not are_second:
        raise ArgumentError(
            f"'target' is {list(wanted)}, but must have the axes of 'input', {list(shape)}, "
            "without that of the classes"
        )
    return logits if are_last else logits.movedim(1, -1)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = _IGNORED,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Any:
    """As torch.nn.functional's. The classes may also be on the last axis of any number."""
    expect_floats("input", input, least_axes=1)
    from tilec._operators import losses

    is_indices = is_torch(target) and not library_of(target).is_floating_point(target)
    logits = _with_classes_last(input, target) if is_indices else input
    _check(target, weight, logits.shape[-1], reduction, label_smoothing)
    each, _ = losses.cross_entropy(logits, target, ignore_index)
    return _reduced(each, logits, target, weight, ignore_index, reduction)


def linear_cross_entropy(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    *,
    linear_bias: Tensor | None = None,
    weight: Tensor | None = None,
    reduction: str = "mean",
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
) -> Any:
    """The cross-entropy of the logits `input @ linear_weight.T`, which are never stored whole."""
    expect_floats("input", input, least_axes=1)
    expect_floats("linear_weight", linear_weight)
    from tilec._operators import losses

    expect_axes("linear_weight", linear_weight, "classes", input.shape[-1])
    if linear_bias is not None:
        raise UnsupportedError("'linear_bias' is not supported: use linear, then cross_entropy")
    _check(target, weight, linear_weight.shape[0], reduction, label_smoothing)
    expect_axes("target", target, *input.shape[:-1])
    x, w = autocast(input, linear_weight)
    if x.dtype != w.dtype:
        raise ArgumentError(f"'input' is {x.dtype}, but 'linear_weight' is {w.dtype}")
    ignored = _IGNORED if ignore_index is None else ignore_index
    each, _ = losses.linear_cross_entropy(x, w, target, ignored)
    return _reduced(each, x, target, weight, ignored, reduction)
