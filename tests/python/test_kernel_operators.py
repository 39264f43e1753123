"""A user's kernel under autograd and torch.compile."""

import gc
from functools import partial

import pytest
import tilec
import torch
from reference import randn as random

SOURCE = """
kernel product<SUM = false>(x: f32[N], w: f32[N], a: f32, out sum: f32[N] if SUM, out y: f32[N])
    grid(i: cdiv(N, 64))
{
    y[i * 64 +: 64] = a * x[i * 64 +: 64] * exp(w[i * 64 +: 64]);
    if SUM { sum[i * 64 +: 64] = x[i * 64 +: 64] + w[i * 64 +: 64]; }
}

kernel product_backward<OF_W = true>(
    dy: f32[N], y: f32[N], w: f32[N], a: f32, out dx: f32[N], out dw: f32[N] if OF_W)
    grid(i: cdiv(N, 64))
{
    dx[i * 64 +: 64] = dy[i * 64 +: 64] * a * exp(w[i * 64 +: 64]);
    if OF_W { dw[i * 64 +: 64] = dy[i * 64 +: 64] * y[i * 64 +: 64]; }
}

kernel square(inout x: f32[N]) grid(i: cdiv(N, 64)) { x[i * 64 +: 64] *= x[i * 64 +: 64]; }

kernel square_backward(x: f32[N], inout dx: f32[N]) grid(i: cdiv(N, 64)) {
    dx[i * 64 +: 64] *= 2 * x[i * 64 +: 64];
}

kernel odd(x: f32[N], out y: f32[N / 2]) grid(i: cdiv(N, 64)) {
    y[i * 32 +: 32] = x[i * 64 + 1 +: 32 step 2];
}
"""
randn = partial(random, dtype=torch.float32)


def kernel(name, backward=None, **parameters):
    compiled = tilec.compile(SOURCE, kernel=name, **parameters)
    if backward is not None:
        compiled.register_backward(tilec.compile(SOURCE, kernel=f"{name}_backward", **backward))
    return compiled


@pytest.fixture(params=["eager", "aot_eager"])
def wrap(request):
    torch.compiler.reset()
    whole = partial(torch.compile, fullgraph=True, backend=request.param)
    return whole if request.param != "eager" else lambda function, **_: function


def assert_same_with_gradients(ours, plain, *inputs):
    results = [f(*inputs) for f in (ours, plain)]
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), inputs) for y in results))


def test_a_backward_kernel_and_no_new_graph_for_new_sizes(wrap):
    product = kernel("product", {})
    ours = wrap(lambda x, w: product(x + 1, w, a=x.shape[0]) / 3, dynamic=True)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for n in (64, 128):
            inputs = randn(n, grad=True), randn(n, grad=True)
            assert_same_with_gradients(ours, lambda x, w: len(x) * (x + 1) * w.exp() / 3, *inputs)


def test_gradients_pass_through_tensors_that_are_written(wrap):
    product, square = kernel("product", {}), kernel("square", {})

    def ours(x, w):
        y = torch.empty_like(x)
        product(x, w, 2.0, y=y)
        square(y)
        return y

    inputs = randn(64, grad=True), randn(64, grad=True)
    assert_same_with_gradients(wrap(ours), lambda x, w: (2 * x * w.exp()) ** 2, *inputs)


def test_a_missing_gradient_raises_in_the_backward_pass(wrap):
    x, w = randn(64, grad=True), randn(64, grad=True)
    for product, message in (
        (kernel("product"), "kernel 'product' has no gradient"),
        (kernel("product", {"OF_W": False}), "writes no 'dw'"),
        (kernel("product", {}, SUM=True), "does not take 'dsum'"),
    ):
        results = wrap(lambda x, w, product=product: product(x, w, 1.0))(x, w)
        with pytest.raises(tilec.UnsupportedError, match=message):
            (results[0] if isinstance(results, tuple) else results).sum().backward()


def test_a_size_that_is_an_expression(wrap):
    odd = kernel("odd")
    ours = wrap(lambda x: odd(x) + 1, dynamic=True)
    for x in (randn(64), randn(128)):
        assert torch.equal(ours(x), x[1::2] + 1)


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.wide)])
def test_a_graph_keeps_the_order_of_writes(backend):
    product, square = kernel("product", SUM=True), kernel("square")

    def ours(x, y):
        before = x + 1
        square(x)
        total, _ = product(x, before, 0.5, y=y)
        return total

    torch.compiler.reset()
    x, y = randn(64), randn(64)
    wanted = x * x + (x + 1), x * x, 0.5 * x * x * (x + 1).exp()
    whole = torch.compile(ours, fullgraph=True, backend=backend)
    torch.testing.assert_close((whole(x, y), x, y), wanted)


def test_a_kernel_updates_a_parameter():
    weight = torch.nn.Parameter(randn(64))
    wanted = weight.detach() ** 2
    kernel("square")(weight)
    assert torch.equal(weight, wanted) and weight.is_leaf


def test_an_exported_program_outlives_the_kernels_owner():
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.odd = kernel("odd")

        def forward(self, x):
            return self.odd(x)

    x = randn(64)
    exported = torch.export.export(Model(), (x,))
    gc.collect()
    assert torch.ops.tilec.kernel.default in [node.target for node in exported.graph.nodes]
    assert torch.equal(exported.module()(x), x[1::2])
    assert kernel("odd")(x.to("meta")).shape == (32,)


def test_refusals():
    product, x = kernel("product"), randn(64, grad=True)
    with pytest.raises(tilec.UsageError, match="'product_backward' takes 'dy', which is neither"):
        kernel("square").register_backward(kernel("product_backward"))
    with pytest.raises(tilec.ArgumentError, match="'x' is given twice"):
        product(x, x, 1.0, x=x)
    with pytest.raises(tilec.ArgumentError, match="'w' has size 128"):
        product(x, randn(128), 1.0)
    with pytest.raises(tilec.ArgumentError, match="'a' must be a number"):
        product(x, x, "1")
    forward_ad = torch.autograd.forward_ad
    with forward_ad.dual_level(), pytest.raises(tilec.UnsupportedError, match="forward-mode"):
        product(forward_ad.make_dual(randn(64), randn(64)), randn(64), 1.0)
