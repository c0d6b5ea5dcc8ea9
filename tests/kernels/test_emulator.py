import platform
import subprocess

import ml_dtypes
import numpy as np
import pytest

from normwatch.core.errors import BuildError, UnavailableError
from normwatch.kernels import cuda, nvrtc
from normwatch.kernels.device import Conditions, KernelFault, Source, StrayAccess
from normwatch.kernels.emulator import compiler
from normwatch.kernels.emulator.rewrite import for_host
from support.commands import ROOT, check
from support.needs import need_program


def kernel(body, parameters="float* out", top=""):
    return cuda.RawKernel(
        f'{top}\nextern "C" __global__ void k({parameters}) {{ const int t = threadIdx.x; {body} }}', "k"
    )


def run(body, threads=64, size=None, top="", **launch):
    out = cuda.zeros(size or threads, np.float32)
    kernel(body, top=top)((1,), (threads,), (out,), **launch)
    return out.get()


@pytest.mark.parametrize(("type", "dtype"), [("__half", np.float16), ("__nv_bfloat16", ml_dtypes.bfloat16)])
def test_half_conversions_match_numpy_for_every_value_and_tie(type, dtype):
    top, index = "#include <cuda_bf16.h>", "blockIdx.x * 256 + t"
    every = np.arange(2**16, dtype=np.uint16).view(dtype)
    wide = cuda.empty(2**16, np.float32)
    kernel(f"out[{index}] = in[{index}];", f"const {type}* in, float* out", top)(
        (256,), (256,), (cuda.asarray(every), wide)
    )
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(wide.get(), every.astype(np.float32))
        ties = (wide.get() / 2 + np.roll(wide.get(), 1) / 2).view(np.uint32)
        values = np.concatenate([ties - 1, ties, ties + 1, np.float32([65519.9, 65520] * 128).view(np.uint32)]).view(
            np.float32
        )
        narrow = cuda.empty(len(values), dtype)
        convert = kernel(f"out[{index}] = in[{index}];", f"const float* in, {type}* out", top)
        convert((len(values) // 256,), (256,), (cuda.asarray(values), narrow))
        np.testing.assert_array_equal(narrow.get().astype(np.float32), values.astype(dtype).astype(np.float32))


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("__shfl_sync(~0u, t, 3)", lambda t: t // 32 * 32 + 3),
        ("__shfl_sync(~0u, t, 9, 8)", lambda t: t // 8 * 8 + 1),
        ("__shfl_xor_sync(~0u, t, 5)", lambda t: t ^ 5),
        ("__shfl_down_sync(~0u, t, 3, 16)", lambda t: t + 3 * (t % 16 < 13)),
        ("__shfl_up_sync(~0u, t, 2)", lambda t: t - 2 * (t % 32 >= 2)),
        (
            "t % 2 ? __shfl_sync(0xaaaaaaaa, t, 1) : __shfl_sync(0x55555555, t, 4)",
            lambda t: t // 32 * 32 + (1 if t % 2 else 4),
        ),
        ("__popc(__ballot_sync(~0u, t < 40))", lambda t: 32 if t < 32 else 8),
        ("__all_sync(~0u, t < 40) + 2 * __any_sync(~0u, t > 40)", lambda t: 1 if t < 32 else 2),
        ("__reduce_add_sync(~0u, t)", lambda t: 496 + 1024 * (t // 32)),
        ("t < 5 ? __popc(__activemask()) : 0", lambda t: 5 * (t < 5)),
        ("__syncthreads_count(t % 4 == 0)", lambda t: 16),
    ],
)
def test_warp_and_block_collectives(expression, expected):
    assert run(f"out[t] = {expression};").tolist() == [expected(t) for t in range(64)]


def test_threads_that_have_returned_do_not_hold_up_a_barrier():
    assert run("if (t >= 40) return; out[t] = __syncthreads_count(1);").tolist() == [40] * 40 + [0] * 24


def test_a_lock_held_across_a_switch_is_waited_for():
    body = """__shared__ int lock; if (t == 0) lock = 0; __syncthreads();
        while (atomicCAS(&lock, 0, 1)) {}
        const float old = out[0]; __nanosleep(1); out[0] = old + 1; atomicExch(&lock, 0);"""
    assert run(body)[0] == 64


def test_grids_and_blocks_have_three_axes():
    out = cuda.zeros((2, 3, 2, 2, 3, 4), np.float32)
    index = "((((blockIdx.z * 3 + blockIdx.y) * 2 + blockIdx.x) * 2 + threadIdx.z) * 3 + threadIdx.y) * 4 + t"
    kernel(f"out[{index}] += {index};")((2, 3, 2), (4, 3, 2), (out,))
    assert out.get().ravel().tolist() == list(range(out.size))


def test_fresh_global_and_shared_memory_are_poisoned():
    assert np.isnan(cuda.empty(5, np.float32).get()).all()
    assert np.isnan(run("__shared__ float s[64]; out[t] = s[t]; s[t] = 1;")).all()
    assert np.isnan(run("__shared__ float s[64]; out[t] = s[t]; s[t] = 1;")).all()
    assert np.isnan(run("extern __shared__ __align__(16) float s[]; out[t] = s[t];", shared_mem=256)).all()


@pytest.mark.parametrize("reader", ["t + 32", "t - 32"])
def test_a_missing_barrier_shows_in_one_of_the_two_orders(reader):
    def broken(barrier, mirrored):
        with cuda.device().checking(Conditions(0, mirrored)):
            return np.isnan(
                run(f"__shared__ float s[64]; s[t] = 1; {barrier} if (unsigned({reader}) < 64) out[t] = s[{reader}];")
            ).any()

    assert broken("", False) != broken("", True)
    assert not broken("__syncthreads();", False)
    assert not broken("__syncthreads();", True)


def test_an_overrun_names_the_parameter_and_element_and_the_fence_closes_again():
    data, out = cuda.zeros(8, np.float32), cuda.zeros(1, np.float32)
    reader = kernel("out[0] = table[8];", "const float* table, float* out")
    for _ in range(2):
        with cuda.device().checking(Conditions(0)) as overruns:
            reader((1,), (1,), (data, out))
        assert [(each.parameter, each.element) for each in overruns] == [("table", 8)]
        assert np.isnan(out.get()[0])


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("out[5] = 1;", StrayAccess, r"write of out\[5\], which has 5 elements"),
        ("out[-1] = 1;", StrayAccess, r"write of out\[-1\]"),
        ("out[1ll << 40] = 1;", StrayAccess, "far outside"),
        (
            "__shared__ float s[4]; s[t + 4] = 1; out[0] = s[0];",
            StrayAccess,
            "outside a fixed-size array at kernel.cu:2",
        ),
        ("out[0] = ((float4*)(out + 1))->x;", KernelFault, "misaligned address at kernel.cu:2"),
        ("*(float4*)(out + 1) = make_float4(1, 2, 3, 4);", KernelFault, "misaligned address"),
        ("assert(t > 0);", KernelFault, "assertion failed: t > 0"),
        ("out[0] = __shfl_sync(2, 1.f, 1);", KernelFault, "mask leaves it out"),
    ],
)
def test_faults_are_named_and_the_emulator_goes_on(body, error, message):
    with pytest.raises(error, match=message):
        run(body, threads=1, size=5)
    assert run("out[t] = t;", threads=3).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("launch", "message"),
    [
        ({"block": (2048,)}, "the block is"),
        ({"block": (64, 32)}, "2048 threads"),
        ({"grid": (1, 65536)}, "the grid is"),
        ({"shared_mem": 50_000}, "50000 bytes of shared memory"),
        ({"block": (128,)}, "__launch_bounds__"),
    ],
)
def test_launch_limits_are_those_of_a_gpu(launch, message):
    bounded = cuda.RawKernel('extern "C" __global__ void __launch_bounds__(2 * (32)) k() {}', "k")
    with pytest.raises(RuntimeError, match=message):
        bounded(**{"grid": (1,), "block": (64,), "args": ()} | launch)


def test_an_empty_grid_still_runs_one_block_as_in_cupy():
    out = cuda.zeros(1, np.float32)
    kernel("out[0] = 7;")((0,), (1,), (out,))
    assert out.get()[0] == 7


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.int64(1), 1e-5), r"argument 3 of k must be a float32, not a float64; pass numpy.float32\(value\)"),
        ((np.int32(1), np.float32(1)), "must be an int64, not an int32"),
        ((1, 1), "must be a float32, not an int64"),
        ((1,), "takes 3 arguments, but was given 2"),
        ((np.zeros(3), np.float32(1)), "cannot take a NumPy array"),
    ],
)
def test_arguments_that_a_gpu_would_misread_are_refused(arguments, message):
    with pytest.raises(TypeError, match=message):
        kernel("", "float* out, long long n, float eps")((1,), (1,), (None, *arguments))


