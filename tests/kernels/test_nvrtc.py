"""The built-in kernels as a GPU would get them. NVRTC needs no GPU."""

import re
from types import SimpleNamespace

import numpy as np
import pytest

from normwatch.core.words import DType, Suite
from normwatch.kernels import builtin, cuda, nvrtc, signature
from normwatch.kernels.device import Limits, Source
from normwatch.kernels.dtypes import numpy_dtype
from normwatch.kernels.operations import OPERATIONS
from normwatch.runners import matrix
from normwatch.runners.case import Pass

ARCHITECTURES = {"sm_80": Limits(108, 163 * 1024), "sm_90": Limits(132, 227 * 1024)}


class Described:
    """An array with no memory, which is all that a launch plan needs."""

    def __init__(self, shape, dtype, address=256):
        self.shape = (shape,) if isinstance(shape, int) else tuple(shape)
        self.dtype, self.ndim, self.size = np.dtype(dtype), len(self.shape), int(np.prod(self.shape))
        self.data = SimpleNamespace(ptr=address)


def plans_for(limits, monkeypatch):
    """Every launch that the built-in adapter makes over all the GPU suites."""
    plans = []
    monkeypatch.setattr(builtin, "launch", plans.append)
    monkeypatch.setattr(cuda, "device", lambda: SimpleNamespace(limits=limits, empty=Described))
    monkeypatch.setattr(cuda, "ascontiguousarray", lambda array: array)
    abilities = matrix.Abilities(dict.fromkeys(OPERATIONS, "adapter"), list(DType), gpu=True)
    for case in matrix.of_suite(Suite.ALL, abilities)[0] + matrix.huge(abilities):
        if case.pass_ is Pass.BACKWARD:
            x = Described(case.shape, numpy_dtype(case.dtype), 256 + 2 * (case.x_layout == "misaligned"))
            known = {name: Described(case.width, numpy_dtype(case.dtype_of(name))) for name in case.parameters}
            known |= {"x": x, "residual": x, "eps": case.eps, "groups": case.groups}
            _, saved = getattr(builtin, case.name)(*map(known.get, case.operation.arguments))
            getattr(builtin, f"{case.name}_backward")(saved, *[x] * len(case.operation.upstream))
    return [plan for plan in plans if 0 not in plan.grid]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_kernel_compiles_and_every_plan_fits_it(architecture, monkeypatch):
    plans = plans_for(ARCHITECTURES[architecture], monkeypatch)
    kernels = {plan.kernel: plan.file for plan in plans}
    declared = "".join(file.read_text() for file in builtin.SOURCES.glob("*.cu") if file.name != "spin.cu")
    assert {kernel.partition("<")[0] for kernel in kernels} == set(re.findall(r"__global__[^{]*?\n +(\w+)\(", declared))
    cubins = {
        kernel: nvrtc.compile_kernel(builtin.source_of(file, kernel), kernel, architecture)
        for kernel, file in kernels.items()
    }

    facts = {}
    for kernel, cubin in cubins.items():
        assert cubin.path.read_bytes().startswith(b"\x7fELF")
        assert "0 bytes stack frame, 0 bytes spill stores" in cubin.log, kernel
        if re.search(r", [48]\b", kernel):
            assert re.search(r"ld\.global\S*\.v4\.[bfu]32", cubin.ptx), kernel
            assert not re.search(r"(ld|st)\.global[.nc]*\.[bu]16", cubin.ptx) or "group_norm" in kernel, kernel
        registers = int(re.search(r"Used (\d+) registers", cubin.log)[1])
        static_shared = int((re.search(r"(\d+) bytes smem", cubin.log) or [0, 0])[1])
        facts[kernel] = cubin.parameters, int(re.search(r"\.maxntid (\d+)", cubin.ptx)[1]), registers, static_shared

    for plan in plans:
        parameters, max_threads, registers, static_shared = facts[plan.kernel]
        slots = [signature.slot_of(each, lambda value: isinstance(value, Described)) for each in plan.args]
        # In PTX a pointer is a 64-bit integer.
        assert [(slot.kind.replace("p", "i"), slot.size) for slot in slots] == [
            (each.kind, each.size) for each in parameters
        ]
        threads = int(np.prod(plan.block))
        assert threads % 32 == 0
        assert threads <= min(max_threads, 65536 // registers)
        assert plan.shared_bytes + static_shared <= ARCHITECTURES[architecture].shared_bytes
        assert plan.grid[0] < 2**31


def test_subnormals_are_not_flushed_to_zero():
    source = Source('extern "C" __global__ void k(float* x) { x[0] *= x[1]; }')
    ptx = nvrtc.compile_kernel(source, "k", "sm_90").ptx
    assert "mul.f32" in ptx
    assert ".ftz" not in ptx


def test_a_change_to_a_nested_header_alone_gives_a_new_cubin_under_a_new_name(tmp_path):
    (tmp_path / "outer.cuh").write_text('#include "inner.cuh"')
    source = Source('#include "outer.cuh"\nextern "C" __global__ void k(int* x) { *x = VALUE; }', (f"-I{tmp_path}",))
    cubins = []
    for value in (1234, 5678, 1234):
        (tmp_path / "inner.cuh").write_text(f"#define VALUE {value}")
        cubins.append(nvrtc.compile_kernel(source, "k", "sm_90"))
        assert str(value) in cubins[-1].ptx
    assert cubins[0].path == cubins[2].path != cubins[1].path


def test_parameters_are_read_from_ptx():
    code = (
        '#include <cuda_fp16.h>\nextern "C" __global__ void k(float* a, int b, float c, double d, __half e, bool f) {}'
    )
    found = nvrtc.compile_kernel(Source(code), "k", "sm_80").parameters
    assert [(each.kind, each.size) for each in found] == [("i", 8), ("i", 4), ("f", 4), ("f", 8), ("b", 2), ("i", 1)]
