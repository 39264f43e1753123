"""Weights as GGUF and safetensors files store them."""

from typing import Any, NamedTuple

from tilec._errors import ArgumentError, UnsupportedError

# In the order of tilec_format.
FORMATS = (
    "DENSE", "INT4", "Q4_0", "Q8_0", "MXFP4_GGUF", "MXFP4", "Q5_0", "IQ4_NL", "Q4_K", "Q5_K",
    "Q6_K", "FP8_BLOCKS", "AWQ", "GPTQ", "GPTQ_V2",
)  # fmt: skip
_GGUF_QUANTIZED = ("Q4_0", "Q5_0", "Q8_0", "IQ4_NL", "Q4_K", "Q5_K", "Q6_K", "MXFP4")
_GGUF_DENSE = {"F32": "float32", "F16": "float16", "BF16": "bfloat16"}
_CODES_IN_A_WORD = 8


class QuantizedWeight(NamedTuple):
    """A matrix for `tilec.linear`, in the tensors of its file. docs/products.md has the formats."""

    format: str
    codes: Any
    scales: Any = None
    zeros: Any = None
    g_idx: Any = None
    group_size: int = 128

    def to(self, device: Any) -> "QuantizedWeight":
        codes, scales, zeros, g_idx = (x if x is None else x.to(device=device) for x in self[1:5])
        return QuantizedWeight(self.format, codes, scales, zeros, g_idx, self.group_size)


def output_count(format: str, codes: Any) -> Any:
    if format == "AWQ":
        return codes.shape[1] * _CODES_IN_A_WORD
    return codes.shape[1 if format.startswith("GPTQ") else 0]


def weight_from_gguf(tensor: Any, device: Any = None) -> Any:
    """One of a `gguf.GGUFReader`'s tensors, as a QuantizedWeight, or a tensor if it is dense."""
    import torch

    if not hasattr(tensor, "tensor_type"):
        raise ArgumentError(f"expected one of a GGUFReader's tensors, not {type(tensor)}")
    kind = tensor.tensor_type.name
    if kind not in _GGUF_DENSE and kind not in _GGUF_QUANTIZED:
        known = ", ".join((*_GGUF_DENSE, *_GGUF_QUANTIZED))
        raise UnsupportedError(f"'{tensor.name}' is in GGUF's {kind}; tilec reads {known}")
    data = torch.tensor(tensor.data, device=device)  # a copy, since the file is mapped read-only
    if kind in _GGUF_DENSE:
        return data.view(getattr(torch, _GGUF_DENSE[kind]))
    return QuantizedWeight("MXFP4_GGUF" if kind == "MXFP4" else kind, data)


def _group_size(inputs: int, groups: int) -> int:
    """The power of two that gives that many groups, of which the last may be short."""
    if groups == 1:
        return -1
    size = 1 << ((inputs - 1) // groups).bit_length()
    return size if -(-inputs // size) == groups else inputs // groups


def weight_from_safetensors(
    tensors: Any,
    layer: str,
    device: Any = None,
    *,
    format: str | None = None,
    group_size: int | None = None,
) -> Any:
    """The weight of `layer`, such as "model.layers.0.mlp.up_proj", in whatever form it is stored.

    `tensors` is a dict of PyTorch's tensors, or a file from `safe_open(path, "pt")`. The names and
    shapes tell the format and the group size, but GPTQ_V2 looks like GPTQ and has to be named.
    """
    import torch

    names = set(tensors.keys())

    def read(suffix: str) -> Any:
        if layer + suffix not in names:
            raise ArgumentError(f"there is no tensor '{layer}{suffix}'")
        get = tensors.get_tensor if hasattr(tensors, "get_tensor") else tensors.get
        return torch.as_tensor(get(layer + suffix), device=device)

    if f"{layer}.qweight" in names:
        codes, scales = read(".qweight"), read(".scales")
        is_awq = codes.shape[1] != scales.shape[1]
        inputs = codes.shape[0] * (1 if is_awq else _CODES_IN_A_WORD)
        group = group_size or _group_size(inputs, scales.shape[0])
        g_idx = read(".g_idx") if f"{layer}.g_idx" in names else None
        # Checkpoints store it even if it is in order, and following it is slow.
        if g_idx is not None:
            in_order = torch.arange(inputs, device=g_idx.device) // (group if group > 0 else inputs)
            g_idx = None if torch.equal(g_idx.long(), in_order) else g_idx
        format = format or ("AWQ" if is_awq else "GPTQ")
        return QuantizedWeight(format, codes, scales, read(".qzeros"), g_idx, group)
    if f"{layer}_blocks" in names:
        return QuantizedWeight(format or "MXFP4", read("_blocks"), read("_scales"))
    weight = read(".weight")
    if f"{layer}.weight_scale_inv" in names:
        scales = read(".weight_scale_inv").float()
        return QuantizedWeight(
            format or "FP8_BLOCKS", weight, scales, None, None, group_size or 128
        )
    if weight.dtype.itemsize < 2 or not weight.is_floating_point():
        raise UnsupportedError(f"'{layer}.weight' is {weight.dtype}, in a format that tilec lacks")
    return weight
