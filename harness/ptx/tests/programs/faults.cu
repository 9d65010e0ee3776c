// Kernels with one mistake each, beside correct ones that look like them.
//
// The comment on a kernel's line says how it must end, and `// here` marks the line of its fault.
// Each runs as two blocks of 64. `in` holds 0 to 127, `out` is 128 unwritten numbers, and there
// are 64 numbers of dynamic shared memory.

#include <cassert>
#include <cstdio>

#define KERNEL(name) extern "C" __global__ void name(const int* in, int* out)
#define T static_cast<int>(threadIdx.x)
#define I static_cast<int>(64 * blockIdx.x + threadIdx.x)

extern __shared__ int dynamic[];
__constant__ int table[4] = {1, 2, 3, 4};

// Bounds and alignment.

KERNEL(read_past_end) {  // OutOfBounds: thread (63, 0, 0) of block (1, 0, 0) reads 4 bytes
  out[I] = in[I + 1];    // here
}

KERNEL(write_before_start) {  // OutOfBounds: offset -4 of `out` (512 bytes)
  out[I - 1] = 1;             // here
}

KERNEL(byte_past_end) {                       // OutOfBounds: offset 512 of `out`
  reinterpret_cast<char*>(out)[I + 385] = 1;  // here
}

KERNEL(last_byte) {  // passes
  reinterpret_cast<char*>(out)[I + 384] = 1;
}

KERNEL(wrapped_index) {                  // OutOfBounds: offset 17179869180 of `in`
  out[I] = in[threadIdx.x - 1 + in[0]];  // here
}

KERNEL(null_pointer) {                         // OutOfBounds: address 0x0
  *reinterpret_cast<int*>(size_t(in[0])) = 1;  // here
}

KERNEL(guarded_tail) {  // passes
  if (I < 127) out[I] = in[I + 1];
}

KERNEL(into_next_shared) {  // OutOfBounds: offset 256 of shared `first` (256 bytes)
  __shared__ int first[64], second[64];
  second[T] = T;
  first[T + in[1]] = T;  // here
  __syncthreads();
  out[I] = first[1] + second[63 - T];
}

KERNEL(past_dynamic) {  // OutOfBounds: the dynamic shared memory (256 bytes)
  dynamic[T + 1] = T;   // here
}

KERNEL(past_local) {  // OutOfBounds: local variables
  int list[4] = {in[0], in[1], in[2], in[3]};
  out[I] = list[in[I] % 5];  // here
}

KERNEL(past_constant) {  // OutOfBounds: of `table` (16 bytes)
  out[I] = table[T];     // here
}

KERNEL(writes_constant) {  // OutOfBounds: read-only
  int* pointer = table;
  asm volatile("" : "+l"(pointer));
  *pointer = 1;  // here
}

KERNEL(misaligned_vector) {                                   // Misaligned: 16 bytes
  *reinterpret_cast<int4*>(out + 2) = make_int4(1, 2, 3, T);  // here
}

KERNEL(misaligned_shared) {  // Misaligned: offset 2
  atomicExch(reinterpret_cast<int*>(reinterpret_cast<char*>(dynamic) + in[2]), 1);  // here
}

KERNEL(aligned_vector) {  // passes
  *reinterpret_cast<int4*>(out + 4) = make_int4(1, 2, 3, 4);
}

// Unwritten memory.

KERNEL(accumulates) {  // Unwritten: offset 0 of `out`
  out[I] += in[I];     // here
}

KERNEL(accumulates_atomically) {  // Unwritten: atomically updates
  atomicAdd(out, in[I]);          // here
}

KERNEL(unwritten_tail) {  // Unwritten: offset 252 of the dynamic shared memory
  if (T < 63) dynamic[T] = T;
  __syncthreads();
  const int value = dynamic[63 - T];  // here
  out[I] = value;
}

KERNEL(left_by_other_block) {  // Unwritten: block (1, 0, 0)
  if (blockIdx.x == 0) dynamic[T] = T;
  __syncthreads();
  out[I] = dynamic[63 - T] + 1;  // here
}

