// Correct kernels whose results are compared with a GPU's. Each thread has eight words of noise,
// and eight words of output that start as zeros.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

using u64 = unsigned long long;

__device__ unsigned rank() {
  return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}

template <typename T>
__device__ T* own(T* words) {
  const unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  return words + 8 * (block * blockDim.x * blockDim.y * blockDim.z + rank());
}

#define KERNEL(name, ...) \
  extern "C" __global__ void name(const u64* all_in, u64* all_out, ##__VA_ARGS__)
#define OWN_WORDS              \
  const u64* in = own(all_in); \
  u64* out = own(all_out)

struct Padded {
  signed char tag;
  u64 wide;
  int list[5];
};

__device__ __noinline__ Padded bump(Padded value, const int* index) {
  value.list[*index] += value.tag;
  return value;
}

__device__ __noinline__ unsigned tree(unsigned depth, unsigned* count) {
  unsigned below = 0;
  ++*count;
  return depth < 2 ? depth : tree(depth - 1, &below) * 3 + tree(depth - 2, count) + below;
}

__device__ __noinline__ u64 twice(u64 x) { return 2 * x; }
__device__ __noinline__ u64 mirror(u64 x) { return __brevll(x); }
__device__ u64 (*functions[])(u64) = {twice, mirror};

KERNEL(calls) {
  OWN_WORDS;
  Padded value = {static_cast<signed char>(in[0]), in[1], {1, 2, 3, 4, 5}};
  const int index = static_cast<unsigned>(in[2]) % 5;
  if (in[3] & 1) value = bump(value, &index);
  for (int item : value.list) out[0] = out[0] * 1000 + item + value.wide;
  unsigned count = 0;
  out[1] = tree(in[4] & 7, &count);
  out[2] = count;
  out[3] = functions[in[5] & 1](in[6]);
}

__constant__ short steps[2][3] = {{-1, 2, -3}, {4, -5}};
__device__ int answer = 42;
__device__ const char* words[] = {"one", "three" + 1};
__device__ struct __attribute__((packed)) {
  char before;
  int* pointer;
} packed = {1, &answer};

KERNEL(tables) {
  OWN_WORDS;
  out[0] = steps[in[0] & 1][(in[1] & 15) % 3];
  out[1] = words[in[2] & 1][in[3] & 3];
  out[2] = *packed.pointer;
  unsigned char counts[7] = {};
  for (int word = 0; word < 8; ++word) ++counts[(in[word] & 255) % 7];
  for (int bin = 0; bin < 7; ++bin) out[3] = out[3] * 10 + counts[bin];
}

KERNEL(divergence) {
  OWN_WORDS;
  unsigned value = in[0];
  for (unsigned step = 0; step < (in[1] & 15); ++step) {
    if (value % 7 == 0) continue;
    if (value % 11 == 0) break;
    value = value & 1 ? 3 * value + 1 : value / 2;
  }
  out[0] = value;
  // The two arms meet at different instructions.
  if (in[2] & 1) {
    out[1] = __shfl_xor_sync(~0u, value + 1, 1);
  } else {
    out[2] = __shfl_xor_sync(~0u, value * 5, 1);
  }
  const unsigned members = __ballot_sync(~0u, in[3] & 1);
  if (in[3] & 1) out[3] = __shfl_sync(members, value, __ffs(members) - 1);
  if (in[4] & 1) return;
  out[4] = __ballot_sync(~0u, value & 1);
}

KERNEL(tiles) {
  OWN_WORDS;
  extern __shared__ unsigned shared[];
  const unsigned thread = threadIdx.x, mask = 0xffu << (thread & 24);
  unsigned value = in[0];
  for (unsigned round = 0; round <= thread / 8 % 4; ++round) {
    shared[thread] = value;
    __syncwarp(mask);
    value += shared[thread ^ 5] + __shfl_up_sync(mask, value, 3, 8);
    __syncwarp(mask);
  }
  out[0] = value;
  __syncthreads();
  out[1] = shared[95 - thread] + __syncthreads_count(value & 1);
}

// Barriers in both arms of a branch, which sm_70 and later allow.
KERNEL(arms) {
  OWN_WORDS;
  __shared__ u64 shared[96];
  if (in[0] & 1) {
    shared[threadIdx.x] = in[1];
    asm volatile("barrier.sync 0;" ::: "memory");
    out[0] = shared[95 - threadIdx.x];
  } else {
    shared[threadIdx.x] = in[2] / 3;
    asm volatile("barrier.cta.sync 0;" ::: "memory");
    out[1] = shared[threadIdx.x ^ 1];
  }
}

__device__ int global_lock;

KERNEL(locks) {
  __shared__ int lock;
  __shared__ u64 sum;
  if (threadIdx.x == 0) lock = sum = 0;
  __syncthreads();
  while (atomicCAS(&lock, 0, 1) != 0) {
  }
  __threadfence_block();
  sum += *own(all_in);
  __threadfence_block();
  atomicExch(&lock, 0);
  __syncthreads();
  if (threadIdx.x % 16 != 0) return;
  while (atomicCAS(&global_lock, 0, 1) != 0) __nanosleep(10);
  __threadfence();
  *static_cast<volatile u64*>(all_out) += sum;
  __threadfence();
  atomicExch(&global_lock, 0);
}

__device__ unsigned arrived;

KERNEL(last_block) {
  __shared__ bool last;
  *own(all_out) = *own(all_in) / 3;
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) last = atomicInc(&arrived, gridDim.x - 1) == gridDim.x - 1;
  __syncthreads();
  if (!last) return;
  for (unsigned block = 0; block < gridDim.x; ++block) {
    all_out[8 * threadIdx.x + 1] += __ldcg(all_out + 8 * (block * blockDim.x + threadIdx.x));
  }
}

