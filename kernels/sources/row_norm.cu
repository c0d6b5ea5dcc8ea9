// LayerNorm, RMSNorm and fused add+RMSNorm. A null `mean` selects RMSNorm.
// T is the type of x, W the type of the parameters, and VEC the elements in one access.
// WIDE is for rows that do not fit on chip.
#include "rows.cuh"

template <class T, int VEC>
struct TwoPacks {
  Pack<T, VEC> x, other;
};

// 64 registers a thread, but for WIDE rows and the fused add of floats, whose loads alone take that many.
template <class T, class W, int VEC, bool WIDE, bool ADD>
__global__ void __launch_bounds__(WIDE || ADD ? 512 : 1024, ADD && !WIDE && VEC != 4 ? 2 : 1)
    row_norm_forward(const T* __restrict__ x, const T* __restrict__ residual, const W* __restrict__ weight,
                     const W* __restrict__ bias, T* __restrict__ y, T* __restrict__ sum,
                     float* __restrict__ mean, float* __restrict__ rstd, index_t rows, index_t cols, float eps) {
  const index_t row = first_row(), start = row * cols;
  // With few rows, waiting for each pack of these in turn would take longer than the rest of the kernel.
  if (!WIDE && row == 0) {
    prefetch(weight, 0, cols);
    prefetch(bias, 0, cols);
  }
  const auto read = [=](index_t col) {
    if constexpr (ADD) return TwoPacks<T, VEC>{load<VEC>(x + start + col), load<VEC>(residual + start + col)};
    else return load<VEC>(x + start + col);
  };
  const auto add = [](const auto& in) {
    if constexpr (ADD) {
      Floats<VEC> total = widen(in.x), other = widen(in.other);
#pragma unroll
      for (int i = 0; i < VEC; ++i) total.at[i] += other.at[i];
      return narrow<T>(total);
    } else {
      return in;
    }
  };
  // Threads past the last row get an empty one, since they must still reach the barriers.
  const auto held = hold<VEC, WIDE>(row < rows ? cols : 0, read, add);
  const Moments moments = moments_of<VEC>(held, cols, !ADD && mean);
  const float scale = rsqrtf(moments.variance + eps);
  if (row < rows && threadIdx.x == 0) {
    if (mean) mean[row] = moments.mean;
    rstd[row] = scale;
  }
  held.sweep([&](index_t col, const Pack<T, VEC>& in, int) {
    if constexpr (ADD) store(sum + start + col, in);
    const Floats<VEC> w = widen(load_or<VEC>(weight, col, 1.f)), b = widen(load_or<VEC>(ADD ? nullptr : bias, col, 0.f));
    Floats<VEC> out = widen(in);
#pragma unroll
    for (int i = 0; i < VEC; ++i) out.at[i] = (out.at[i] - moments.mean) * scale * w.at[i] + b.at[i];
    store(y + start + col, narrow<T>(out));
  });
}

// Running sums of the parameters' gradients, moved four at a time. Eight threads' packs of eight floats
// span the banks of shared memory twice, so in the upper four the two halves of a pack change places.
template <int VEC, bool SHARED>
struct Sums {
  static constexpr int kStep = VEC < 4 ? VEC : 4;
  float* const first;

  __device__ __forceinline__ float* place(index_t at) const {
    if constexpr (SHARED) return first + (VEC == 8 ? int(at) ^ (int(at) >> 3 & 4) : int(at));
    else return first + at;
  }

  __device__ __forceinline__ void add(index_t at, const Floats<VEC>& values) const {
#pragma unroll
    for (int part = 0; part < VEC; part += kStep) {
      Floats<kStep> total = load<kStep>(place(at + part));
#pragma unroll
      for (int i = 0; i < kStep; ++i) total.at[i] += values.at[part + i];
      store(place(at + part), total);
    }
  }
};

