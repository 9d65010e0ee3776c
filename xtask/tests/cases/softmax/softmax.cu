// One block a row. Its threads are a power of two, and have a shared float each.
template <typename T>
__global__ void softmax(const T* x, T* y, int columns) {
  extern __shared__ float partial[];
  const int t = threadIdx.x;
  x += blockIdx.x * columns;
  y += blockIdx.x * columns;

  float sum = 0;
  for (int i = t; i < columns; i += blockDim.x) sum += expf(x[i]);
  partial[t] = sum;
  for (int half = blockDim.x / 2; half > 0; half /= 2) {
    __syncthreads();
    if (t < half) partial[t] += partial[t + half];
  }
  __syncthreads();
  for (int i = t; i < columns; i += blockDim.x) y[i] = expf(x[i]) / partial[0];
}

template __global__ void softmax<float>(const float*, float*, int);