KERNEL(unwritten_maximum) {                       // Unwritten: a store
  const float junk = __int_as_float(dynamic[T]);  // here
  out[I] = fmaxf(__shfl_xor_sync(~0u, junk, 1), 3.0f);
}

KERNEL(unwritten_condition) {       // Unwritten: a condition
  if (dynamic[T] == 5) out[I] = 1;  // here
}

KERNEL(unwritten_index) {       // Unwritten: an address
  out[I] = in[dynamic[T] & 7];  // here
}

KERNEL(unwritten_local) {  // Unwritten: local memory
  int list[4];
  list[in[I] % 2] = 1;
  out[I] = list[in[I] % 4] * 3;  // here
}

KERNEL(absent_lane) {                                            // Unwritten: takes no part
  if (T % 32 < 16) out[I] = T + __shfl_down_sync(0xffff, T, 1);  // here
}

KERNEL(absent_lane_ignored) {  // passes
  if (T % 32 >= 16) return;
  int sum = T;
  for (int distance = 8; distance > 0; distance /= 2)
    sum += __shfl_down_sync(0xffff, sum, distance);
  if (T % 32 == 0) out[I] = sum;
}

KERNEL(junk_in_idle_lanes) {  // passes
  if (T < 2) dynamic[T] = T;
  __syncthreads();
  const int own = dynamic[T], sum = own + __shfl_down_sync(~0u, own, 1);
  if (T == 0) out[I] = sum;
}

KERNEL(unwritten_bits_masked) {  // passes
  reinterpret_cast<char*>(dynamic + T)[1] = T;
  __syncthreads();
  out[I] = (dynamic[63 - T] >> 8 & 0xff) * 3;
}

struct Padded {
  char tag;
  double value;
};

__device__ void multiply(float (&sums)[4], unsigned upper_rows, unsigned lower_rows) {
  asm("mma.sync.aligned.m16n8k4.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5}, {%4},"
      "{%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(upper_rows), "r"(lower_rows));
}

KERNEL(junk_rows_ignored) {  // passes
  float sums[4] = {};
  multiply(sums, in[I], dynamic[T]);
  out[I] = sums[0];
}

KERNEL(junk_rows_used) {  // Unwritten: a store
  float sums[4] = {};
  multiply(sums, in[I], dynamic[T]);  // here
  out[I] = sums[2];
}

KERNEL(copies_padding) {  // passes
  Padded* items = reinterpret_cast<Padded*>(dynamic);
  if (T < 16) items[T].tag = items[T].value = T;
  __syncthreads();
  if (T < 16) reinterpret_cast<Padded*>(out)[16 * blockIdx.x + T] = items[15 - T];
}

// Races.

KERNEL(read_after_write) {  // Race: with no barrier
  dynamic[T] = T;
  __syncwarp();
  if (T >= 32) out[I] = dynamic[T - 32];  // here
}

KERNEL(write_after_read) {  // Race: reads at faults.cu
  dynamic[T] = T;
  __syncthreads();
  if (T < 32) out[I] = dynamic[63 - T];
  dynamic[T] = 0;  // here
}

KERNEL(write_after_reads_of_two_warps) {  // Race: which thread (0, 0, 0) reads
  dynamic[T] = T;
  __syncthreads();
  out[I] = dynamic[in[0]];
  __syncwarp();
  if (T == 63) dynamic[0] = 9;  // here
}

KERNEL(write_after_write) {         // Race: writes at faults.cu
  if (T % 32 == 0) dynamic[0] = T;  // here
}

KERNEL(same_value) {  // passes
  dynamic[0] = in[5];
  out[I] = dynamic[in[0]];
}

KERNEL(same_value_by_some) {  // Race: reads offset 0
  if (T < 32) dynamic[0] = in[5];
  out[I] = dynamic[in[0]];  // here
}

KERNEL(within_warp) {  // Race: no __syncwarp
  volatile int* sums = dynamic;
  sums[T] = T;
  out[I] = sums[T ^ 1];  // here
}

KERNEL(within_warp_synchronised) {  // passes
  dynamic[T] = T;
  __syncwarp();
  out[I] = dynamic[T ^ 1];
}

KERNEL(wrong_half_synchronised) {  // Race: no __syncwarp
  dynamic[T] = T;
  __syncwarp(0xffffu << (T & 16));
  out[I] = dynamic[T ^ 16];  // here
}

KERNEL(neighbouring_bytes) {  // passes
  volatile char* bytes = reinterpret_cast<char*>(dynamic);
  bytes[T] = T;
  out[I] = bytes[T];
}

KERNEL(byte_within_word) {  // Race: offset 1
  if (T == 0) dynamic[0] = 7;
  if (T == 40) reinterpret_cast<char*>(dynamic)[1] = 1;  // here
}

KERNEL(counts_before_zeroed) {  // Race: atomically updates
  if (T == 0) dynamic[0] = 0;
  __syncwarp();
  atomicAdd(dynamic, 1);  // here
}

KERNEL(reads_before_counted) {  // Race: atomically updates
  if (T == 0) dynamic[0] = 0;
  __syncthreads();
  atomicAdd(dynamic, 1);  // here
  __syncwarp();
  out[I] = dynamic[0];
}

KERNEL(flag_between_warps) {  // passes
  volatile int* flag = dynamic + 32;
  if (T == 0) *flag = 0;
  __syncthreads();
  if (T < 32) {
    while (*flag == 0) {
    }
    __threadfence_block();
    out[I] = dynamic[T];
  } else {
    dynamic[T - 32] = T;
    __syncwarp();
    __threadfence_block();
    if (T == 32) *flag = 1;
  }
}

KERNEL(write_after_flag) {  // Race: with no barrier
  if (T == 0) dynamic[0] = dynamic[1] = 0;
  __syncthreads();
  if (T == 0) {
    __threadfence_block();
    atomicAdd(dynamic, 1);
    dynamic[1] = 5;
  }
  if (T == 32) {
    while (atomicAdd(dynamic, 0) == 0) {
    }
    out[I] = dynamic[1];  // here
  }
}

KERNEL(write_after_arriving) {  // Race: with no barrier
  if (T < 32) {
    asm volatile("bar.arrive 1, 64;" ::: "memory");
    dynamic[T] = T;
  } else {
    asm volatile("bar.sync 1, 64;" ::: "memory");
    out[I] = dynamic[T - 32];  // here
  }
}

__device__ void copy_async(int* to, const int* from) {
  const unsigned shared = __cvta_generic_to_shared(to);
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4; cp.async.commit_group;" ::"r"(shared),
               "l"(from)
               : "memory");
}

