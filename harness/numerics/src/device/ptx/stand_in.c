// Takes the place of the CUDA runtime beside a cell's launchers, and hands each call to the PTX
// executor. It is compiled with the cell's own headers, so the runtime's structs are that
// release's.
#include <cuda_runtime_api.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// `Executor` in runtime.rs. Each call returns zero unless the case has been stopped.
typedef struct {
  const void* context;
  int capability;
  int shared_per_block;
  int shared_per_multiprocessor;
  void (*registered)(const void*, const void* unit, const void* host, const char* name, int kernel);
  int (*unsupported)(const void*, const char* what);
  int (*wait)(const void*);
  int (*describe)(const void*, const void* kernel, size_t* shared, size_t* dynamic, int* threads);
  int (*allow_shared)(const void*, const void* kernel, size_t bytes);
  int (*launch)(const void*, const void* kernel, const dim3* grid, const dim3* block, size_t shared,
                void** arguments, void* stream);
  int (*copy)(const void*, void* to, const void* from, size_t bytes, void* stream);
  int (*fill)(const void*, void* to, int byte, size_t bytes, void* stream);
  int (*allocate)(const void*, void** address, size_t bytes);
  int (*release)(const void*, void* address);
  int (*locate)(const void*, const void* variable, void** address);
} Executor;

// Few, so that small cases take the loops that stride over a grid.
enum { kMultiprocessors = 4, kThreadsPerMultiprocessor = 2048, kDefaultShared = 48 * 1024 };

typedef struct Registration {
  struct Registration* next;
  const void *unit, *host;
  const char* name;
  int kernel;
} Registration;

typedef struct Configuration {
  struct Configuration* outer;
  dim3 grid, block;
  size_t shared;
  cudaStream_t stream;
} Configuration;

static Executor executor;
static Registration* registrations;
static _Thread_local Configuration* configurations;

#define CALL(function, ...) \
  (executor.function(executor.context, ##__VA_ARGS__) ? cudaErrorLaunchFailure : cudaSuccess)

static cudaError_t unsupported(const char* function, int argument) {
  char what[96];
  snprintf(what, sizeof what, "%s(%d)", function, argument);
  return CALL(unsupported, what);
}

// Libraries register their kernels as they load, which is before this can be called.
void km_ptx_connect(const Executor* given) {
  executor = *given;
  for (const Registration* r = registrations; r; r = r->next) {
    executor.registered(executor.context, r->unit, r->host, r->name, r->kernel);
  }
}

static void remember(void** unit, const void* host, const char* name, int kernel) {
  Registration* registration = malloc(sizeof *registration);
  *registration = (Registration){registrations, unit, host, name, kernel};
  registrations = registration;
}

void** __cudaRegisterFatBinary(void* image) { return image; }
void __cudaRegisterFatBinaryEnd(void** unit) {}
void __cudaUnregisterFatBinary(void** unit) {}
char __cudaInitModule(void** unit) { return 1; }

void __cudaRegisterFunction(void** unit, const char* host, char* device, const char* name, ...) {
  remember(unit, host, name, 1);
}

void __cudaRegisterVar(void** unit, char* host, char* device, const char* name, ...) {
  remember(unit, host, name, 0);
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
  Configuration* configuration = malloc(sizeof *configuration);
  *configuration = (Configuration){configurations, grid, block, shared, stream};
  configurations = configuration;
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, void* stream) {
  Configuration* top = configurations;
  if (!top) return cudaErrorMissingConfiguration;
  *grid = top->grid, *block = top->block, *shared = top->shared;
  *(cudaStream_t*)stream = top->stream;
  configurations = top->outer;
  free(top);
  return cudaSuccess;
}

cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                             size_t shared, cudaStream_t stream) {
  return CALL(launch, kernel, &grid, &block, shared, arguments, stream);
}

// From CUDA 13, <<<>>> goes through these two.
cudaError_t __cudaGetKernel(const void** handle, const void* kernel) {
  *handle = kernel;
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                               size_t shared, cudaStream_t stream) {
  return CALL(launch, kernel, &grid, &block, shared, arguments, stream);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* c, const void* kernel, void** arguments) {
  for (unsigned i = 0; i < c->numAttrs; ++i) {
    const cudaLaunchAttributeID id = c->attrs[i].id;
    // These allow launches to overlap, and running one after the other is among the outcomes.
    if (id != cudaLaunchAttributeIgnore && id != cudaLaunchAttributePriority &&
        id != cudaLaunchAttributeProgrammaticStreamSerialization) {
      return unsupported("cudaLaunchAttributeID", id);
    }
  }
  return CALL(launch, kernel, &c->gridDim, &c->blockDim, c->dynamicSmemBytes, arguments, c->stream);
}

cudaError_t cudaFuncSetAttribute(const void* kernel, enum cudaFuncAttribute which, int value) {
  if (which == cudaFuncAttributePreferredSharedMemoryCarveout) return cudaSuccess;
  if (which != cudaFuncAttributeMaxDynamicSharedMemorySize) return unsupported(__func__, which);
  return CALL(allow_shared, kernel, value);
}

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes* a, const void* kernel) {
  size_t dynamic = 0;
  memset(a, 0, sizeof *a);
  const cudaError_t status =
      CALL(describe, kernel, &a->sharedSizeBytes, &dynamic, &a->maxThreadsPerBlock);
  a->maxDynamicSharedSizeBytes = (int)dynamic;
  a->ptxVersion = a->binaryVersion = executor.capability;
  // PTX has no register limit. This many let a multiprocessor hold all its threads.
  a->numRegs = 32;
  return status;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* kernel,
                                                                   int threads, size_t dynamic,
                                                                   unsigned flags) {
  struct cudaFuncAttributes a;
  const cudaError_t status = cudaFuncGetAttributes(&a, kernel);
  const int by_threads = kThreadsPerMultiprocessor / (threads > 64 ? threads : 64);
  const int by_shared = executor.shared_per_multiprocessor / (a.sharedSizeBytes + dynamic + 1024);
  *blocks = by_threads < by_shared ? by_threads : by_shared;
  return status;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* kernel,
                                                          int threads, size_t dynamic) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, kernel, threads, dynamic,
                                                                0);
}

