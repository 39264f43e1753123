"""The operators of `torch.ops.tilec` besides attention's. Unlike the rest, they import PyTorch."""