def test_a_changed_header_is_compiled_again(tmp_path):
    for value in (1, 2):
        (tmp_path / "value.cuh").write_text(f"#define VALUE {value}")
        compiler.preprocessed.cache_clear()
        code = '#include "value.cuh"\nextern "C" __global__ void k(float* out) { *out = VALUE; }'
        out = cuda.zeros(1, np.float32)
        cuda.device().load(Source(code, (f"-I{tmp_path}",)), "k")((1,), (1,), (out,))
        assert out.get()[0] == value


def test_inline_ptx_that_a_kernel_does_not_reach_is_no_obstacle():
    assert run("out[t] = 1;", 1, top='__device__ inline void f() { asm("exit;"); }').tolist() == [1]


def no_nvrtc():
    raise UnavailableError("not installed")


@pytest.mark.parametrize("with_nvrtc", [True, False])
@pytest.mark.parametrize(
    ("top", "body", "feature"),
    [
        ("", 'asm("mov.f32 %0, 0f3F800000;" : "=f"(out[0]));', "inline PTX"),
        ("", 'asm volatile("membar.gl;");', "inline PTX"),
        ("#include <cooperative_groups.h>", "", "cooperative groups"),
        ("#include <cuda_fp8.h>", "", "fp8 types"),
        ("", "out[0] = __match_any_sync(~0u, t);", "__match_any_sync"),
    ],
)
def test_a_missing_feature_is_a_skip_that_names_it(top, body, feature, with_nvrtc, monkeypatch):
    if not with_nvrtc:
        monkeypatch.setattr(nvrtc, "version", no_nvrtc)
    with pytest.raises(NotImplementedError, match=f"^the emulator does not support {feature}.{{0,60}}$"):
        kernel(body, top=top)


