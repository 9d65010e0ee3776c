// libcudart for a machine whose cards can be asked about, and can run nothing.
//
// CUDA_VERSION is such as 12090. No CUDA header is included, since PyTorch may need the runtime
// of another major release than the toolkit's.

#include <dlfcn.h>

#include "cards.h"

static __thread int last_error, current_device;

static int noted(int status) {
  if (status != SUCCESS) last_error = status;
  return status;
}

// Every function that is not defined here leads to this one.
__attribute__((visibility("hidden"))) int refuse(void) { return noted(NOT_SUPPORTED); }

int cudaPeekAtLastError(void) { return last_error; }

int cudaGetLastError(void) {
  int status = last_error;
  last_error = SUCCESS;
  return status;
}

const char* cudaGetErrorName(int status) {
  switch (status) {
    case SUCCESS:
      return "cudaSuccess";
    case NO_DEVICE:
      return "cudaErrorNoDevice";
    case INVALID_DEVICE:
      return "cudaErrorInvalidDevice";
    case NOT_SUPPORTED:
      return "cudaErrorNotSupported";
    default:
      return "unrecognized error code";
  }
}

const char* cudaGetErrorString(int status) {
  switch (status) {
    case SUCCESS:
      return "no error";
    case NO_DEVICE:
      return "no CUDA-capable device is detected";
    case INVALID_DEVICE:
      return "invalid device ordinal";
    case NOT_SUPPORTED:
      return "operation not supported by kernel-matrix's stand-in for CUDA";
    default:
      return "unrecognized error code";
  }
}

int cudaRuntimeGetVersion(int* version) {
  *version = CUDA_VERSION;
  return SUCCESS;
}

int cudaDriverGetVersion(int* version) { return cudaRuntimeGetVersion(version); }

int cudaGetDeviceCount(int* count) { return noted(count_cards(count)); }

int cudaGetDevice(int* device) {
  struct card card;
  *device = current_device;
  return noted(find_card(current_device, &card));
}

int cudaSetDevice(int device) {
  struct card card;
  int status = find_card(device, &card);
  if (status == SUCCESS) current_device = device;
  return noted(status);
}

int cudaDeviceGetAttribute(int* value, int attribute, int device) {
  return noted(card_attribute(value, attribute, device));
}

// cudaDeviceProp, as far as it is filled in.
struct properties {
  char name[256], identifiers[32];
  size_t total_global_memory, shared_memory_per_block;
  int registers_per_block, warp_size;
  size_t memory_pitch;
  int threads_per_block, block_size[3], grid_size[3];
  size_t constant_memory;
  int major, minor;
  size_t texture_alignments[2];
#if CUDA_VERSION < 13000
  int device_overlap, multiprocessors;
  char unset[232];
  int threads_per_multiprocessor;
  char rest[404];
#else
  int multiprocessors;
  char unset[216];
  int threads_per_multiprocessor;
  char rest[400];
#endif
};

int cudaGetDeviceProperties(struct properties* properties, int device) {
  struct card card;
  int status = find_card(device, &card);
  if (status != SUCCESS) return noted(status);
  *properties = (struct properties){
      .total_global_memory = MEMORY_BYTES,
      .shared_memory_per_block = SHARED_BYTES,
      .registers_per_block = REGISTERS,
      .warp_size = card.warp_size,
      .threads_per_block = THREADS_PER_BLOCK,
      .block_size = {1024, 1024, 64},
      .grid_size = {0x7fffffff, 65535, 65535},
      .constant_memory = 64 << 10,
      .major = card.major,
      .minor = card.minor,
      .multiprocessors = MULTIPROCESSORS,
      .threads_per_multiprocessor = THREADS_PER_MULTIPROCESSOR,
  };
  strcpy(properties->name, card.name);
  return SUCCESS;
}

#if CUDA_VERSION < 13000
int cudaGetDeviceProperties_v2(struct properties* properties, int device) {
  return cudaGetDeviceProperties(properties, device);
}
#endif

// PyTorch reaches the driver through these.
int cudaGetDriverEntryPoint(const char* name, void** function, unsigned long long flags,
                            int* result) {
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY);
  *function = driver ? dlsym(driver, name) : NULL;
  if (result) *result = *function == NULL;
  return SUCCESS;
}

#if CUDA_VERSION >= 12050
int cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned version,
                                     unsigned long long flags, int* result) {
  return cudaGetDriverEntryPoint(name, function, flags, result);
}
#endif

// A library calls these as it is loaded and unloaded.
void** __cudaRegisterFatBinary(void* code) {
  static void* handle;
  return &handle;
}
void __cudaRegisterFatBinaryEnd(void) {}
void __cudaUnregisterFatBinary(void) {}
void __cudaRegisterFunction(void) {}
void __cudaRegisterVar(void) {}
void __cudaRegisterHostVar(void) {}
void __cudaRegisterManagedVar(void) {}
void __cudaRegisterUnifiedTable(void) {}
