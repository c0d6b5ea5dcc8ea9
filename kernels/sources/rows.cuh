// What the kernels share. A block holds blockDim.y rows, and blockDim.x threads work on each:
// a power of two up to 32, or a multiple of 32.
#pragma once
#include <cuda_bf16.h>
#include <cuda_fp16.h>

using index_t = long long;

// Elements that move in one access: 16 bytes on the aligned path, one element on the other.
template <class T, int VEC>
struct alignas(sizeof(T) * VEC < 16 ? sizeof(T) * VEC : 16) Pack {
  T at[VEC];
};

template <int VEC, class T>
__device__ __forceinline__ Pack<T, VEC> load(const T* from) {
  return *reinterpret_cast<const Pack<T, VEC>*>(from);
}

template <class T, int VEC>
__device__ __forceinline__ void store(T* to, const Pack<T, VEC>& pack) {
  *reinterpret_cast<Pack<T, VEC>*>(to) = pack;
}

// A pack of an optional tensor, as floats.
template <int VEC, class T>
__device__ __forceinline__ Pack<float, VEC> load_or(const T* from, index_t at, float absent) {
  Pack<float, VEC> values;
#pragma unroll
  for (int i = 0; i < VEC; ++i) values.at[i] = absent;
  if (from) {
    const Pack<T, VEC> pack = load<VEC>(from + at);
#pragma unroll
    for (int i = 0; i < VEC; ++i) values.at[i] = float(pack.at[i]);
  }
  return values;
}

__device__ __forceinline__ index_t first_row() { return index_t(blockIdx.x) * blockDim.y + threadIdx.y; }

// Calls visit(column) for this thread's packs of a row, leaving out its first `skip`.
template <int VEC, class Visit>
__device__ __forceinline__ void each_pack(index_t cols, int skip, Visit visit) {
#pragma unroll 1
  for (index_t col = (skip * blockDim.x + threadIdx.x) * VEC; col < cols; col += blockDim.x * VEC) visit(col);
}

// This thread's share of a row. The first packs are read once and stay in registers. A WIDE row
// has more, which are read again at each sweep. plans.py sizes blocks by the same numbers.
template <int VEC, bool WIDE, class Item, class Read>
struct HeldRow {
  static constexpr int kHeld = VEC == 1 ? 8 : 32 / VEC, kLanes = VEC == 1 ? 32 : 8;
  Item held[kHeld];
  const index_t cols;
  const int held_cols;
  const Read read;

  __device__ __forceinline__ HeldRow(index_t cols, Read read)
      : cols(cols), held_cols(int(min(cols, index_t(kHeld * VEC * blockDim.x)))), read(read) {
#pragma unroll
    for (int i = 0; i < kHeld; ++i)
      if (column(i) < held_cols) held[i] = read(column(i));
  }

  // kLanes threads side by side fill whole cache lines. A thread's packs are a constant distance
  // apart, so one address register serves them all.
  static __device__ __forceinline__ int column(int i) {
    const int thread = threadIdx.x;
    return (thread / kLanes * kLanes * kHeld + thread % kLanes) * VEC + i * (kLanes * VEC);
  }

  template <class Visit>
  __device__ __forceinline__ void sweep(Visit visit) const {
#pragma unroll
    for (int i = 0; i < kHeld; ++i)
      if (column(i) < held_cols) visit(column(i), held[i]);
    if constexpr (WIDE) each_pack<VEC>(cols, kHeld, [&](index_t col) { visit(col, read(col)); });
  }
};

// Two sums over a row's threads, in a fixed order. Every thread of the block must call it.
__device__ __forceinline__ float2 row_sum(float2 sum) {
  for (int offset = min(blockDim.x, 32u) / 2; offset > 0; offset /= 2) {
    sum.x += __shfl_xor_sync(0xffffffff, sum.x, offset);
    sum.y += __shfl_xor_sync(0xffffffff, sum.y, offset);
  }
  if (blockDim.x <= 32) return sum;

  __shared__ float2 warp_sums[32];
  const int warps = blockDim.x / 32;
  float2* mine = warp_sums + threadIdx.y * warps;
  if (threadIdx.x % 32 == 0) mine[threadIdx.x / 32] = sum;
  __syncthreads();
  sum = make_float2(0.f, 0.f);
  for (int warp = 0; warp < warps; ++warp) {
    sum.x += mine[warp].x;
    sum.y += mine[warp].y;
  }
  __syncthreads();  // the next call writes warp_sums again
  return sum;
}

struct Moments {
  float mean, rstd;
};

// The variance comes from deviations, never from E[x^2] - E[x]^2. Their sum also corrects the
// rounding of the mean, which makes a constant row exact. Without `center` the mean is zero.
template <int VEC, class Row>
__device__ __forceinline__ Moments moments_of(const Row& row, index_t cols, float eps, bool center) {
  float mean = 0.f;
  if (center) {
    float total = 0.f;
    row.sweep([&](index_t, const auto& x) {
#pragma unroll
      for (int i = 0; i < VEC; ++i) total += float(x.at[i]);
    });
    mean = row_sum(make_float2(total, 0.f)).x / cols;
  }
  float2 sums = make_float2(0.f, 0.f);
  row.sweep([&](index_t, const auto& x) {
#pragma unroll
    for (int i = 0; i < VEC; ++i) {
      const float deviation = float(x.at[i]) - mean;
      sums.x += deviation;
      sums.y += deviation * deviation;
    }
  });
  sums = row_sum(sums);
  const float drift = center ? sums.x / cols : 0.f;
  const float variance = sums.y / cols - drift * drift;
  // Not fmaxf, which would hide a NaN in the input.
  return {mean + drift, rsqrtf((variance < 0.f ? 0.f : variance) + eps)};
}