@pytest.mark.parametrize("with_nvrtc", [True, False])
def test_a_mistake_in_the_source_is_a_build_error_of_one_line(with_nvrtc, monkeypatch):
    if not with_nvrtc:
        monkeypatch.setattr(nvrtc, "version", no_nvrtc)
    with pytest.raises(BuildError, match=r"^the CUDA source does not compile: kernel.cu.2.*__syncthread.*$"):
        kernel("__syncthread();")


def test_a_kernel_that_cupy_could_not_find_is_not_found_here_either():
    with pytest.raises(BuildError, match='extern "C"'):
        cuda.RawKernel("__global__ void k() {}", "k")


def test_a_misspelt_kernel_is_an_error_and_not_a_skip():
    with pytest.raises(BuildError, match='no kernel "bakward"'):
        cuda.RawKernel('extern "C" __global__ void backward() {}', "bakward")


@pytest.mark.parametrize(
    ("top", "body"),
    [
        ("float f() { return 1; }", "out[0] = f();"),
        ("", "__shared__ float s[16384]; s[t] = 1; out[0] = s[int(out[1])];"),
    ],
)
def test_what_a_gpus_compiler_refuses_does_not_pass_in_the_emulator(top, body):
    with pytest.raises(BuildError, match="does not compile"):
        kernel(body, top=top)


def test_the_usual_standard_headers_work_under_both_compilers():
    names = ("cuda_runtime.h", "cuda_bf16.h", "stdint.h", "cstdint", "math.h", "cfloat", "stdio.h", "assert.h")
    top = "".join(f"#include <{name}>\n" for name in names)
    body = "const int64_t i = std::uint32_t(t); out[i] = fminf(INFINITY, FLT_MAX) > std::sqrt(4.f);"
    assert run(body, 2, top=top).tolist() == [1, 1]


def test_the_built_in_kernels_pass_under_clang(tmp_path):
    need_program("clang++")
    results = check(tmp_path, "--select", "dtype=float16,shape=3x769,8x4096,3x8x4x4", status=0, CXX="clang++")
    assert not [result for result in results if result.get("skipped")]


def test_the_runtime_works_on_arm64(tmp_path):
    native = platform.machine() == "aarch64"
    build = compiler.command()[0] if native else need_program("aarch64-linux-gnu-g++")
    code = (ROOT / "examples/cuda/layer_norm.cu").read_text()
    exports = 'extern "C" void call(void** arguments) { nw::call(&forward, arguments); }'
    (tmp_path / "kernel.cpp").write_text(for_host(compiler.preprocessed(Source(code))) + exports)
    (tmp_path / "main.cpp").write_text("""
        #include "runtime.cpp"
        extern "C" void call(void**);
        int main() {
          int cols = 256; float eps = 0; void* none = nullptr; Report report;
          float* arrays[4];
          for (auto& array : arrays) array = (float*)nw_allocate(2 * 256 * 4, 255, 0);
          for (int i = 0; i < 512; ++i) arrays[0][i] = i % 2 ? 7 : 3;
          void* arguments[] = {&arrays[0], &none, &none, &arrays[1], &arrays[2], &arrays[3], &cols, &eps};
          Launch launch = {call, arguments, nullptr, dim3(2), dim3(128), 16, 0};
          int outcome = nw_launch(&launch, nullptr, 0, &report);
          printf("%d %llu %g %g %g\\n", outcome, report.faults, arrays[1][0], arrays[1][511], arrays[2][1]);
          launch.grid = dim3(3);
          outcome = nw_launch(&launch, nullptr, 0, &report);
          printf("%d %lld\\n", outcome, report.offset);
        }""")
    include = f"-I{ROOT / 'kernels/emulator'}"
    subprocess.run(
        [build, "-std=c++17", "-O2", "-w", "-static", include, "main.cpp", "kernel.cpp"], cwd=tmp_path, check=True
    )
    runner = [] if native else [need_program("qemu-aarch64")]
    assert subprocess.check_output([*runner, "./a.out"], cwd=tmp_path, text=True) == "0 0 -1 1 5\n0 2048\n"
