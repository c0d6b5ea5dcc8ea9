"""The built-in kernels in the emulator: how often they read their input, and the paths that only large rows take."""

import ctypes
import subprocess

import numpy as np
import pytest

from normwatch.core.words import DeviceChoice
from normwatch.kernels import builtin, cuda
from normwatch.kernels.emulator import compiler
from normwatch.runners.case import Case
from normwatch.runners.child import tasks
from normwatch.runners.child.adapter import Adapter
from normwatch.runners.child.arrays.device_arrays import CudaArrays

# The thread sanitiser makes the compiler report every access. These take the place of its library.
COUNTER = """
extern "C" {
unsigned long watched, length;
unsigned char* counts;
void __tsan_read_range(unsigned long at, unsigned long size) {
  for (; size && at - watched < length; --size) ++counts[at++ - watched];
}
#define SIZE(n) void __tsan_read##n(unsigned long at) { __tsan_read_range(at, n); } void __tsan_write##n() {} \\
  void __tsan_unaligned_read##n(unsigned long at) { __tsan_read_range(at, n); } void __tsan_unaligned_write##n() {}
SIZE(1) SIZE(2) SIZE(4) SIZE(8) SIZE(16)
void __tsan_init() {} void __tsan_func_entry() {} void __tsan_func_exit() {} void __tsan_write_range() {}
}
"""


@pytest.fixture(scope="module")
def counter(tmp_path_factory):
    path = tmp_path_factory.mktemp("counter") / "counter.so"
    subprocess.run(["g++", "-O1", "-shared", "-fPIC", "-xc++", "-", "-o", path], input=COUNTER, text=True, check=True)
    return ctypes.CDLL(str(path), ctypes.RTLD_GLOBAL)


@pytest.fixture
def reads_of(counter, monkeypatch):
    """Gives the distinct numbers of times that the bytes of an array are read during a call."""
    cuda.device()
    monkeypatch.setattr(compiler, "command", lambda: ("g++",))
    monkeypatch.setattr(compiler, "_KERNEL", (*compiler._KERNEL, "-fsanitize=thread"))
    monkeypatch.setattr(builtin, "_kernel", lambda file, name: cuda.device().load(builtin.source_of(file, name), name))

    def count(array, call):
        counts = np.zeros(array.nbytes, np.uint8)
        for name, value in {"watched": array.data.ptr, "length": array.nbytes, "counts": counts.ctypes.data}.items():
            ctypes.c_ulong.in_dll(counter, name).value = value
        call()
        ctypes.c_ulong.in_dll(counter, "length").value = 0
        return set(counts.tolist())

    return count


def test_the_forward_pass_reads_each_element_once_if_the_row_fits_on_chip(reads_of):
    def ones(*shape):
        return cuda.asarray(np.ones(shape, np.float16))

    for x in (ones(37, 8), ones(3, 4104), ones(2, 32_768), ones(2, 8191)):
        assert reads_of(x, lambda x=x: builtin.layer_norm(x, None, None, 1e-5)) == {1}
        assert reads_of(x, lambda x=x: builtin.rms_norm(x, None, 1e-5)) == {1}
    x, residual = ones(2, 16_384), ones(2, 16_384)
    for array in (x, residual):
        assert reads_of(array, lambda: builtin.add_rms_norm(x, residual, None, 1e-5)) == {1}
    x = ones(1, 4, 16_384)
    assert reads_of(x, lambda: builtin.group_norm(x, 2, None, None, 1e-5)) == {1}
    # This group does not fit.
    assert reads_of(x, lambda: builtin.group_norm(x, 1, None, None, 1e-5)) == {2}


@pytest.mark.parametrize(
    "label",
    [
        "layer_norm/forward/2x40000/float16",
        # Pieces that hold several channels, that cross from one to the next, and that lie within one.
        *(
            f"group_norm/{pass_}/{shape}/{dtype}/groups=2/input={pattern}"
            for pass_ in ("forward", "backward")
            for shape, dtype, pattern in (
                ("2x26x3000", "bfloat16", "normal"),
                ("1x6x12008", "float32", "offset"),
                ("2x4x20004", "float32", "normal"),
                ("3x10x2001", "float16", "constant"),
            )
        ),
    ],
)
def test_rows_and_groups_too_large_for_one_block_are_right(label):
    outcome = tasks.check(Adapter(builtin, CudaArrays(DeviceChoice.EMULATED)), Case.from_label(label), 1)
    assert outcome.flags == []
    assert outcome.outputs
