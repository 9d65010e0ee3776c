// Prints what the CUDA runtime answers to many calls, right and wrong. The emulated GPU has to
// print what a real card did, with each major release of CUDA:
//
//   nvcc -arch=sm_90 calls.cu -lcuda -o calls && ./calls > answers-13.txt
#include <cuda.h>
#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <thread>

#define ASK(call) printf("%s: %s\n", #call, cudaGetErrorName(call))
#define SHOW(value) printf("%s: %lld\n", #value, (long long)(value))

__constant__ int gains[4] = {1, 2, 3, 4};
__device__ int total;
__managed__ int counter = 5;

__global__ void add(int* values, int amount) { values[threadIdx.x] += amount * gains[1]; }
__global__ void count() { total = ++counter; }
__global__ void __launch_bounds__(128) bounded() {}
__global__ void tiled(int* out) {
  __shared__ int tile[1024];
  tile[threadIdx.x] = threadIdx.x;
  __syncthreads();
  *out = tile[1];
}
__global__ void stray(int* values) { values[1LL << 32] = 1; }

int *device, *pinned, host[64];
cudaStream_t stream, other, blocking;
cudaEvent_t event, later;
cudaGraph_t graph;
cudaGraphExec_t executable;

int first(const int* values) {
  int value = -1;
  cudaMemcpy(&value, values, sizeof value, cudaMemcpyDefault);
  return value;
}

void card() {
  cudaDeviceProp p;
  ASK(cudaGetDeviceProperties(&p, 0));
  SHOW(p.major * 10 + p.minor);
  SHOW(p.sharedMemPerBlock);
  SHOW(p.maxGridSize[1]);
  SHOW(p.totalConstMem);
  SHOW(p.maxTexture2DLinear[2]);
  SHOW(p.surfaceAlignment);
  SHOW(p.maxThreadsPerMultiProcessor);
  SHOW(p.sharedMemPerMultiprocessor);
  SHOW(p.sharedMemPerBlockOptin);
  SHOW(p.maxBlocksPerMultiProcessor);
  SHOW(p.reservedSharedMemPerBlock);
  SHOW(p.clusterLaunch);
  // The others differ between cards of one architecture, or between machines.
  const int ranges[][2] = {{1, 12},  {14, 15}, {18, 19}, {21, 31},   {39, 39},  {41, 43},
                           {45, 49}, {51, 83}, {97, 97}, {106, 106}, {111, 111}};
  for (const auto& range : ranges) {
    for (int attribute = range[0], value; attribute <= range[1]; ++attribute) {
      cudaDeviceGetAttribute(&value, (cudaDeviceAttr)attribute, 0);
      printf("attribute %d: %d\n", attribute, value);
    }
  }
  int least, greatest;
  ASK(cudaDeviceGetStreamPriorityRange(&least, &greatest));
  SHOW(greatest);
  size_t limit;
  ASK(cudaDeviceGetLimit(&limit, cudaLimitMallocHeapSize));
  SHOW(limit);
  ASK(cudaDeviceGetAttribute(&least, (cudaDeviceAttr)9999, 0));
  ASK(cudaSetDevice(7));
  ASK(cudaPeekAtLastError());
  ASK(cudaGetLastError());
  ASK(cudaGetLastError());
  for (int error :
       {1,   2,   9,   12,  13,  21,  52,  98,  100, 101, 209, 215, 301, 400, 401, 500, 600, 700,
        710, 712, 713, 716, 719, 720, 801, 900, 901, 902, 903, 904, 905, 906, 907, 908, 910, 999}) {
    printf("%s: %s\n", cudaGetErrorName((cudaError_t)error),
           cudaGetErrorString((cudaError_t)error));
  }
}