KERNEL(contention) {
  __shared__ unsigned bins[8];
  __shared__ float largest;
  const unsigned value = *own(all_in);
  if (threadIdx.x < 8) bins[threadIdx.x] = largest = 0;
  __syncthreads();
  atomicAdd(&bins[value % 8], 1);
  int* bits = reinterpret_cast<int*>(&largest);
  for (int old = *bits, guess = ~old; guess != old;) {
    guess = old;
    old = atomicCAS(bits, guess, __float_as_int(fmaxf(__int_as_float(guess), value % 1000)));
  }
  __syncthreads();
  if (threadIdx.x < 8) atomicAdd(all_out + threadIdx.x, bins[threadIdx.x]);
  atomicMax(all_out + 8 + blockIdx.x, static_cast<u64>(largest));
  atomicAdd(reinterpret_cast<float*>(all_out + 12), value % 16);
  atomicAdd(reinterpret_cast<__half*>(all_out + 13) + value % 3, __float2half(1));
}

KERNEL(integers) {
  OWN_WORDS;
  const long long a = in[0], b = static_cast<long long>(in[1]) >> (in[2] & 63) | 1;
  out[0] = a / b;
  out[1] = a % b;
  out[2] = in[3] / 1000003;
  const unsigned __int128 wide = static_cast<unsigned __int128>(in[4]) * in[5] + in[6];
  out[3] = wide >> (in[7] & 127);
  out[4] = static_cast<short>(a) / (static_cast<signed char>(b) | 1);
  out[5] = __byte_perm(a, b, in[3]) + __popcll(a) + __clzll(b);
}

KERNEL(halves) {
  OWN_WORDS;
  const float x = static_cast<short>(in[0]) / 512.0f, y = static_cast<short>(in[1]) / 4096.0f;
  const __half2 a = __floats2half2_rn(x, y), b = __lowhigh2highlow(a);
  const __half2 c = __hfma2(a, b, __hgt2(a, b));
  const __nv_bfloat162 d = __floats2bfloat162_rn(x, y), e = __hmax2(__hmul2(d, d), d);
  out[0] = *reinterpret_cast<const unsigned*>(&c);
  out[1] = *reinterpret_cast<const unsigned*>(&e);
  out[2] = __half2int_rd(__high2half(c));
  out[3] = __half_as_ushort(__double2half(x));
}

KERNEL(packing) {
  OWN_WORDS;
  asm("{ .reg .b16 a, b, c, d; mov.b64 {a, b, c, d}, %1; mov.b64 %0, {d, a, c, b}; }"
      : "=l"(out[0])
      : "l"(in[0]));
  asm("{ .reg .b32 a, b; .reg .b8 w, x, y, z; mov.b64 {a, _}, %1; mov.b32 {w, x, y, z}, a;"
      "mov.b32 b, {z, w, y, x}; mov.b64 %0, {b, a}; }"
      : "=l"(out[1])
      : "l"(in[1]));
  // An instruction that overwrites its own guard.
  asm("{ .reg .pred p, q; setp.lt.s64 p, %1, 0; mov.pred q, 1; @p setp.lt.s64 p|q, %2, 0;"
      "selp.b64 %0, 1, 0, p; @q add.u64 %0, %0, 2; }"
      : "=&l"(out[2])
      : "l"(in[2]), "l"(in[3]));
}

#define SPECIAL(name)                                    \
  [] {                                                   \
    unsigned value;                                      \
    asm volatile("mov.u32 %0, " name ";" : "=r"(value)); \
    return static_cast<u64>(value);                      \
  }()

KERNEL(geometry) {
  u64* out = own(all_out);
  out[0] = threadIdx.x + 100 * threadIdx.y + 10000 * threadIdx.z;
  out[1] = blockIdx.x + 100 * blockIdx.y + 10000 * blockIdx.z;
  out[2] = blockDim.z + 100 * gridDim.z + 10000 * warpSize;
  out[3] = SPECIAL("%%laneid") << 32 | SPECIAL("%%dynamic_smem_size");
  out[4] = SPECIAL("%%lanemask_lt") << 32 | SPECIAL("%%lanemask_le");
  out[5] = SPECIAL("%%lanemask_gt") << 32 | SPECIAL("%%lanemask_ge");
  out[6] = SPECIAL("%%lanemask_eq") << 32 | __ballot_sync(~0u, true);
  const long long start = clock64();
  while (clock64() - start < 1000) {
  }
  out[7] = 1;
}

__device__ __noinline__ int item(const Padded* value, unsigned index) { return value->list[index]; }

KERNEL(parameters, signed char before, const __grid_constant__ Padded value, short after) {
  u64* out = own(all_out);
  out[0] = before * after;
  out[1] = value.wide + value.tag;
  out[2] = value.list[threadIdx.x % 5];
  out[3] = item(&value, threadIdx.x % 3);
}

// The first two arguments are large enough for the slow path of the argument reduction.
template <typename T>
__device__ void library(const u64* in, T* out, int stride) {
  const T x = static_cast<int>(in[0]) / T(1 << 28), y = static_cast<unsigned>(in[1]) / T(1 << 28);
  const T results[] = {sin(x * T(1e20)), cos(x * T(1e9)), exp(x), log(y),
                       pow(y, x),        tanh(x),         erf(x), atan2(x, y)};
  for (int index = 0; index < 8; ++index) out[index * stride] = results[index];
}

KERNEL(single_library) { library(own(all_in), reinterpret_cast<float*>(own(all_out)), 2); }
KERNEL(double_library) { library(own(all_in), reinterpret_cast<double*>(own(all_out)), 1); }
