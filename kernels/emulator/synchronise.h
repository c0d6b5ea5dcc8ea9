// Barriers, warp shuffles, votes and atomics.
#pragma once

namespace nw {

// The memory clobbers keep shared variables from being held in registers across a switch.
inline int barrier(int predicate) {
  asm volatile("" ::: "memory");
  const int count = nw_barrier(predicate);
  asm volatile("" ::: "memory");
  return count;
}

template <class T>
inline void exchange(unsigned mask, T value) {
  static_assert(sizeof(T) <= 8, "a warp shuffle moves at most 64 bits");
  unsigned long long bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  asm volatile("" ::: "memory");
  nw_exchange(mask, bits);
  asm volatile("" ::: "memory");
}

// The value of a lane that took no part is undefined in CUDA, and poison here.
template <class T>
inline T shuffle(unsigned mask, T value, unsigned source) {
  exchange(mask, value);
  const unsigned long long bits = nw_exchanged.lanes[nw_lane] >> source & 1 ? nw_exchanged.values[source] : ~0ull;
  __builtin_memcpy(static_cast<void*>(&value), &bits, sizeof value);
  return value;
}

template <class T, class Combine>
inline T fold(unsigned mask, T value, T start, Combine combine) {
  exchange(mask, value);
  for (unsigned rest = nw_exchanged.lanes[nw_lane]; rest; rest &= rest - 1)
    start = combine(start, T(nw_exchanged.values[__builtin_ctz(rest)]));
  return start;
}

}  // namespace nw

inline void __syncthreads() { nw::barrier(0); }
inline int __syncthreads_count(int predicate) { return nw::barrier(predicate); }
inline int __syncthreads_or(int predicate) { return nw::barrier(predicate) != 0; }
inline int __syncthreads_and(int predicate) { return nw::barrier(!predicate) == 0; }
inline void __syncwarp(unsigned mask = ~0u) { nw::exchange(mask, 0); }
inline unsigned __activemask() { return nw_converged(); }
inline void __threadfence() { asm volatile("" ::: "memory"); }
inline void __threadfence_block() { __threadfence(); }
inline void __threadfence_system() { __threadfence(); }
inline void __nanosleep(unsigned) { nw_yield(); }

template <class T>
inline T __shfl_sync(unsigned mask, T value, int source, int width = 32) {
  return nw::shuffle(mask, value, (nw_lane & -width) | (source & (width - 1)));
}
template <class T>
inline T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32) {
  return nw::shuffle(mask, value, (nw_lane & (width - 1)) + delta < unsigned(width) ? nw_lane + delta : nw_lane);
}
template <class T>
inline T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32) {
  return nw::shuffle(mask, value, (nw_lane & (width - 1)) >= delta ? nw_lane - delta : nw_lane);
}
template <class T>
inline T __shfl_xor_sync(unsigned mask, T value, int flip, int width = 32) {
  const unsigned source = nw_lane ^ (flip & 31);
  return nw::shuffle(mask, value, source <= (nw_lane | (width - 1)) ? source : nw_lane);
}

inline unsigned __ballot_sync(unsigned mask, int predicate) {
  return nw::fold(mask, predicate ? 1u << nw_lane : 0u, 0u, [](unsigned a, unsigned b) { return a | b; });
}
inline int __any_sync(unsigned mask, int predicate) { return __ballot_sync(mask, predicate) != 0; }
inline int __all_sync(unsigned mask, int predicate) { return __ballot_sync(mask, !predicate) == 0; }
template <class T>
inline T __reduce_add_sync(unsigned mask, T value) {
  return nw::fold(mask, value, T(0), [](T a, T b) { return a + b; });
}
template <class T>
inline T __reduce_min_sync(unsigned mask, T value) {
  return nw::fold(mask, value, value, [](T a, T b) { return min(a, b); });
}
template <class T>
inline T __reduce_max_sync(unsigned mask, T value) {
  return nw::fold(mask, value, value, [](T a, T b) { return max(a, b); });
}

#define NW_ATOMIC(name, result)                                  \
  template <class T>                                             \
  inline T name(T* address, typename nw::Same<T>::Type value) { \
    const T old = *address;                                      \
    *address = result;                                           \
    return old;                                                  \
  }                                                              \
  template <class T>                                             \
  inline T name##_block(T* address, typename nw::Same<T>::Type value) { return name(address, value); }
NW_ATOMIC(atomicAdd, old + value) NW_ATOMIC(atomicSub, old - value) NW_ATOMIC(atomicExch, value)
NW_ATOMIC(atomicMin, min(old, value)) NW_ATOMIC(atomicMax, max(old, value))
NW_ATOMIC(atomicAnd, old & value) NW_ATOMIC(atomicOr, old | value) NW_ATOMIC(atomicXor, old ^ value)
NW_ATOMIC(atomicInc, old >= value ? 0 : old + 1) NW_ATOMIC(atomicDec, old == 0 || old > value ? value : old - 1)

template <class T>
inline T atomicCAS(T* address, typename nw::Same<T>::Type expected, typename nw::Same<T>::Type value) {
  const T old = *address;
  if (old == expected) *address = value;
  else nw_yield();
  return old;
}