void memory() {
  void* none = host;
  ASK(cudaMalloc(&none, 0));
  SHOW(none == nullptr);
  ASK(cudaMalloc(&none, 1ULL << 50));
  ASK(cudaMalloc(&device, sizeof host));
  ASK(cudaMallocHost(&pinned, sizeof host));
  ASK(cudaMemset(device, 1, sizeof host));
  SHOW(first(device));
  ASK(cudaMemset(host, 0, 4));
  ASK(cudaMemset(pinned, 0, sizeof host));
  ASK(cudaMemcpy(host, host + 8, 4, cudaMemcpyHostToDevice));
  ASK(cudaMemcpy(host, host + 8, 4, cudaMemcpyDeviceToHost));
  ASK(cudaMemcpy(host, device, 4, cudaMemcpyDeviceToDevice));
  ASK(cudaMemcpy(device, host, 4, cudaMemcpyDeviceToHost));
  ASK(cudaMemcpy(device, device + 8, 4, cudaMemcpyHostToDevice));
  ASK(cudaMemcpy(device, device + 8, 4, cudaMemcpyDeviceToHost));
  ASK(cudaMemcpy(host, device, 4, cudaMemcpyHostToHost));
  ASK(cudaMemcpy(pinned, device, 4, cudaMemcpyDeviceToDevice));
  ASK(cudaMemcpy(host, device, 4, (cudaMemcpyKind)9));
  ASK(cudaMemcpy(nullptr, device, 4, cudaMemcpyDeviceToHost));
  ASK(cudaMemcpy(nullptr, nullptr, 0, cudaMemcpyDeviceToHost));
  ASK(cudaMemcpy(host, device + 1, sizeof host, cudaMemcpyDeviceToHost));
  ASK(cudaMemset(device + 1, 0, sizeof host));
  ASK(cudaFree(device + 1));
  ASK(cudaFree(pinned));
  ASK(cudaFreeHost(device));
  ASK(cudaFree(nullptr));

  int* rows;
  size_t pitch;
  ASK(cudaMallocPitch(&rows, &pitch, 12, 3));
  SHOW(pitch);
  for (int i = 0; i < 64; ++i) host[i] = i;
  ASK(cudaMemcpy2D(rows, pitch, host, 16, 12, 3, cudaMemcpyHostToDevice));
  SHOW(first(rows + 2 * pitch / 4 + 1));
  ASK(cudaMemcpy2D(rows, pitch, host, 8, 12, 3, cudaMemcpyHostToDevice));
  ASK(cudaFree(rows));
  ASK(cudaFree(rows));

  int *managed, *own = (int*)aligned_alloc(4096, 4096);
  ASK(cudaMallocManaged(&managed, 128));
  ASK(cudaHostRegister(own, 4096, 0));
  ASK(cudaHostRegister(own, 4096, 0));
  cudaGetLastError();
  for (int* values : {managed, own, pinned}) {
    values[0] = 10;
    add<<<1, 1>>>(values, 3);
    ASK(cudaDeviceSynchronize());
    SHOW(values[0]);
  }
  for (int* values : {managed, own, pinned, device, host}) {
    cudaPointerAttributes attributes;
    ASK(cudaPointerGetAttributes(&attributes, values + 1));
    SHOW(attributes.type);
    SHOW(attributes.devicePointer == values + 1);
  }
  ASK(cudaHostUnregister(own));
  ASK(cudaHostUnregister(own));
  ASK(cudaHostGetDevicePointer(&none, own, 0));
  ASK(cudaFree(managed));
}

void symbols() {
  size_t size;
  int value = 7;
  ASK(cudaGetSymbolSize(&size, gains));
  SHOW(size);
  ASK(cudaMemcpyToSymbol(gains, &value, 4, 4));
  ASK(cudaMemcpyToSymbol(gains, &value, 4, 16));
  ASK(cudaMemcpyToSymbol(gains, &value, 4, 0, cudaMemcpyDeviceToHost));
  ASK(cudaMemcpyToSymbol((const void*)host, &value, 4));
  cudaMemset(device, 0, sizeof host);
  add<<<1, 32>>>(device, 2);
  SHOW(first(device));
  counter += 10;
  count<<<1, 1>>>();
  ASK(cudaMemcpyFromSymbol(&value, total, 4));
  SHOW(value);
  SHOW(counter);
}

