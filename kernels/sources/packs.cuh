// Elements that move in one access: 16 bytes on the aligned path, one element on the other.
#pragma once
#include <cuda_bf16.h>
#include <cuda_fp16.h>

using index_t = long long;

template <class T, int VEC, bool PAIRED = (sizeof(T) == 2 && VEC > 1)>
struct alignas(sizeof(T) * VEC < 16 ? sizeof(T) * VEC : 16) Pack {
  T at[VEC];
};

// As an array of halves, each would take a register of its own.
template <class T, int VEC>
struct alignas(16) Pack<T, VEC, true> {
  unsigned pairs[VEC / 2];
};

template <int VEC>
using Floats = Pack<float, VEC>;

template <class To, class From>
__device__ __forceinline__ To bits_as(From from) {
  To to;
  memcpy(static_cast<void*>(&to), &from, sizeof to);
  return to;
}

template <class T>
struct Pair;

template <>
struct Pair<__half> {
  static __device__ __forceinline__ float2 widen(unsigned pair) { return __half22float2(bits_as<__half2>(pair)); }
  static __device__ __forceinline__ unsigned narrow(float x, float y) { return bits_as<unsigned>(__floats2half2_rn(x, y)); }
};

template <>
struct Pair<__nv_bfloat16> {
  static __device__ __forceinline__ float2 widen(unsigned pair) {
    return make_float2(__uint_as_float(pair << 16), __uint_as_float(pair & 0xffff0000));
  }
  static __device__ __forceinline__ unsigned narrow(float x, float y) { return bits_as<unsigned>(__floats2bfloat162_rn(x, y)); }
};

template <class T, int VEC, bool PAIRED>
__device__ __forceinline__ Floats<VEC> widen(const Pack<T, VEC, PAIRED>& pack) {
  Floats<VEC> values;
#pragma unroll
  for (int i = 0; i < VEC; i += 1 + PAIRED) {
    if constexpr (PAIRED) {
      const float2 pair = Pair<T>::widen(pack.pairs[i / 2]);
      values.at[i] = pair.x;
      values.at[i + 1] = pair.y;
    } else {
      values.at[i] = float(pack.at[i]);
    }
  }
  return values;
}

template <class T, int VEC, bool PAIRED = (sizeof(T) == 2 && VEC > 1)>
__device__ __forceinline__ Pack<T, VEC> narrow(const Floats<VEC>& values) {
  Pack<T, VEC> pack;
#pragma unroll
  for (int i = 0; i < VEC; i += 1 + PAIRED) {
    if constexpr (PAIRED) pack.pairs[i / 2] = Pair<T>::narrow(values.at[i], values.at[i + 1]);
    else pack.at[i] = T(values.at[i]);
  }
  return pack;
}

template <int VEC, class T>
__device__ __forceinline__ Pack<T, VEC> load(const T* from) {
  return *reinterpret_cast<const Pack<T, VEC>*>(from);
}

template <class T, int VEC, bool PAIRED>
__device__ __forceinline__ void store(T* to, const Pack<T, VEC, PAIRED>& pack) {
  *reinterpret_cast<Pack<T, VEC>*>(to) = pack;
}

// A pack of an optional tensor.
template <int VEC, class T>
__device__ __forceinline__ Pack<T, VEC> load_or(const T* from, index_t at, float absent) {
  if (from) return load<VEC>(from + at);
  Floats<VEC> values;
#pragma unroll
  for (int i = 0; i < VEC; ++i) values.at[i] = absent;
  return narrow<T>(values);
}
