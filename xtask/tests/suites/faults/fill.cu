__global__ void fill_kernel(int* out) { out[threadIdx.x] = 1; }

__global__ void unused_kernel() {}

extern "C" void fill(int elements, int threads) {
  int* out;
  cudaMalloc(&out, elements * sizeof(int));
  fill_kernel<<<1, threads>>>(out);
  cudaFree(out);
}