void launches() {
  cudaGetLastError();
  ASK((bounded<<<0, 1>>>(), cudaGetLastError()));
  ASK((bounded<<<1, 2048>>>(), cudaGetLastError()));
  ASK((bounded<<<1, 256>>>(), cudaGetLastError()));
  ASK((bounded<<<dim3(1, 65536), 1>>>(), cudaGetLastError()));
  ASK((tiled<<<1, 32, 46 << 10>>>(device), cudaGetLastError()));
  ASK(cudaFuncSetAttribute(tiled, cudaFuncAttributeMaxDynamicSharedMemorySize, 224 << 10));
  ASK(cudaFuncSetAttribute(tiled, cudaFuncAttributeMaxDynamicSharedMemorySize, 223 << 10));
  cudaGetLastError();
  ASK((tiled<<<1, 32, 200 << 10>>>(device), cudaGetLastError()));
  ASK(cudaLaunchKernel((void*)host, 1, 1, nullptr, 0, 0));
  cudaFuncAttributes attributes;
  ASK(cudaFuncGetAttributes(&attributes, tiled));
  SHOW(attributes.sharedSizeBytes);
  SHOW(attributes.maxDynamicSharedSizeBytes);
  SHOW(attributes.ptxVersion);
  ASK(cudaFuncGetAttributes(&attributes, bounded));
  SHOW(attributes.maxThreadsPerBlock);
  const int shapes[][2] = {{32, 0}, {100, 0}, {1024, 0}, {64, 20000}, {64, 230000}, {2048, 0}};
  for (const auto& shape : shapes) {
    int blocks = -1;
    ASK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, tiled, shape[0], shape[1]));
    SHOW(blocks);
  }
}

void streams() {
  float time;
  cudaEvent_t untimed;
  ASK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  ASK(cudaStreamCreateWithPriority(&other, cudaStreamNonBlocking, -100));
  ASK(cudaStreamCreate(&blocking));
  ASK(cudaStreamDestroy(0));
  ASK(cudaEventCreate(&event));
  ASK(cudaEventCreate(&later));
  ASK(cudaEventCreateWithFlags(&untimed, cudaEventDisableTiming));
  ASK(cudaEventQuery(event));
  ASK(cudaEventElapsedTime(&time, event, later));
  for (cudaEvent_t one : {event, later, untimed}) cudaEventRecord(one, stream);
  ASK(cudaLaunchHostFunc(stream, [](void* value) { *(int*)value = 77; }, host));
  ASK(cudaStreamSynchronize(stream));
  SHOW(host[0]);
  ASK(cudaEventElapsedTime(&time, event, later));
  ASK(cudaEventElapsedTime(&time, event, untimed));
}

