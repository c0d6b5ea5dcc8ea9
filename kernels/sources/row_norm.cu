// LayerNorm, RMSNorm and fused add+RMSNorm. A null `mean` selects RMSNorm.
// T is the type of x, W the type of the parameters, and VEC the elements in one access.
// WIDE is for rows that do not fit on chip.
#include "rows.cuh"

template <class T, class W, int VEC, bool WIDE, bool ADD>
__global__ void __launch_bounds__(WIDE || ADD ? 512 : 1024, 1)
    row_norm_forward(const T* __restrict__ x, const T* __restrict__ residual, const W* __restrict__ weight,
                     const W* __restrict__ bias, T* __restrict__ y, T* __restrict__ sum,
                     float* __restrict__ mean, float* __restrict__ rstd, index_t rows, index_t cols, float eps) {
  const index_t row = first_row(), start = row * cols;
  const auto read = [=](index_t col) {
    Pack<T, VEC> pack = load<VEC>(x + start + col);
    if constexpr (ADD) {
      const Pack<T, VEC> other = load<VEC>(residual + start + col);
#pragma unroll
      for (int i = 0; i < VEC; ++i) pack.at[i] = T(float(pack.at[i]) + float(other.at[i]));
    }
    return pack;
  };
  // Threads past the last row get an empty one, since they must still reach the barriers.
  const HeldRow<VEC, WIDE, Pack<T, VEC>, decltype(read)> held(row < rows ? cols : 0, read);
  const Moments moments = moments_of<VEC>(held, cols, eps, mean != nullptr);
  if (row < rows && threadIdx.x == 0) {
    if (mean) mean[row] = moments.mean;
    rstd[row] = moments.rstd;
  }
  held.sweep([&](index_t col, const Pack<T, VEC>& in) {
    if constexpr (ADD) store(sum + start + col, in);
    const Pack<float, VEC> w = load_or<VEC>(weight, col, 1.f), b = load_or<VEC>(bias, col, 0.f);
    Pack<T, VEC> out;
#pragma unroll
    for (int i = 0; i < VEC; ++i) out.at[i] = T((float(in.at[i]) - moments.mean) * moments.rstd * w.at[i] + b.at[i]);
    store(y + start + col, out);
  });
}

template <class T, int VEC>
struct InputAndGradient {
  Pack<T, VEC> x, dy;
};

template <int VEC>
__device__ __forceinline__ void accumulate(float* to, Pack<float, VEC> values) {
  const Pack<float, VEC> old = load<VEC>(to);
#pragma unroll
  for (int i = 0; i < VEC; ++i) values.at[i] += old.at[i];
  store(to, values);
}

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
  const index_t width = parameters * cols;
  float* const block_partials = partials + blockIdx.x * width;
  float* const sums = WIDE ? block_partials : block_sums + threadIdx.y * int(width);
  for (int parameter = 0; parameter < parameters; ++parameter)
    each_pack<VEC>(cols, 0, [&](index_t col) { store(sums + parameter * cols + col, Pack<float, VEC>{}); });
  __syncthreads();

  for (index_t row = first_row(); row - threadIdx.y < rows; row += index_t(gridDim.x) * blockDim.y) {
    const index_t start = row * cols;
    const auto read = [=](index_t col) {
      return InputAndGradient<T, VEC>{load<VEC>(x + start + col), load<VEC>(dy + start + col)};
    };
    const HeldRow<VEC, WIDE, InputAndGradient<T, VEC>, decltype(read)> held(row < rows ? cols : 0, read);
    const float center = mean && row < rows ? mean[row] : 0.f, scale = row < rows ? rstd[row] : 0.f;

    float2 totals = make_float2(0.f, 0.f);
    held.sweep([&](index_t col, const InputAndGradient<T, VEC>& in) {
      const Pack<float, VEC> w = load_or<VEC>(weight, col, 1.f);
#pragma unroll
      for (int i = 0; i < VEC; ++i) {
        const float g = float(in.dy.at[i]) * w.at[i];
        totals.x += g;
        totals.y += g * ((float(in.x.at[i]) - center) * scale);
      }
    });
    totals = row_sum(totals);
    const float mean_g = mean ? totals.x / cols : 0.f, mean_gh = totals.y / cols;

    held.sweep([&](index_t col, const InputAndGradient<T, VEC>& in) {
      const Pack<float, VEC> w = load_or<VEC>(weight, col, 1.f), through = load_or<VEC>(dsum, start + col, 0.f);
      Pack<T, VEC> out;
      Pack<float, VEC> dweight, dbias;
#pragma unroll
      for (int i = 0; i < VEC; ++i) {
        const float h = (float(in.x.at[i]) - center) * scale;
        dbias.at[i] = float(in.dy.at[i]);
        dweight.at[i] = dbias.at[i] * h;
        out.at[i] = T(scale * (dbias.at[i] * w.at[i] - mean_g - h * mean_gh) + through.at[i]);
      }
      store(dx + start + col, out);
      if (parameters > 0) accumulate(sums + col, dweight);
      if (parameters > 1) accumulate(sums + cols + col, dbias);
    });
  }

  if (WIDE) return;
  __syncthreads();
  for (int at = threadIdx.y * blockDim.x + threadIdx.x; at < width; at += blockDim.x * blockDim.y) {
    float total = 0.f;
    for (int row = 0; row < blockDim.y; ++row) total += block_sums[row * width + at];
    block_partials[at] = total;
  }
}
