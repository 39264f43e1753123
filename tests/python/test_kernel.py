import copy
import gc
import re
import subprocess
import sys
import threading
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tilec
import torch
from reference import DEVICE, randn

AXPY = """
kernel axpy<DT = f32, BLOCK = 64>(x: DT[N], y: DT[N], a: f32, out z: DT[N]) grid(i: cdiv(N, BLOCK)) {
    z[i * BLOCK +: BLOCK] = a * x[i * BLOCK +: BLOCK] + y[i * BLOCK +: BLOCK];
}"""
COUNT = """
kernel count<SQUARES = false>(out n: i32[N], out squares: i64[N] if SQUARES, first: i32) grid(i: N) {
    n[i] = first + i;
    if SQUARES { squares[i] = i * i; }
}"""
ONES = np.ones(128, np.float32)


@pytest.fixture(scope="module")
def axpy():
    return tilec.compile(AXPY)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_writes_in_place_and_reads_types_from_tensors(axpy, dtype):
    x, y, z = (randn(128, dtype=dtype) for _ in range(3))
    assert axpy(x, y, 2.0, z) is z
    assert torch.equal(z, (2 * x.float() + y.float()).to(dtype))


def test_a_parameter_may_be_a_function_from_another_file(tmp_path):
    (tmp_path / "mine.tile").write_text(
        "fn weigh(x, i, weights: f32[N]) { return x * weights[i]; }"
    )
    source = """kernel map<F = none>(x: f32[N], out y: f32[N]) grid(i: N) {
        y[i] = F == none ? x[i] : F(x[i], i);
    }"""
    x, weights = randn(5, dtype=torch.float32), randn(5, dtype=torch.float32)
    weigh = tilec.compile(source, functions=[tmp_path / "mine.tile"], F="weigh")
    assert torch.equal(weigh(x, weights=weights), x * weights)
    assert torch.equal(tilec.compile(source, F=None)(x), x)


def test_takes_views_parameters_and_keywords(axpy):
    x, y = randn(100, 2, dtype=torch.float32), torch.nn.Parameter(randn(100, dtype=torch.float32))
    z = torch.full((300,), 7.0, device=DEVICE)
    axpy(z=z[1::3], a=2, y=y, x=x[:, 1])
    assert torch.equal(z[1::3], 2 * x[:, 1] + y)
    assert (z[0::3] == 7).all() and (z[2::3] == 7).all()


@pytest.mark.simulator
def test_takes_numpy_arrays_and_scalars(axpy):
    x, z = np.arange(100, dtype=np.float32), np.zeros(100, np.float32)
    x.flags.writeable = False
    axpy(x[::-1], torch.ones(100), np.float32(0.5), z)
    np.testing.assert_array_equal(z, x[::-1] / 2 + 1)
    with pytest.raises(tilec.ArgumentError, match="'z' is written, but the tensor is read-only"):
        axpy(z, z, 1, x)


@pytest.mark.simulator
def test_takes_a_producer_from_before_dlpack_1(axpy):
    class Old:
        def __dlpack__(self, stream=None):
            return ONES.__dlpack__()

        def __dlpack_device__(self):
            return (1, 0)

    before = sys.getrefcount(ONES)
    assert (axpy(Old(), Old(), 2) == 3).all()
    assert sys.getrefcount(ONES) == before


def test_takes_pytorch_without_an_exchange_table(axpy):
    class Older(torch.Tensor):
        __dlpack_c_exchange_api__ = None

    x = randn(128, dtype=torch.float32, grad=True)
    assert torch.equal(axpy(x.as_subclass(Older), x, 1), 2 * x)