cudaError_t cudaDeviceGetAttribute(int* value, enum cudaDeviceAttr which, int device) {
  const int known[][2] = {
      {cudaDevAttrComputeCapabilityMajor, executor.capability / 10},
      {cudaDevAttrComputeCapabilityMinor, executor.capability % 10},
      {cudaDevAttrMultiProcessorCount, kMultiprocessors},
      {cudaDevAttrWarpSize, 32},
      {cudaDevAttrMaxThreadsPerBlock, 1024},
      {cudaDevAttrMaxThreadsPerMultiProcessor, kThreadsPerMultiprocessor},
      {cudaDevAttrMaxSharedMemoryPerBlock, kDefaultShared},
      {cudaDevAttrMaxSharedMemoryPerBlockOptin, executor.shared_per_block},
      {cudaDevAttrMaxSharedMemoryPerMultiprocessor, executor.shared_per_multiprocessor},
  };
  for (size_t i = 0; i < sizeof known / sizeof *known; ++i) {
    if (known[i][0] == (int)which) return *value = known[i][1], cudaSuccess;
  }
  return unsupported(__func__, which);
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, enum cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return CALL(copy, to, from, bytes, stream);
}

cudaError_t cudaMemcpyToSymbolAsync(const void* variable, const void* from, size_t bytes,
                                    size_t offset, enum cudaMemcpyKind kind, cudaStream_t stream) {
  void* to;
  const cudaError_t status = CALL(locate, variable, &to);
  return status ? status : CALL(copy, (char*)to + offset, from, bytes, stream);
}

cudaError_t cudaMemsetAsync(void* to, int byte, size_t bytes, cudaStream_t stream) {
  return CALL(fill, to, byte, bytes, stream);
}

cudaError_t cudaMallocAsync(void** address, size_t bytes, cudaStream_t stream) {
  return CALL(allocate, address, bytes);
}

cudaError_t cudaFreeAsync(void* address, cudaStream_t stream) { return CALL(release, address); }

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus* status) {
  return *status = cudaStreamCaptureStatusNone, cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) { return *device = 0, cudaSuccess; }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return CALL(wait); }
cudaError_t cudaDeviceSynchronize(void) { return CALL(wait); }
cudaError_t cudaGetLastError(void) { return CALL(wait); }
cudaError_t cudaPeekAtLastError(void) { return CALL(wait); }

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaSuccess ? "no error" : "the PTX executor stopped";
}
