// CUDA C++ for the host compiler. It includes no system header, as NVRTC has none and they are slow to parse.
#pragma once
#include "abi.h"

#define __CUDACC__ 1
#define __CUDACC_RTC__ 1
#define __CUDA_ARCH__ 800
#define __NORMWATCH_EMULATED__ 1

// `__global__` and `__shared__` are rewritten after preprocessing, by compiler.py.
#define __device__
#define __host__
#define __constant__
#define __managed__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...) __nw_launch_bounds__(__VA_ARGS__)
#define __maxnreg__(...)
#define __align__(n) __attribute__((aligned(n)))
// Another thread may write through any pointer while this one waits at a barrier.
#define __restrict__
#define __restrict
#define __builtin_assume(condition) ((void)0)
#define NULL nullptr
#define assert(condition) ((condition) ? (void)0 : nw_trap("device assertion failed: " #condition))

typedef __SIZE_TYPE__ size_t;
typedef __PTRDIFF_TYPE__ ptrdiff_t;
constexpr int warpSize = 32;

extern "C" int printf(const char*, ...);
inline void* memcpy(void* to, const void* from, size_t bytes) { return __builtin_memcpy(to, from, bytes); }
inline void* memset(void* to, int value, size_t bytes) { return __builtin_memset(to, value, bytes); }
// Stands in for each asm statement, so that only the kernels that reach one fail to compile.
__attribute__((error("inline PTX"))) void nw_inline_ptx();
inline void __trap() { nw_trap("the kernel called __trap"); }

namespace nw {
template <class To, class From>
inline To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  __builtin_memcpy(static_cast<void*>(&to), &from, sizeof to);
  return to;
}
template <class T>
struct Same {
  using Type = T;
};
}  // namespace nw

#define NW_VECTORS(name, T)                                                   \
  struct name##1 { T x; };                                                    \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                          \
  struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }                  \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
NW_VECTORS(char, signed char)
NW_VECTORS(uchar, unsigned char)
NW_VECTORS(short, short)
NW_VECTORS(ushort, unsigned short)
NW_VECTORS(int, int)
NW_VECTORS(uint, unsigned)
NW_VECTORS(longlong, long long)
NW_VECTORS(ulonglong, unsigned long long)
NW_VECTORS(float, float)
NW_VECTORS(double, double)
struct float3 { float x, y, z; };
struct int3 { int x, y, z; };
inline float3 make_float3(float x, float y, float z) { return {x, y, z}; }
inline int3 make_int3(int x, int y, int z) { return {x, y, z}; }

#define NW_LOAD(name) template <class T> inline T name(const T* from) { return *from; }
#define NW_STORE(name) template <class T> inline void name(T* to, typename nw::Same<T>::Type value) { *to = value; }
NW_LOAD(__ldg) NW_LOAD(__ldca) NW_LOAD(__ldcg) NW_LOAD(__ldcs) NW_LOAD(__ldcv) NW_LOAD(__ldlu)
NW_STORE(__stcg) NW_STORE(__stcs) NW_STORE(__stwb) NW_STORE(__stwt)

#include "arithmetic.h"
#include "entry.h"
#include "synchronise.h"
