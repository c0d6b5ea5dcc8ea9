// The last step of every backward pass: adds up partial sums of the parameter gradients, in a fixed order.
#include "rows.cuh"

// `partials` is [count][gridDim.y][cols]. With a count of 0 the gradients are exactly zero.
// Blocks are 32 columns wide and at most 16 rows high.
template <class W>
__global__ void __launch_bounds__(512)
    sum_partials(const float* __restrict__ partials, W* __restrict__ dweight, W* __restrict__ dbias,
                 index_t count, index_t cols) {
  __shared__ float sums[16][32];
  W* const out = blockIdx.y == 0 ? dweight : dbias;
  if (!out) return;
  const index_t col = index_t(blockIdx.x) * 32 + threadIdx.x;
  float total = 0.f;
  if (col < cols)
    for (index_t at = threadIdx.y; at < count; at += blockDim.y) total += partials[(at * gridDim.y + blockIdx.y) * cols + col];
  sums[threadIdx.y][threadIdx.x] = total;
  __syncthreads();
  if (threadIdx.y != 0 || col >= cols) return;
  for (int row = 1; row < blockDim.y; ++row) total += sums[row][threadIdx.x];
  out[col] = W(total);
}
