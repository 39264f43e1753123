"""Each kind of kernel: its arguments, its reference, Triton's sweep, and the shapes to time."""

from . import (
    attention,
    convolutions,
    delta_rule,
    indexed_attention,
    int8_attention,
    losses,
    norms,
    products,
    quantized,
    rows,
    selection,
)

MODULES = (
    products,
    convolutions,
    quantized,
    attention,
    indexed_attention,
    int8_attention,
    delta_rule,
    losses,
    rows,
    norms,
    selection,
)
WORKLOADS = {name: workload for module in MODULES for name, workload in module.WORKLOADS.items()}