@pytest.mark.simulator
def test_makes_missing_outputs(axpy):
    x = randn(128, dtype=torch.float32)
    assert torch.equal(axpy(x, x, 1), 2 * x)
    n, squares = tilec.compile(COUNT, SQUARES=True)(first=5, N=4)
    assert (n.tolist(), n.dtype) == ([5, 6, 7, 8], np.int32)
    assert (squares.tolist(), squares.dtype) == ([0, 1, 4, 9], np.int64)
    assert tilec.compile(COUNT)(n, None, -1).tolist() == [-1, 0, 1, 2]


def test_library_kernel():
    matmul = tilec.compile(tilec.LIBRARY_DIR / "matmul.tile", DT=torch.float16, BM=32, BN=32)
    a, b = randn(48, 64), randn(64, 40)
    torch.testing.assert_close(matmul(a, b), (a.double() @ b.double()).half())
    assert (matmul.name, matmul.arguments) == ("matmul", ("a", "b", "c"))


def test_the_file_is_read_once(tmp_path):
    path = tmp_path / "{é}.tile"
    path.write_text(AXPY + COUNT)
    kernel = tilec.compile(str(path), kernel="axpy")
    path.unlink()
    x = randn(128, dtype=torch.float32)
    assert torch.equal(copy.deepcopy(kernel)(x, x, 1), 2 * x)
    gone = weakref.ref(kernel)
    del kernel
    gc.collect()
    assert gone() is None


@pytest.mark.parametrize("value", ["f16", torch.float16, np.float16, np.dtype("float16")])
def test_spellings_of_a_type(value):
    assert "f16" in tilec.compile(AXPY, DT=value, BLOCK=np.int64(32)).emit("ir")


@pytest.mark.simulator
def test_emits_for_the_simulators_target(axpy):
    with tilec.simulator("gfx1201"):
        assert "gfx1201" in axpy.emit("asm")
    assert b"gfx1100" in axpy.emit("hsaco")


def test_a_diagnostic_has_its_place():
    with pytest.raises(tilec.CompileError) as caught:
        tilec.compile(AXPY.replace("+ y[", "+ w["))
    first, line, caret = str(caught.value).splitlines()[:3]
    assert first.startswith("<string>:3:57: error:") and "'w'" in first
    assert line[caret.index("^")] == "w"


@pytest.mark.parametrize(
    ("source", "options", "kind", "message"),
    [
        ("absent.tile", {}, tilec.CompileError, "absent.tile"),
        (AXPY, {"BLOK": 1}, tilec.CompileError, "BLOK"),
        (AXPY, {"DT": torch.float64}, tilec.UsageError, "parameter 'DT'"),
        (AXPY, {"options": ["--fastmath"]}, tilec.UsageError, "no option '--fastmath'"),
        (AXPY, {"import_dirs": "folder"}, tilec.UsageError, "must be a list"),
        (AXPY + "\0}", {}, ValueError, "null"),
    ],
    ids=range(6),
)
def test_refuses_to_compile(source, options, kind, message):
    with pytest.raises(kind, match=message):
        tilec.compile(source, **options)


@pytest.mark.parametrize(
    ("arguments", "named", "message"),
    [
        ((ONES, ONES), {}, "'a' of 'axpy' is missing"),
        ((ONES, ONES, 1, ONES, 1), {}, "takes 4 arguments, not 5"),
        ((ONES, ONES, 1), {"x": ONES}, "'x' is given twice"),
        ((ONES, ONES, 1), {"zz": ONES}, "no argument or size named 'zz'"),
        ((ONES, ONES, 1), {"N": 1.5}, "size 'N' must be a whole number"),
        ((ONES, ONES, 1), {f"n{i}": 1 for i in range(200)}, "one too many"),
        ((ONES, ONES, "1"), {}, "'a' must be a number"),
        ((ONES, [1.0], 1), {}, "'y' must be a tensor"),
        ((ONES, torch.ones(128, device="meta"), 1), {}, "'y'"),
        ((ONES, torch.ones(128).to_sparse(), 1), {}, "'y' must be a tensor"),
        ((ONES, torch.ones(128, dtype=torch.cfloat).conj().imag, 1), {}, "negated view"),
        ((ONES, np.ones(128), 1), {}, "'y' has a type that the language lacks"),
        ((ONES, ONES[:5], 1), {}, "'y' has size 5 on axis 0"),
        ((ONES, ONES, 1, ONES), {}, "'z' is written, but shares elements"),
    ],
)
def test_refuses_to_launch(axpy, arguments, named, message):
    with pytest.raises(tilec.ArgumentError, match=message):
        axpy(*arguments, **named)


