// Prints what comes of a device link, cooperative launches, clusters, tensor maps and textures. The
// emulated GPU has to print what a real card did:
//
//   nvcc -arch=sm_90 -rdc=true features*.cu -lcuda -o features && ./features > features.txt
#include <cooperative_groups.h>
#include <cuda.h>

#include <cstdio>

#define ASK(call) printf("%s: %d\n", #call, static_cast<int>(call))

namespace cg = cooperative_groups;

extern __constant__ int gain;
__device__ int amplify(int value);

__global__ void linked() { printf("thread %d has %d\n", threadIdx.x, amplify(threadIdx.x)); }

__global__ void whole_grid(int* values) {
  values[blockIdx.x] = 10 + blockIdx.x;
  cg::this_grid().sync();
  if (blockIdx.x == 0) printf("the last block has %d\n", values[gridDim.x - 1]);
}

__global__ void clustered() {
  __shared__ int own;
  const auto cluster = cg::this_cluster();
  own = blockIdx.x;
  cluster.sync();
  const int* last = cluster.map_shared_rank(&own, cluster.num_blocks() - 1);
  if (blockIdx.x == 0) printf("its cluster ends with block %d\n", *last);
  cluster.sync();
}

__global__ void store_tile(const __grid_constant__ CUtensorMap map) {
  __shared__ __align__(128) float tile[8];
  for (int at = 0; at < 8; ++at) tile[at] = -1 - at;
  asm volatile(
      "fence.proxy.async;"
      "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {4, 1}], [%1];"
      "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::"l"(&map),
      "r"(static_cast<unsigned>(__cvta_generic_to_shared(tile)))
      : "memory");
}

enum Lookup { kIndex, kLine, kPlane, kVolume, kLayers };

__global__ void sample(cudaTextureObject_t texture, Lookup lookup) {
  const float x = 3.25f * threadIdx.x - 1, y = 1.5f;
  const float value = lookup == kIndex    ? tex1Dfetch<float>(texture, 13 * threadIdx.x)
                      : lookup == kLine   ? tex1D<float>(texture, x)
                      : lookup == kPlane  ? tex2D<float>(texture, x, y)
                      : lookup == kVolume ? tex3D<float>(texture, x, y, 1.5f)
                                          : tex2DLayered<float>(texture, x, y, 1);
  printf(" %g", value);
}

float host[32], *device;

cudaError_t launch_clusters(unsigned blocks, unsigned each) {
  cudaLaunchAttribute size = {cudaLaunchAttributeClusterDimension};
  size.val.clusterDim = {each, 1, 1};
  const cudaLaunchConfig_t configuration = {blocks, 1, 0, nullptr, &size, 1};
  const cudaError_t error = cudaLaunchKernelEx(&configuration, clustered);
  cudaDeviceSynchronize();
  return error;
}

