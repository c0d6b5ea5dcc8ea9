// The code under test: LayerNorm with one block for each row, and atomics for the parameters' gradients.

__device__ float block_sum(float value) {
  extern __shared__ float totals[];
  for (int offset = 16; offset > 0; offset /= 2) value += __shfl_down_sync(0xffffffff, value, offset);
  if (threadIdx.x % 32 == 0) totals[threadIdx.x / 32] = value;
  __syncthreads();  // every warp has written its total
  float sum = 0.f;
  for (int warp = 0; warp < blockDim.x / 32; ++warp) sum += totals[warp];
  __syncthreads();  // every warp has read them
  return sum;
}

extern "C" __global__ void forward(const float* x, const float* weight, const float* bias, float* y,
                                   float* means, float* rstds, int cols, float eps) {
  const long long start = (long long)blockIdx.x * cols;
  float total = 0.f, squares = 0.f;
  for (int col = threadIdx.x; col < cols; col += blockDim.x) total += x[start + col];
  const float mean = block_sum(total) / cols;
  for (int col = threadIdx.x; col < cols; col += blockDim.x) squares += (x[start + col] - mean) * (x[start + col] - mean);
  const float rstd = rsqrtf(block_sum(squares) / cols + eps);
  if (threadIdx.x == 0) {
    means[blockIdx.x] = mean;
    rstds[blockIdx.x] = rstd;
  }
  for (int col = threadIdx.x; col < cols; col += blockDim.x)
    y[start + col] = (x[start + col] - mean) * rstd * (weight ? weight[col] : 1.f) + (bias ? bias[col] : 0.f);
}

extern "C" __global__ void backward(const float* x, const float* dy, const float* weight, const float* means,
                                    const float* rstds, float* dx, float* dweight, float* dbias, int cols) {
  const long long start = (long long)blockIdx.x * cols;
  const float mean = means[blockIdx.x], rstd = rstds[blockIdx.x];
  float sum_g = 0.f, sum_gh = 0.f;
  for (int col = threadIdx.x; col < cols; col += blockDim.x) {
    const float g = dy[start + col] * (weight ? weight[col] : 1.f);
    sum_g += g;
    sum_gh += g * (x[start + col] - mean) * rstd;
  }
  sum_g = block_sum(sum_g);
  sum_gh = block_sum(sum_gh);
  for (int col = threadIdx.x; col < cols; col += blockDim.x) {
    const float h = (x[start + col] - mean) * rstd, g = dy[start + col] * (weight ? weight[col] : 1.f);
    dx[start + col] = rstd * (g - (sum_g + h * sum_gh) / cols);
    if (dweight) atomicAdd(dweight + col, dy[start + col] * h);
    if (dbias) atomicAdd(dbias + col, dy[start + col]);
  }
}