@pytest.mark.simulator
def test_print_and_statistics(capsys):
    kernel = tilec.compile('kernel hello(n: i32) grid(i: 1) { print("n", n); }')
    with tilec.simulator(sanitize=True, stats=True):
        assert kernel(42) is None
    printed = capsys.readouterr()
    assert "42" in printed.out and "1 workgroups" in printed.err


@pytest.mark.simulator
def test_warnings_can_be_errors():
    def run():
        source = (tilec.LIBRARY_DIR / "matmul.tile").read_text()
        tilec.compile(source.replace("grid(", "threads(32) grid("), BM=64, BK=16).emit("hsaco")

    with pytest.warns(tilec.KernelWarning, match="spills"):
        run()
    with warnings.catch_warnings(), pytest.raises(tilec.KernelWarning):
        warnings.simplefilter("error")
        run()


SPIN = """
kernel spin(flag: i32[1], inout seen: i32[1]) grid(i: 1) { while flag[0] == 0 { seen[0] += 1; } }"""


@pytest.mark.simulator
def test_a_runaway_kernel_raises():
    with tilec.simulator(step_limit=1000), pytest.raises(tilec.KernelError, match="1000|1,000"):
        tilec.compile(SPIN)(np.zeros(1, np.int32), np.zeros(1, np.int32))


@pytest.mark.simulator
def test_python_runs_during_a_simulation():
    """The kernel counts to its limit, and this thread sees a count in between."""
    kernel = tilec.compile(
        "kernel count(inout n: i32[1]) grid(i: 1) { for j in 0 .. 200000 { atomic_add(n[0], 1); } }"
    )
    n, seen = np.zeros(1, np.int32), set()
    thread = threading.Thread(target=kernel, args=(n,))
    thread.start()
    while thread.is_alive():
        seen.add(int(n[0]))
    assert n[0] == 200000 and seen - {0, 200000}


def test_threads_share_a_kernel():
    kernel, x = tilec.compile(AXPY), randn(128, dtype=torch.float32)
    with ThreadPoolExecutor(4) as pool:
        for a, z in zip((1, 2, 4, 8), pool.map(lambda a: kernel(x, x, a), (1, 2, 4, 8))):
            assert torch.equal(z, a * x + x)


def test_a_kernel_runs_inside_torch_compile(axpy):
    x = randn(128, dtype=torch.float32)
    compiled = torch.compile(lambda x: axpy(x + 1, x, 2.0) * 2, backend="eager")
    assert torch.equal(compiled(x), (2 * (x + 1) + x) * 2)


def test_importing_leaves_torch_and_numpy_alone():
    program = "import sys, tilec; assert not {'torch', 'numpy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.simulator
def test_the_manuals_examples_run(monkeypatch, tmp_path):
    checkout = Path(__file__).parents[2]
    pages = [page.read_text() for page in (checkout / "README.md", *checkout.glob("docs/*.md"))]
    monkeypatch.chdir(tmp_path)
    for source, name in re.findall(r"```tile\n(kernel (\w+).*?)```", pages[0], re.DOTALL):
        Path(f"{name}.tile").write_text(source)
    programs = [re.findall(r"```python\n(.*?)```", page, re.DOTALL) for page in pages]
    assert any(programs)
    for examples in programs:
        # Fetching a model is left to test_transformers.py.
        exec("\n".join(x for x in examples if "from_pretrained" not in x), {})  # noqa: S102
