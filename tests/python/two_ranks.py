"""One of two processes, which test_distributed.py starts: `two_ranks.py RANK STORE`."""

import copy
import datetime
import sys
from functools import partial

import reference
import test_flex
import test_layers
import tilec
import torch
from reference import D, qkv, randn
from test_layers import ROWS, WIDTH
from torch import distributed
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.debug import CommDebugMode
from torch.nn import functional


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain, self.bias = (torch.nn.Parameter(randn(WIDTH)) for _ in range(2))
        self.weight = torch.nn.Parameter(randn(WIDTH, WIDTH) / 8)

    def forward(self, x, target, library=tilec):
        x = library.linear(library.rms_norm(x, (WIDTH,), self.gain, 1e-5), self.weight, self.bias)
        q = x.unflatten(-1, (-1, D)).transpose(1, 2)
        x = library.scaled_dot_product_attention(q, q, q, is_causal=True).transpose(1, 2)
        return library.cross_entropy(x.reshape(-1, WIDTH), target.flatten())


def check_data_parallel(mesh):
    model, x, target = Block(), randn(2, *ROWS, WIDTH), torch.randint(WIDTH, (2, *ROWS))
    names = [name for name, _ in model.named_parameters()]
    wanted = []
    for plain in (copy.deepcopy(model).double(), copy.deepcopy(model)):
        loss = plain(x.flatten(0, 1).to(plain.gain), target, functional)
        wanted.append(torch.autograd.grad(loss, list(plain.parameters())))
    for engine in (torch.nn.parallel.DistributedDataParallel, partial(fully_shard, mesh=mesh)):
        own = copy.deepcopy(model)
        wrapped = engine(own)
        wrapped(x[mesh.get_rank()], target[mesh.get_rank()]).backward()
        for name, ours, exact, rounded in zip(names, own.parameters(), *wanted, strict=True):
            found = ours.grad.full_tensor() if hasattr(ours.grad, "full_tensor") else ours.grad
            assert (found - exact).norm() <= 2 * (rounded - exact).norm(), (engine, name)
    print("DDP and FSDP2")


def sharded(mesh, function, placements, result, stays_local=True):
    """`function` from whole tensors to a whole one, by way of DTensors."""

    def call(*tensors):
        whole = [distributed.tensor.DTensor.from_local(x, mesh, [Replicate()]) for x in tensors]
        parts = [x.redistribute(mesh, [to]) for x, to in zip(whole, placements, strict=True)]
        with CommDebugMode() as traffic:
            out = function(*parts)
        assert out.placements == (result,), out.placements
        assert (traffic.get_total_counts() == 0) == stays_local
        return out.full_tensor()

    return call


def check_attention(mesh):
    causal = partial(tilec.flash_attn_func, causal=True)
    plain = partial(reference.attention, causal=True)
    for split in (Shard(0), Shard(2)):
        reference.check(sharded(mesh, causal, [split] * 3, split), plain, qkv())
    shared_keys = sharded(mesh, causal, [Shard(2), Replicate(), Replicate()], Shard(2))
    reference.check(shared_keys, plain, qkv(key_heads=1))
    # Three heads of keys cannot be halved, and a sequence needs all its keys.
    for split, inputs in ((Shard(2), qkv(heads=6, key_heads=3)), (Shard(1), qkv())):
        reference.check(
            sharded(mesh, causal, [split] * 3, Replicate(), False), plain, inputs, False
        )
    q, k, v = qkv()
    caches = [torch.cat([x[:, :53], randn(2, 3, 2, D)], 1) for x in (k, v)]
    parts = [
        distribute_tensor(x, mesh, [Shard(2)]) for x in (q[:, :3], *caches, k[:, 53:], v[:, 53:])
    ]
    out = tilec.flash_attn_with_kvcache(*parts, cache_seqlens=53, causal=True)
    reference.assert_accurate([out.full_tensor()], plain, [q[:, :3], k, v])
    assert torch.equal(parts[1].full_tensor(), k)

    same = distribute_tensor(randn(1, 32, 4, D).repeat(2, 1, 1, 1), mesh, [Shard(0)])
    assert not torch.equal(*tilec.flash_attn_func(same, same, same, 0.25).full_tensor())
    print("attention")


def check_compiled(mesh):
    whole = torch.compile(
        partial(tilec.flash_attn_func, causal=True), fullgraph=True, backend="aot_eager"
    )
    inputs = qkv()
    out = whole(*(distribute_tensor(x, mesh, [Shard(2)]) for x in inputs))
    reference.assert_accurate(
        [out.full_tensor()], partial(reference.attention, causal=True), inputs
    )


def check_flex_attention(mesh):
    for split, name in ((Shard(0), "prefix"), (Shard(1), "ALiBi")):
        score_mod, mask_mod = test_flex.FIVE[name]
        options = {"score_mod": score_mod, "block_mask": test_flex.block_mask_of(mask_mod)}
        ours = sharded(mesh, partial(tilec.flex_attention, **options), [split] * 3, split)
        reference.check(ours, partial(test_flex.pytorch, **options), test_flex.qkv(), False)
    print("flex_attention")


def check_layers(mesh):
    x, w, gain, whole = randn(*ROWS, WIDTH), randn(WIDTH, WIDTH) / 8, randn(WIDTH), Replicate()
    for placements, result in (
        ([Shard(0), whole, whole], Shard(0)),
        ([whole, Shard(0), Shard(0)], Shard(2)),
        ([Shard(2), Shard(1)], Partial()),
    ):
        ours = sharded(mesh, tilec.linear, placements, result)
        reference.check(ours, functional.linear, [x, w, gain][: len(placements)])

    def norm(library, x, gain):
        return library.rms_norm(x, (WIDTH,), gain, 1e-5)

    ours = sharded(mesh, partial(norm, tilec), [Shard(1), whole], Shard(1))
    reference.check(ours, partial(norm, functional), [x, gain])

    target = test_layers.targets(WIDTH)

    def loss(x, w):
        parts = [distribute_tensor(x, mesh, [Shard(0)]) for x in (x, target)]
        return tilec.linear_cross_entropy(parts[0], w, parts[1]).full_tensor()

    reference.check(
        loss, lambda x, w: functional.cross_entropy((x @ w.T).mT, target), [x, w], False
    )

    def delta_rule(*x):
        return tilec.gated_delta_rule(*x[:5], None, x[5], False, True)[0]

    ours = sharded(
        mesh, delta_rule, [whole, whole, Shard(3), Shard(3), Shard(3), Shard(2)], Shard(3)
    )
    plain = lambda *x: test_layers.delta_rule(*x)[0]
    reference.check(ours, plain, test_layers.delta_rule_inputs(2), False)
    print("layers")


if __name__ == "__main__":
    store, patience = distributed.FileStore(sys.argv[2], 2), datetime.timedelta(minutes=5)
    distributed.init_process_group(
        "gloo", store=store, rank=int(sys.argv[1]), world_size=2, timeout=patience
    )
    torch.manual_seed(0)
    both = init_device_mesh("cpu", (2,))
    for check in (check_data_parallel, check_attention, check_flex_attention, check_layers):
        check(both)
    check_compiled(both)
    distributed.destroy_process_group()
