"""tilec beside its rivals on a real GPU. docs/nvidia.md is the manual."""
