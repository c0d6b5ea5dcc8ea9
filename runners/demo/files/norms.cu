// LayerNorm and RMSNorm. One block works on each row.
#include <cuda_fp16.h>

__device__ float warp_sum(float value) {
  for (int offset = 16; offset > 0; offset /= 2) value += __shfl_xor_sync(0xffffffff, value, offset);
  return value;
}

__device__ float block_sum(float value) {
  __shared__ float partial[32];
  value = warp_sum(value);
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = value;
  __syncthreads();
  float total = 0.f;
  for (int warp = 0; warp < blockDim.x / 32; ++warp) total += partial[warp];
  __syncthreads();
  return total;
}

// RMSNorm is LayerNorm with a mean of zero, and passes a null `mean`.
template <class T>
__global__ void forward(const T* x, const T* weight, const T* bias, T* y, float* mean, float* rstd, int cols,
                        float eps) {
  const int row = blockIdx.x;
  x += row * cols;
  y += row * cols;
  float center = 0.f;
  if (mean) {
    for (int col = threadIdx.x; col < cols; col += blockDim.x) center += float(x[col]);
    center = block_sum(center) / cols;
  }
  float squares = 0.f;
  for (int col = threadIdx.x; col < cols; col += blockDim.x) {
    const float deviation = float(x[col]) - center;
    squares += deviation * deviation;
  }
  const float scale = 1.f / sqrtf(block_sum(squares) / cols + eps);
  if (threadIdx.x == 0) {
    if (mean) mean[row] = center;
    rstd[row] = scale;
  }
  for (int col = threadIdx.x; col < cols; col += blockDim.x)
    y[col] = T((float(x[col]) - center) * scale * float(weight[col]) + (bias ? float(bias[col]) : 0.f));
}

template <class T>
__global__ void input_gradient(const T* x, const T* dy, const T* weight, const float* mean, const float* rstd,
                               T* dx, int cols) {
  const int row = blockIdx.x;
  x += row * cols;
  dy += row * cols;
  dx += row * cols;
  const float center = mean ? mean[row] : 0.f, scale = rstd[row];
  float sum_g = 0.f, sum_gh = 0.f;
  for (int col = threadIdx.x; col < cols; col += blockDim.x) {
    const float g = float(dy[col]) * float(weight[col]);
    sum_g += g;
    sum_gh += g * (float(x[col]) - center) * scale;
  }
  sum_g = block_sum(sum_g);
  sum_gh = block_sum(sum_gh);
  for (int col = threadIdx.x; col < cols; col += blockDim.x) {
    const float g = float(dy[col]) * float(weight[col]), h = (float(x[col]) - center) * scale;
    dx[col] = T(scale * (g - ((mean ? sum_g : 0.f) + h * sum_gh) / cols));
  }
}

// One thread works on each column.
template <class T>
__global__ void parameter_gradients(const T* x, const T* dy, const float* mean, const float* rstd, T* dweight,
                                    T* dbias, int rows, int cols) {
  const int col = blockIdx.x * blockDim.x + threadIdx.x;
  if (col >= cols) return;
  float weight_sum = 0.f, bias_sum = 0.f;
  for (int row = 0; row < rows; ++row) {
    const float gradient = float(dy[row * cols + col]);
    weight_sum += gradient * (float(x[row * cols + col]) - (mean ? mean[row] : 0.f)) * rstd[row];
    bias_sum += gradient;
  }
  dweight[col] = T(weight_sum);
  if (dbias) dbias[col] = T(bias_sum);
}
