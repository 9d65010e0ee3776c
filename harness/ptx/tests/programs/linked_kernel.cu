// With `linked_library.cu`, code that is compiled with `-rdc`. Each has private names of the
// other's.

extern __device__ unsigned table[4];
extern __constant__ unsigned factor;
extern __device__ unsigned (*chosen)(unsigned);
__device__ unsigned exchange(unsigned value);

template <int N>
__device__ __noinline__ unsigned in_both(unsigned value) {
  return value * N + 1;
}

static __device__ __noinline__ unsigned own(unsigned value) { return "kernel"[value % 6]; }

__device__ unsigned called_back(unsigned value) { return own(value) + in_both<3>(value); }

extern "C" __global__ void linked(const unsigned long long* in, unsigned long long* out) {
  const unsigned at = blockDim.x * blockIdx.x + threadIdx.x, value = in[at];
  out[at] = exchange(value) + table[value % 4] * factor + chosen(value) + own(value);
}