// What a call answers during a capture, and what then becomes of the capture.
#define DURING(on, mode, call)                                         \
  cudaGetLastError();                                                  \
  cudaStreamBeginCapture(on, cudaStreamCaptureMode##mode);             \
  add<<<1, 1, 0, on>>>(device, 1);                                     \
  printf("%s, %s, %s: %s", #on, #mode, #call, cudaGetErrorName(call)); \
  printf(", then %s\n", cudaGetErrorName(cudaStreamEndCapture(on, &graph)))

cudaError_t elsewhere(cudaError_t (*call)()) {
  cudaError_t status;
  std::thread([&] { status = call(); }).join();
  return status;
}

cudaError_t allocate() {
  void* more;
  return cudaMalloc(&more, 4);
}

void illegal_in_captures() {
  void* more;
  cudaStreamCaptureStatus status;
  cudaEvent_t before;
  cudaEventCreate(&before);
  cudaEventRecord(before, other);
  ASK(cudaStreamBeginCapture(0, cudaStreamCaptureModeGlobal));
  ASK(cudaStreamEndCapture(stream, &graph));
  DURING(stream, Global, cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  DURING(stream, Global, cudaStreamSynchronize(stream));
  DURING(stream, Relaxed, cudaStreamQuery(stream));
  DURING(stream, Global, cudaStreamSynchronize(other));
  DURING(stream, Global, cudaStreamQuery(other));
  DURING(stream, Relaxed, cudaStreamSynchronize(other));
  DURING(stream, Global, cudaStreamSynchronize(0));
  DURING(stream, Global, cudaDeviceSynchronize());
  DURING(stream, Relaxed, cudaDeviceSynchronize());
  DURING(stream, Global, allocate());
  DURING(stream, ThreadLocal, allocate());
  DURING(stream, Relaxed, allocate());
  DURING(stream, Global, elsewhere(allocate));
  DURING(stream, ThreadLocal, elsewhere(allocate));
  cudaMalloc(&more, 4);
  DURING(stream, Global, cudaFree(more));
  DURING(stream, Global, cudaFree(nullptr));
  DURING(stream, Global, cudaMallocHost(&more, 4));
  DURING(stream, Global, cudaMallocAsync(&more, 4, other));
  DURING(stream, Global, cudaMemcpy(host, device, 4, cudaMemcpyDeviceToHost));
  DURING(stream, Global, cudaMemcpyToSymbol(total, host, 4));
  DURING(stream, Global, cudaMemset(device, 0, 4));
  DURING(stream, Global, cudaMemcpyAsync(host, device, 4, cudaMemcpyDeviceToHost, stream));
  DURING(stream, Global, cudaMemcpyAsync(device, host, 4, cudaMemcpyHostToDevice, stream));
  DURING(stream, Global, cudaMemcpyAsync(host, device, 4, cudaMemcpyDeviceToHost, other));
  DURING(stream, Global, (bounded<<<1, 1>>>(), cudaGetLastError()));
  DURING(stream, Global, (bounded<<<0, 1, 0, stream>>>(), cudaGetLastError()));
  DURING(blocking, Relaxed, (bounded<<<1, 1>>>(), cudaGetLastError()));
  DURING(blocking, Global, cudaMemcpy(host, device, 4, cudaMemcpyDeviceToHost));
  DURING(blocking, Global, cudaStreamIsCapturing(0, &status));
  DURING(stream, Global, cudaEventQuery(before));
  DURING(stream, Global, cudaEventSynchronize(before));
  DURING(stream, Relaxed, cudaEventSynchronize(before));
  DURING(stream, Global, cudaStreamWaitEvent(stream, before));
  DURING(stream, Global, (cudaEventRecord(event, stream), cudaEventSynchronize(event)));
  DURING(stream, Global, (cudaEventRecord(event, stream), cudaStreamWaitEvent(other, event)));
  DURING(stream, Global,
         (cudaEventRecord(event, stream), cudaStreamWaitEvent(other, event),
          cudaMemsetAsync(device, 0, 4, other)));
  DURING(stream, Global, (allocate(), cudaMemsetAsync(device, 0, 4, stream)));
  DURING(stream, Global, cudaStreamAddCallback(stream, [](auto, auto, auto) {}, nullptr, 0));
  DURING(stream, Global, cudaGraphLaunch(executable, stream));
  DURING(stream, Global, cudaGraphLaunch(executable, other));
  ASK(cudaEventQuery(event));
  ASK(cudaStreamWaitEvent(other, event));
  cudaDeviceSynchronize();
}

void graphs() {
  size_t nodes;
  int* temporary;
  cudaMemset(device, 0, sizeof host);
  cudaDeviceSynchronize();
  pinned[0] = -1;
  ASK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  add<<<1, 1, 0, stream>>>(device, 1);
  cudaEventRecord(event, stream);
  cudaStreamWaitEvent(other, event);
  ASK(cudaMallocAsync(&temporary, 4, other));
  cudaMemcpyAsync(temporary, device, 4, cudaMemcpyDeviceToDevice, other);
  add<<<1, 1, 0, other>>>(temporary, 100);
  cudaMemcpyAsync(pinned, temporary, 4, cudaMemcpyDeviceToHost, other);
  ASK(cudaFreeAsync(temporary, other));
  cudaEventRecord(later, other);
  cudaStreamWaitEvent(stream, later);
  ASK(cudaStreamEndCapture(stream, &graph));
  ASK(cudaGraphGetNodes(graph, nullptr, &nodes));
  SHOW(nodes);
  SHOW(pinned[0]);
  ASK(cudaGraphInstantiate(&executable, graph, 0));
  ASK(cudaGraphDestroy(graph));
  for (int replay = 0; replay < 2; ++replay) {
    ASK(cudaGraphLaunch(executable, stream));
    cudaStreamSynchronize(stream);
    SHOW(pinned[0]);
  }

  // The fill is added last, and has to run first.
  int amount = 2;
  void* arguments[] = {&device, &amount};
  const cudaKernelNodeParams launch = {(void*)add, 1, 1, 0, arguments, nullptr};
  const cudaMemsetParams fill = {device, 0, 1000, 4, 8, 1};
  cudaGraphNode_t kernel_node, fill_node;
  ASK(cudaGraphCreate(&graph, 0));
  ASK(cudaGraphAddKernelNode(&kernel_node, graph, nullptr, 0, &launch));
  ASK(cudaGraphAddMemsetNode(&fill_node, graph, nullptr, 0, &fill));
#if CUDART_VERSION >= 13000
  cudaGraphAddDependencies(graph, &fill_node, &kernel_node, nullptr, 1);
#else
  cudaGraphAddDependencies(graph, &fill_node, &kernel_node, 1);
#endif
  ASK(cudaGraphInstantiate(&executable, graph, 0));
  amount = 3;
  ASK(cudaGraphLaunch(executable, 0));
  SHOW(first(device));
  ASK(cudaGraphExecKernelNodeSetParams(executable, kernel_node, &launch));
  ASK(cudaGraphLaunch(executable, 0));
  SHOW(first(device));
}

void driver() {
  const char* ptx =
      ".version 7.0\n.target sm_80\n.address_size 64\n"
      ".visible .entry put(.param .u64 to) { .reg .b64 %d; ld.param.u64 %d, [to];"
      " st.u32 [%d], 42; ret; }";
  CUmodule module;
  CUfunction function;
  CUdeviceptr memory;
  CUcontext context;
  void* arguments[] = {&memory};
  SHOW(cuCtxGetCurrent(&context));
  SHOW(context != nullptr);
  SHOW(cuMemAlloc(&memory, 0));
  SHOW(cuMemAlloc(&memory, 4));
  SHOW(cuModuleLoadData(&module, ptx));
  SHOW(cuModuleGetFunction(&function, module, "none"));
  SHOW(cuModuleGetFunction(&function, module, "put"));
  SHOW(cuLaunchKernel(function, 0, 1, 1, 1, 1, 1, 0, 0, arguments, nullptr));
  SHOW(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, arguments, nullptr));
  SHOW(first((int*)memory));
  SHOW(cuMemFree(memory));
}

void after_a_fault() {
  stray<<<1, 1>>>(device);
  ASK(cudaDeviceSynchronize());
  ASK(cudaGetLastError());
  ASK(cudaGetLastError());
  ASK(allocate());
  ASK(cudaGetLastError());
  ASK(cudaMemcpy(host, device, 4, cudaMemcpyDeviceToHost));
}

int main() {
  setbuf(stdout, nullptr);
  for (auto part : {card, memory, symbols, launches, streams, graphs, illegal_in_captures, driver,
                    after_a_fault}) {
    part();
  }
}
