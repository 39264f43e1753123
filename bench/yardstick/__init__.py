"""tilec's kernels beside Triton's, in the simulator. docs/performance.md gives the method."""
