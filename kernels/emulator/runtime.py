"""The ctypes view of runtime.cpp."""

import ctypes
from ctypes import (
    POINTER,
    Structure,
    c_char,
    c_double,
    c_int,
    c_longlong,
    c_size_t,
    c_uint,
    c_ulonglong,
    c_void_p,
)
from enum import IntEnum
from functools import cache

from .compiler import runtime_library


class Outcome(IntEnum):
    FINISHED = 0
    STRAY_ACCESS = 1
    TRAPPED = 2


class Launch(Structure):
    _fields_ = (
        ("kernel", c_void_p),
        ("arguments", POINTER(c_void_p)),
        ("static_shared", c_void_p),
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("shared_bytes", c_uint),
        ("reversed", c_uint),
    )


class Report(Structure):
    _fields_ = (
        ("seconds", c_double),
        ("buffer", c_void_p),
        ("offset", c_longlong),
        ("faults", c_ulonglong),
        ("text", c_char * 400),
    )


@cache
def library() -> ctypes.CDLL:
    # Global, since kernels find threadIdx and the barriers in it. PyDLL keeps the GIL: one launch at a time.
    runtime = ctypes.PyDLL(str(runtime_library()), ctypes.RTLD_GLOBAL)
    runtime.nw_allocate.argtypes = (c_size_t, c_int, c_int)
    runtime.nw_allocate.restype = c_void_p
    runtime.nw_release.argtypes = (c_void_p,)
    runtime.nw_release.restype = None
    runtime.nw_launch.argtypes = (POINTER(Launch), POINTER(c_void_p), c_int, POINTER(Report))
    return runtime
