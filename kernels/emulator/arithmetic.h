// CUDA's mathematical functions. The fast approximations are exact here.
#pragma once

#define NW_UNARY(name)                                           \
  inline float name##f(float x) { return __builtin_##name##f(x); } \
  inline float name(float x) { return __builtin_##name##f(x); }    \
  inline double name(double x) { return __builtin_##name(x); }
NW_UNARY(sqrt) NW_UNARY(cbrt) NW_UNARY(fabs) NW_UNARY(exp) NW_UNARY(exp2) NW_UNARY(expm1) NW_UNARY(log)
NW_UNARY(log2) NW_UNARY(log10) NW_UNARY(log1p) NW_UNARY(sin) NW_UNARY(cos) NW_UNARY(tanh) NW_UNARY(erf)
NW_UNARY(floor) NW_UNARY(ceil) NW_UNARY(trunc) NW_UNARY(round) NW_UNARY(rint) NW_UNARY(nearbyint)

#define NW_BINARY(name)                                                      \
  inline float name##f(float x, float y) { return __builtin_##name##f(x, y); } \
  template <class A, class B>                                                \
  inline auto name(A x, B y) { return decltype(x + y + 0.f)(__builtin_##name(x, y)); }
NW_BINARY(fmax) NW_BINARY(fmin) NW_BINARY(pow) NW_BINARY(fmod) NW_BINARY(hypot) NW_BINARY(copysign)

// The product of two floats is exact in double, and this avoids a slow library call.
inline float fmaf(float a, float b, float c) { return float(double(a) * b + c); }
inline float fma(float a, float b, float c) { return fmaf(a, b, c); }
inline double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
inline double rsqrt(double x) { return 1 / sqrt(x); }
inline float rsqrtf(float x) { return float(rsqrt(double(x))); }
inline float rsqrt(float x) { return rsqrtf(x); }
inline float ldexpf(float x, int exponent) { return __builtin_ldexpf(x, exponent); }
inline float nanf(const char*) { return __builtin_nanf(""); }
inline float fdividef(float a, float b) { return a / b; }
inline float __fdividef(float a, float b) { return a / b; }
inline float __expf(float x) { return expf(x); }
inline float __logf(float x) { return logf(x); }
inline float __powf(float x, float y) { return powf(x, y); }
inline float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }
inline float __frsqrt_rn(float x) { return rsqrtf(x); }
inline float __fsqrt_rn(float x) { return sqrtf(x); }
inline float __frcp_rn(float x) { return 1 / x; }
inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fsub_rn(float a, float b) { return a - b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fdiv_rn(float a, float b) { return a / b; }
inline float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }

inline bool isnan(double x) { return __builtin_isnan(x); }
inline bool isinf(double x) { return __builtin_isinf(x); }
inline bool isfinite(double x) { return __builtin_isfinite(x); }
inline bool signbit(double x) { return __builtin_signbit(x); }

#define NW_ORDERED(A, B, Result)                                              \
  inline Result min(A a, B b) { return (Result)b < (Result)a || a != a ? b : a; } \
  inline Result max(A a, B b) { return (Result)b > (Result)a || a != a ? b : a; }
#define NW_INTEGERS(T)                                                        \
  NW_ORDERED(T, T, T) NW_ORDERED(unsigned T, unsigned T, unsigned T)          \
  NW_ORDERED(T, unsigned T, unsigned T) NW_ORDERED(unsigned T, T, unsigned T) \
  inline T abs(T x) { return x < 0 ? -x : x; }
NW_INTEGERS(int) NW_INTEGERS(long) NW_INTEGERS(long long)
NW_ORDERED(float, float, float) NW_ORDERED(double, double, double)
NW_ORDERED(float, double, double) NW_ORDERED(double, float, double)
inline float abs(float x) { return fabsf(x); }
inline double abs(double x) { return fabs(x); }

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline unsigned __umulhi(unsigned a, unsigned b) { return 1ull * a * b >> 32; }

inline int __float_as_int(float x) { return nw::bit_cast<int>(x); }
inline unsigned __float_as_uint(float x) { return nw::bit_cast<unsigned>(x); }
inline float __int_as_float(int x) { return nw::bit_cast<float>(x); }
inline float __uint_as_float(unsigned x) { return nw::bit_cast<float>(x); }
inline long long __double_as_longlong(double x) { return nw::bit_cast<long long>(x); }
inline double __longlong_as_double(long long x) { return nw::bit_cast<double>(x); }
inline float __int2float_rn(int x) { return float(x); }
inline int __float2int_rn(float x) { return int(rintf(x)); }
