// Four kinds of work. Each reads `in`, which holds one float a thread, and writes `out`.

#define KERNEL(name) extern "C" __global__ void name(const float* in, float* out)

__device__ unsigned thread() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ unsigned threads() { return gridDim.x * blockDim.x; }

KERNEL(elementwise) { out[thread()] = (in[thread()] - 0.5f) * 4.0f; }

// Bilinear sampling with a test at each border.
KERNEL(sampling) {
  const int width = 256, height = threads() / width;
  float sum = 0;
#pragma unroll 1
  for (int point = 0; point < 8; ++point) {
    const float x = in[(thread() + point) % threads()] * (width + 8) - 4;
    const float y = thread() / width + point - 4.25f;
    const int left = floorf(x), top = floorf(y);
    for (int corner = 0; corner < 4; ++corner) {
      const int column = left + corner % 2, row = top + corner / 2;
      if (column >= 0 && column < width && row >= 0 && row < height) {
        sum += in[row * width + column] * (1 - fabsf(x - column)) * (1 - fabsf(y - row));
      }
    }
  }
  out[thread()] = sum;
}

// A softmax over each block of 256, with shuffles and barriers.
KERNEL(softmax) {
  __shared__ float sums[8];
  const float own = expf(in[thread()]);
  float sum = own;
  for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_xor_sync(~0u, sum, distance);
  if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = sum;
  __syncthreads();
  sum = 0;
  for (float part : sums) sum += part;
  out[thread()] = own / sum;
}

// The square of each block's 16 by 16 matrix, from shared memory.
KERNEL(tiles) {
  __shared__ float tile[16][16];
  const int row = threadIdx.x / 16, column = threadIdx.x % 16;
  tile[row][column] = in[thread()];
  __syncthreads();
  float sum = 0;
  for (int step = 0; step < 16; ++step) sum += tile[row][step] * tile[step][column];
  out[thread()] = sum;
}