CUresult encode(CUtensorMap* map, float* start, cuuint64_t stride, cuuint32_t width,
                CUtensorMapSwizzle swizzle = CU_TENSOR_MAP_SWIZZLE_NONE) {
  const cuuint64_t sizes[] = {8, 4};
  const cuuint32_t tile[] = {width, 2}, steps[] = {1, 1};
  return cuTensorMapEncodeTiled(map, CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 2, start, sizes, &stride,
                                tile, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
                                CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

cudaError_t show(const cudaResourceDesc& resource, Lookup lookup, bool interpolates = true,
                 bool scales = false) {
  cudaTextureDesc sampler = {};
  sampler.filterMode = interpolates ? cudaFilterModeLinear : cudaFilterModePoint;
  sampler.readMode = scales ? cudaReadModeNormalizedFloat : cudaReadModeElementType;
  cudaTextureObject_t texture;
  const cudaError_t error = cudaCreateTextureObject(&texture, &resource, &sampler, nullptr);
  if (error != cudaSuccess) return error;
  sample<<<1, 4>>>(texture, lookup);
  cudaDeviceSynchronize();
  printf("\n");
  return cudaDestroyTextureObject(texture);
}

void textures() {
  const cudaChannelFormatDesc floats = cudaCreateChannelDesc<float>();
  cudaResourceDesc memory = {cudaResourceTypeLinear};
  memory.res.linear = {device, floats, sizeof host};
  ASK(show(memory, kIndex, false));
  ASK(show(memory, kIndex, false, true));
  memory.res.linear.devPtr = device + 1;
  ASK(show(memory, kIndex, false));
  memory.resType = cudaResourceTypePitch2D;
  memory.res.pitch2D = {device, floats, 6, 4, 32};
  ASK(show(memory, kPlane));
  memory.res.pitch2D.pitchInBytes = 24;
  ASK(show(memory, kPlane));
  memory.res.pitch2D = {device, cudaCreateChannelDesc<int>(), 6, 4, 32};
  ASK(show(memory, kPlane));
  ASK(show(memory, kPlane, false, true));

  cudaResourceDesc resource = {cudaResourceTypeArray};
  cudaArray_t& array = resource.res.array.array;
  const cudaChannelFormatDesc three = {32, 32, 32, 0, cudaChannelFormatKindFloat};
  ASK(cudaMallocArray(&array, &three, 8));
  for (int height : {0, 1, 4}) {
    ASK(cudaMallocArray(&array, &floats, 8, height));
    ASK(cudaMemcpy2DToArray(array, 0, 0, host, 32, 32, height ? height : 1, cudaMemcpyDefault));
    ASK(cudaMemcpy2DToArray(array, 4, 0, host, 32, 32, 1, cudaMemcpyDefault));
    ASK(show(resource, height > 1 ? kPlane : kLine));
    float back = 0;
    ASK(cudaMemcpy2DFromArray(&back, 4, array, 12, height / 2, 4, 1, cudaMemcpyDeviceToHost));
    ASK(back);
    ASK(cudaFreeArray(array));
  }
  for (int flags : {cudaArrayDefault, cudaArrayLayered}) {
    cudaMemcpy3DParms copy = {};
    copy.extent = make_cudaExtent(5, 3, 2);
    ASK(cudaMalloc3DArray(&array, &floats, copy.extent, flags));
    copy.srcPtr = make_cudaPitchedPtr(host, 20, 5, 3);
    copy.dstArray = array;
    copy.kind = cudaMemcpyHostToDevice;
    ASK(cudaMemcpy3D(&copy));
    ASK(show(resource, flags ? kLayers : kVolume));
    ASK(cudaFreeArray(array));
  }
}

int main() {
  const int seven = 7;
  ASK(cudaMemcpyToSymbol(gain, &seven, sizeof seven));
  linked<<<1, 3>>>();
  ASK(cudaDeviceSynchronize());

  cudaMalloc(&device, sizeof host);
  void* arguments[] = {&device};
  cudaLaunchCooperativeKernel(reinterpret_cast<void*>(whole_grid), 5, 1, arguments);
  ASK(cudaDeviceSynchronize());

  ASK(launch_clusters(8, 4));
  ASK(launch_clusters(9, 4));
  ASK(launch_clusters(16, 16));
  ASK(cudaFuncSetAttribute(clustered, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
  ASK(launch_clusters(16, 16));

  for (int at = 0; at < 32; ++at) host[at] = at * at;
  cudaMemcpy(device, host, sizeof host, cudaMemcpyDefault);
  textures();

  CUtensorMap map;
  ASK(encode(&map, device + 1, 32, 4));
  ASK(encode(&map, device, 40, 4));
  ASK(encode(&map, device, 32, 3));
  ASK(encode(&map, device, 32, 260));
  ASK(encode(&map, device, 32, 16, CU_TENSOR_MAP_SWIZZLE_32B));
  ASK(encode(&map, device, 32, 4));
  store_tile<<<1, 1>>>(map);
  ASK(cudaMemcpy(host, device, sizeof host, cudaMemcpyDefault));
  for (const float value : host) printf(" %g", value);
  printf("\n");
}