KERNEL(copy_not_awaited) {  // Race: cp.async
  copy_async(dynamic + T, in + I);
  asm volatile("cp.async.wait_group 1;" ::: "memory");
  __syncthreads();
  out[I] = dynamic[T];  // here
}

KERNEL(copy_awaited_late) {  // Race: with no barrier
  copy_async(dynamic + T, in + I);
  __syncthreads();
  asm volatile("cp.async.wait_group 0;" ::: "memory");
  if (T >= 32) out[I] = dynamic[T - 32];  // here
}

KERNEL(copy_awaited) {  // passes
  copy_async(dynamic + T, in + I);
  asm volatile("cp.async.wait_group 0;" ::: "memory");
  __syncthreads();
  out[I] = dynamic[63 - T];
}

// Barriers.

KERNEL(barrier_in_branch) {     // DivergentBarrier: to write to memory
  if (T < 16) __syncthreads();  // here
  out[I] = T;
}

KERNEL(barrier_in_one_warp) {   // DivergentBarrier: to wait at another
  if (T < 32) __syncthreads();  // here
  out[I] = T;
  __syncthreads();
}

KERNEL(barrier_in_uneven_loop) {  // DivergentBarrier: went around
#pragma unroll 1
  for (int index = T; index < in[100]; index += 64) {
    __syncthreads();  // here
  }
  out[I] = T;
}

KERNEL(returns_before_barrier) {  // passes
  dynamic[T] = T;
  if (T >= 20) {
    atomicExch(out + I, 0);
    return;
  }
  __syncthreads();
  out[I] = dynamic[63 - T];
}

KERNEL(barrier_in_uniform_branch) {  // passes
  if (in[blockIdx.x]) __syncthreads();
  out[I] = T;
  __syncthreads();
}

