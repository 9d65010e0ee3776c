// What `linked_kernel.cu` uses.

__device__ unsigned called_back(unsigned value);

template <int N>
__device__ __noinline__ unsigned in_both(unsigned value) {
  return value * N + 1;
}

static __device__ __noinline__ unsigned own(unsigned value) { return "library"[value % 7]; }

__device__ unsigned table[4] = {2, 3, 5, 7};
__constant__ unsigned factor = 1000;
__device__ unsigned (*chosen)(unsigned) = own;

__device__ unsigned exchange(unsigned value) {
  __shared__ unsigned values[128];
  values[threadIdx.x] = called_back(value) + in_both<3>(own(value));
  __syncthreads();
  return values[threadIdx.x ^ 33];
}
