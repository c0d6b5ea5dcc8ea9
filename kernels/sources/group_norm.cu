// GroupNorm of a contiguous (N, C, spatial) tensor. Each group of each sample is one row, of
// `channels` runs of `spatial` elements. VEC divides `spatial`, so a pack lies within one channel.
#include "rows.cuh"

__device__ __forceinline__ index_t channel_of(index_t col, index_t spatial) {
  // 64-bit division is many times slower, and only rows past 4 billion elements need it.
  return (col | spatial) >> 32 ? col / spatial : unsigned(col) / unsigned(spatial);
}

template <class W>
__device__ __forceinline__ float value_or(const W* from, index_t at, float absent) {
  return from ? float(from[at]) : absent;
}

template <class T, class W, int VEC>
__global__ void __launch_bounds__(512, 1)
    group_norm_forward(const T* __restrict__ x, const W* __restrict__ weight, const W* __restrict__ bias,
                       T* __restrict__ y, float* __restrict__ mean, float* __restrict__ rstd, index_t rows,
                       index_t groups, index_t channels, index_t spatial, float eps) {
  const index_t row = first_row(), cols = channels * spatial, start = row * cols;
  const auto read = [=](index_t col) { return load<VEC>(x + start + col); };
  const HeldRow<VEC, true, Pack<T, VEC>, decltype(read)> held(row < rows ? cols : 0, read);
  const Moments moments = moments_of<VEC>(held, cols, eps, true);
  if (row < rows && threadIdx.x == 0) {
    mean[row] = moments.mean;
    rstd[row] = moments.rstd;
  }
  const index_t first_channel = row % groups * channels;
  held.sweep([&](index_t col, const Pack<T, VEC>& in) {
    const index_t channel = first_channel + channel_of(col, spatial);
    const float w = value_or(weight, channel, 1.f), b = value_or(bias, channel, 0.f);
    Pack<T, VEC> out;
#pragma unroll
    for (int i = 0; i < VEC; ++i) out.at[i] = T((float(in.at[i]) - moments.mean) * moments.rstd * w + b);
    store(y + start + col, out);
  });
}

// Here a row is one channel of one sample. `partials` is [N][2][C]: sums of dy * h, then of dy.
template <class T, int VEC>
__global__ void __launch_bounds__(512)
    group_norm_channel_sums(const T* __restrict__ x, const T* __restrict__ dy, const float* __restrict__ mean,
                            const float* __restrict__ rstd, float* __restrict__ partials, index_t rows,
                            index_t groups, index_t channels, index_t spatial) {
  const index_t row = first_row(), start = row * spatial;
  float2 sums = make_float2(0.f, 0.f);
  if (row < rows) {
    const float center = mean[row / channels], scale = rstd[row / channels];
    each_pack<VEC>(spatial, 0, [&](index_t col) {
      const Pack<T, VEC> in = load<VEC>(x + start + col), gradient = load<VEC>(dy + start + col);
#pragma unroll
      for (int i = 0; i < VEC; ++i) {
        sums.x += float(gradient.at[i]) * ((float(in.at[i]) - center) * scale);
        sums.y += float(gradient.at[i]);
      }
    });
  }
  sums = row_sum(sums);
  if (row >= rows || threadIdx.x != 0) return;
  const index_t all_channels = groups * channels, at = row / all_channels * all_channels + row;
  partials[at] = sums.x;
  partials[at + all_channels] = sums.y;
}

template <class T, class W, int VEC>
__global__ void __launch_bounds__(512)
    group_norm_backward(const T* __restrict__ x, const T* __restrict__ dy, const W* __restrict__ weight,
                        const float* __restrict__ mean, const float* __restrict__ rstd,
                        const float* __restrict__ partials, T* __restrict__ dx, index_t rows, index_t groups,
                        index_t channels, index_t spatial) {
  const index_t row = first_row(), cols = channels * spatial, start = row * cols;
  const index_t all_channels = groups * channels, first_channel = row % groups * channels;
  const float* const sums = partials + row / groups * 2 * all_channels + first_channel;
  float2 totals = make_float2(0.f, 0.f);
  each_pack<1>(row < rows ? channels : 0, 0, [&](index_t channel) {
    const float w = value_or(weight, first_channel + channel, 1.f);
    totals.x += w * sums[all_channels + channel];
    totals.y += w * sums[channel];
  });
  totals = row_sum(totals);
  if (row >= rows) return;

  const float center = mean[row], scale = rstd[row], mean_g = totals.x / cols, mean_gh = totals.y / cols;
  each_pack<VEC>(cols, 0, [&](index_t col) {
    const float w = value_or(weight, first_channel + channel_of(col, spatial), 1.f);
    const Pack<T, VEC> in = load<VEC>(x + start + col), gradient = load<VEC>(dy + start + col);
    Pack<T, VEC> out;
#pragma unroll
    for (int i = 0; i < VEC; ++i) {
      const float h = (float(in.at[i]) - center) * scale;
      out.at[i] = T(scale * (float(gradient.at[i]) * w - mean_g - h * mean_gh));
    }
    store(dx + start + col, out);
  });
}