KERNEL(barriers_in_both_arms) {  // passes
#pragma unroll 1
  for (int round = 0; round < in[3]; ++round) {
    if (T < 40) {
      dynamic[T] = round;
      __syncthreads();
    } else {
      __syncthreads();
      out[I] = dynamic[T - 40];
    }
    __syncthreads();
  }
}

KERNEL(shuffle_in_branch) {  // DivergentBarrier: waits for ever at `shfl.sync.down.b32`
  if (T < 16) out[I] = __shfl_down_sync(~0u, T, 1);  // here
  __syncthreads();
}

KERNEL(mask_lacks_caller) {               // DivergentBarrier: thread (16, 0, 0)
  out[I] = __ballot_sync(0xffff, T & 1);  // here
}

KERNEL(too_few_arrive) {                        // DivergentBarrier: waits for ever at a barrier
  if (T < 32) asm volatile("bar.sync 1, 64;");  // here
}

// Loops, and the rest.

KERNEL(never_advances) {  // EndlessLoop: nothing in the loop
  volatile int* result = out + I;
  const int end = in[5];
  for (int index = T, sum = 0; index < end;) *result = sum += index + 1;  // here
}

KERNEL(stuck_at_one) {  // EndlessLoop: earlier state
  for (int stride = in[32]; stride > 0; stride = (stride + 1) / 2) __syncthreads();  // here
}

KERNEL(lock_never_released) {  // EndlessLoop: earlier state
  if (T == 0) dynamic[0] = 0;
  __syncthreads();
  while (atomicCAS(dynamic, 0, 1) != 0) __nanosleep(1);  // here
}

__device__ __noinline__ bool try_lock(int* lock) { return atomicCAS(lock, 0, 1) == 0; }

KERNEL(lock_in_function) {  // passes
  if (T == 0) dynamic[0] = dynamic[1] = 0;
  __syncthreads();
  while (!try_lock(dynamic + in[0])) {
  }
  __threadfence_block();
  ++dynamic[1];
  __threadfence_block();
  atomicExch(dynamic, 0);
  __syncthreads();
  assert(dynamic[1] == 64);
}

KERNEL(counts_in_local_memory) {  // passes
  volatile int counts[2] = {0, 0};
  while (++counts[in[0]] < 50000) {
  }
}

KERNEL(long_loop) {  // passes
  unsigned state = T;
#pragma unroll 1
  for (int step = 0; step < in[100] * 300; ++step) state = state * 5 + 1;
  out[I] = state;
}

KERNEL(counts_for_ever) {  // not run: may be an endless loop
  for (unsigned index = in[0]; index != in[1]; index += 2) atomicExch(out, index);
}

__device__ unsigned arrived;

KERNEL(grid_barrier) {  // not run: a wait for a later block
  if (T == 0) atomicAdd(&arrived, 1);
  while (*static_cast<volatile unsigned*>(&arrived) < gridDim.x) {
  }
}

__device__ __noinline__ int descend(int depth) {
  return depth == 1 ? 0 : descend(depth + 2) * depth + 1;
}

KERNEL(endless_recursion) {  // not run: endless recursion
  out[I] = descend(in[2]);
}

KERNEL(asserts) {      // Trap: thread (6, 0, 0) of block (1, 0, 0) fails the assertion `in[I] < 70`
  assert(in[I] < 70);  // here
}

KERNEL(assertion_holds) {  // passes
  assert(in[I] == I);
  assert(printf("%d %d\n", T, I) == 2);
}

KERNEL(lacking_instruction) {  // not run: the instruction `pmevent` at faults.cu
  if (in[I] == 100) asm volatile("pmevent 1;");
}

KERNEL(lacking_instruction_unreached) {  // passes
  if (in[I] == 1000) asm volatile("pmevent 1;");
}

KERNEL(allocates) {  // not run: `malloc`
  out[I] = reinterpret_cast<size_t>(malloc(4));
}

// Only the test of call chains runs this one.

__device__ __forceinline__ int fetch(const int* in) { return in[*in + 128]; }
__device__ __noinline__ int outer(const int* in) { return fetch(in) + 1; }
extern "C" __global__ void nested(const int* in, int* out) { *out = outer(in); }
