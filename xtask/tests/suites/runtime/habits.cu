// One right way to get a kernel's result, and ways that are wrong whatever the program returns.
#include <cuda_runtime.h>

#include <cstring>

__global__ void mark(int* values) { values[threadIdx.x] = 7; }

int main(int, char** arguments) {
  const auto is = [&](const char* habit) { return strcmp(arguments[1], habit) == 0; };
  if (is("hides_the_card")) return cudaFree(nullptr) != cudaErrorNoDevice;
  int *device, *managed, *pinned;
  cudaMalloc(&device, 4);
  cudaMallocManaged(&managed, 4);
  cudaMallocHost(&pinned, 4);
  *managed = *pinned = 0;
  if (is("uses_what_it_freed")) cudaFree(device);
  mark<<<1, 1>>>(device);
  cudaMemcpyAsync(pinned, device, 4, cudaMemcpyDeviceToHost);
  mark<<<1, is("overruns_unawaited") ? 2 : 1>>>(managed);

  cudaSetDevice(0);
  if (is("reads_managed_early")) return *managed != 7;
  if (is("reads_pinned_early")) return *pinned != 7;
  if (is("follows_a_device_pointer")) return *device != 7;
  if (is("waits")) return cudaDeviceSynchronize() != cudaSuccess || *managed + *pinned != 14;
  cudaStream_t stream;
  cudaStreamCreate(&stream);
  cudaStreamDestroy(stream);
  if (is("uses_a_destroyed_stream")) mark<<<1, 1, 0, stream>>>(device);
  cudaIpcMemHandle_t handle;
  if (is("asks_for_another_process")) cudaIpcGetMemHandle(&handle, device);
  return 0;
}
