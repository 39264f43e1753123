"""Calls that tilec.enable() leaves to PyTorch: on the CPU, and small ones on NVIDIA's GPUs."""

import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import tilec
import torch
from reference import DEVICE, D, randn, results
from tilec import _gate, _policy
from torch.nn.functional import scaled_dot_product_attention as attend
from torch.utils.flop_counter import FlopCounterMode

pytestmark = pytest.mark.skipif(
    DEVICE.type == "cuda" and torch.version.hip is not None, reason="a Radeon takes them all"
)


@pytest.fixture(autouse=True)
def nothing_declined_yet():
    tilec.report(quiet=True, clear=True)


@pytest.fixture
def judged(monkeypatch):
    """Grows with each call that reaches Python."""
    calls, judge = [], _policy.why_never
    monkeypatch.setattr(_policy, "why_never", lambda *call: calls.append(1) or judge(*call))
    return calls


def operands(rows=24, key_heads=2, dtype=torch.float32):
    return [randn(2, heads, rows, D, dtype=dtype) for heads in (2, key_heads, key_heads)]


def counts(**options):
    return [route.calls for route in tilec.report(quiet=True, **options)]


def forms():
    q, k, v = operands()
    return [
        ((q, k, v), {}),
        ((q, k, v), {"is_causal": True, "scale": 0.7}),
        ((q, k, v), {"dropout_p": 0.25}),
        ((q, k, v), {"attn_mask": randn(24, 24) > -1}),
        ((q, k, v), {"attn_mask": randn(24, 24, dtype=torch.float32), "scale": 0.1}),
        ((q, k[:, :, :9], v[:, :, :9]), {}),
        (operands(key_heads=1), {"enable_gqa": True}),
        (operands(dtype=torch.bfloat16), {}),
    ]


@pytest.mark.parametrize("small", [True, pytest.param(False, marks=pytest.mark.simulator)])
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_only_the_first_call_of_a_kind_reaches_python(mode, small, judged, monkeypatch):
    if not small:
        monkeypatch.setattr(_policy, "LEAST_WORK_ON_NVIDIA", 0)

    def run(inputs, options):
        torch.manual_seed(1)
        dout = torch.ones_like(inputs[0]) if mode is torch.enable_grad else None
        return results(partial(attend, **options), inputs, dout)

    with mode():
        cases = [(form, run(*form)) for form in forms()]
        with tilec.enable():
            for form, wanted in 3 * cases:
                torch.testing.assert_close(run(*form), wanted, rtol=0, atol=0)
    assert len(judged) == (2 if small else len(cases)) and counts() == [21, 3]


def test_the_gate_and_the_policy_agree_on_what_is_small(judged, monkeypatch):
    monkeypatch.setattr(_policy, "LEAST_WORK_ON_NVIDIA", 2 * 2 * 24 * 24 * D)
    q, k, v = operands()
    with tilec.enable():
        for keys, reached in ((22, 1), (23, 1), (24, 2)):
            attend(q, k[:, :, :keys], v[:, :, :keys])
            assert len(judged) == reached
    assert counts() == ([3] if DEVICE.type == "cpu" else [2, 1])


def test_the_report_counts_all_threads_and_starts_again(judged):
    inputs = operands()
    with tilec.enable(), ThreadPoolExecutor(4) as pool:
        attend(*inputs)
        list(pool.map(lambda _: attend(*inputs), range(400)))
        assert counts() == counts(clear=True) == [401]
        attend(*operands(dtype=torch.bfloat16))
        attend(*inputs)
    assert len(judged) == 3 and counts() == [1, 1]


def test_the_next_block_knows_what_was_declined(judged):
    inputs = operands()
    for _ in range(3):
        with tilec.enable():
            attend(*inputs)
        attend(*inputs)
    assert len(judged) == 1 and counts() == [3]


def test_a_declined_kind_is_served_once_the_settings_change(judged):
    inputs = operands()
    with tilec.enable():
        attend(*inputs)
        with tilec.simulator() if DEVICE.type == "cpu" else tilec.enable(even_if_slower=True):
            attend(*inputs)
        attend(*inputs)
    assert [(x.reason is None, x.calls) for x in tilec.report(quiet=True)] == [(0, 2), (1, 1)]


@pytest.mark.parametrize("mask_rows", [24, 5])
def test_no_argument_is_kept_after_a_result_or_an_error(mask_rows, judged):
    inputs, outcomes = [*operands(), randn(mask_rows, 24) > 0], []
    storages = [weakref.ref(x.untyped_storage()) for x in inputs]
    with tilec.enable():
        for _ in range(2):
            try:
                storages.append(weakref.ref(attend(*inputs, scale=1.0).untyped_storage()))
            except RuntimeError as error:
                outcomes.append(str(error))
    assert len(judged) == 1 and len(outcomes) == (0 if mask_rows == 24 else 2)
    assert len(set(outcomes)) <= 1 and storages[0]() is not None
    del inputs
    assert not any(storage() is not None for storage in storages)


def test_an_interruption_passes_through(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(_policy, "why_never", interrupt)
    with tilec.enable(), pytest.raises(KeyboardInterrupt):
        attend(*operands())


def test_modes_and_autocast_see_what_they_would_without_tilec():
    inputs = operands()

    def observe():
        with torch.autocast(DEVICE.type, torch.bfloat16), FlopCounterMode(display=False) as counter:
            return attend(*inputs).dtype, counter.get_flop_counts()

    wanted = observe()
    with tilec.enable():
        assert [observe(), observe()] == [wanted, wanted]


def test_symbolic_sizes_stay_free_and_nothing_is_logged(capfd):
    class Model(torch.nn.Module):
        def forward(self, q, k, v):
            return attend(q, k, v)

    sizes = 3 * [{2: torch.export.Dim("rows", min=2, max=60000)}]
    inputs, longer = operands(), operands(rows=40)
    wanted = attend(*longer)
    with tilec.enable():
        exported = torch.export.export(Model(), tuple(inputs), dynamic_shapes=sizes).module()
        compiled = torch.compile(Model(), backend="aot_eager", dynamic=True, fullgraph=True)
        for function in (exported, compiled):
            torch.testing.assert_close(function(*longer), wanted)
    assert "aoti_torch" not in capfd.readouterr().err


def test_a_pytorch_with_other_parameters_does_without(judged, monkeypatch):
    monkeypatch.setattr(_gate, "_FUNCTIONS", (*_gate._FUNCTIONS, "no_such_function"))
    inputs = operands()
    wanted = attend(*inputs)
    with tilec.enable():
        assert all(torch.equal(attend(*inputs), wanted) for _ in range(3))
    assert len(judged) == 3 and counts() == [3]