// Persistent: each block walks many rows, and leaves one row of partial sums for each parameter
// (dweight's, then dbias's) in `partials`. There are no atomics, so the result is repeatable.
// The running sums are in shared memory. For a WIDE row they are in `partials`, and blockDim.y is 1.
template <class T, class W, int VEC, bool WIDE>
__global__ void __launch_bounds__(512, 1)
    row_norm_backward(const T* __restrict__ x, const T* __restrict__ dy, const T* __restrict__ dsum,
                      const W* __restrict__ weight, const float* __restrict__ mean,
                      const float* __restrict__ rstd, T* __restrict__ dx, float* partials, index_t rows,
                      index_t cols, int parameters) {
  extern __shared__ __align__(16) float block_sums[];
  const index_t width = parameters * cols, mine = threadIdx.y * width;
  float* const block_partials = partials + blockIdx.x * width;
  const Sums<VEC, !WIDE> sums{WIDE ? block_partials : block_sums};
  constexpr int kStep = sums.kStep;
  // A thread has the same columns in every row, and beside rows of halves there are registers for their weights.
  constexpr bool kKeepWeight = !WIDE && sizeof(T) == 2;
  const auto read_weight = [=](index_t col) { return load_or<VEC>(weight, col, 1.f); };
  const auto kept = hold<VEC, false>(kKeepWeight ? cols : 0, read_weight);
  const auto weights = [&](index_t col, int place) { return widen(kKeepWeight ? kept.held[place] : read_weight(col)); };
  each_pack<kStep>(width, 0, [&](index_t at) { store(sums.first + mine + at, Floats<kStep>{}); });
  __syncthreads();

  int turn = 0;
  for (index_t row = first_row(); row - threadIdx.y < rows; row += index_t(gridDim.x) * blockDim.y) {
    const index_t start = row * cols, own_cols = row < rows ? cols : 0;
    const float center = mean && row < rows ? mean[row] : 0.f, scale = row < rows ? rstd[row] : 0.f;
    const auto held = hold<VEC, WIDE>(own_cols, [=](index_t col) {
      return TwoPacks<T, VEC>{load<VEC>(x + start + col), load<VEC>(dy + start + col)};
    });
    if (!WIDE) prefetch(dsum, start, own_cols);

    float2 totals = make_float2(0.f, 0.f);
    held.sweep([&](index_t col, const TwoPacks<T, VEC>& in, int place) {
      const Floats<VEC> input = widen(in.x), gradient = widen(in.other), w = weights(col, place);
#pragma unroll
      for (int i = 0; i < VEC; ++i) {
        const float g = gradient.at[i] * w.at[i];
        totals.x += g;
        totals.y += g * ((input.at[i] - center) * scale);
      }
    });
    totals = row_sum(totals, turn ^= 1);
    const float mean_g = mean ? totals.x / cols : 0.f, mean_gh = totals.y / cols;

    held.sweep([&](index_t col, const TwoPacks<T, VEC>& in, int place) {
      const Floats<VEC> input = widen(in.x), gradient = widen(in.other), w = weights(col, place);
      Floats<VEC> out = widen(load_or<VEC>(dsum, start + col, 0.f)), dweight;
#pragma unroll
      for (int i = 0; i < VEC; ++i) {
        const float h = (input.at[i] - center) * scale;
        dweight.at[i] = gradient.at[i] * h;
        out.at[i] += scale * (gradient.at[i] * w.at[i] - mean_g - h * mean_gh);
      }
      store(dx + start + col, narrow<T>(out));
      if (parameters > 0) sums.add(mine + col, dweight);
      if (parameters > 1) sums.add(mine + cols + col, gradient);
    });
  }

  if (WIDE) return;
  __syncthreads();
  for (int at = (threadIdx.y * blockDim.x + threadIdx.x) * kStep; at < width; at += blockDim.x * blockDim.y * kStep) {
    Floats<kStep> total{};
#pragma unroll 1
    for (int row = 0; row < blockDim.y; ++row) {
      const Floats<kStep> part = load<kStep>(sums.place(row * width + at));
#pragma unroll
      for (int i = 0; i < kStep; ++i) total.at[i] += part.at[i];
    }
    store(block_partials + at, total);
  }
}
