// Kernels that use CUDA's own libraries for threads that work together, and `printf`.
//
// Each thread has a word of input and one of output.

#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

#include <cstdio>
#include <cuda/barrier>
#include <cuda/pipeline>

namespace cg = cooperative_groups;
using Word = unsigned long long;

#pragma nv_diag_suppress static_var_with_dynamic_init
#define KERNEL(name) extern "C" __global__ void name(const Word* in, Word* out)
#define T threadIdx.x
#define I (blockDim.x * blockIdx.x + threadIdx.x)

constexpr unsigned kThreads = 128;

KERNEL(prints) {
  const char* names[] = {"one", "", "three"};
  const Word word = in[I];
  const int small = static_cast<int>(word);
  const double real = small / 1024.0;
  int count = printf("%d %5u|%-6x|%#o %+i %c %%\n", small, T, T, T, T, 'A' + T);
  count += printf("%lld %llu %lx %hd %08X\n", word, word, word, small, small);
  count += 10 * printf("%f %.2e %10.3g %a %G\n", real, real, real, real, 1.0f / T);
  count += 100 * printf("[%s] [%7.2s] %p\n", names[T % 3], names[T % 3], (void*)nullptr);
  count += 10000 * printf("[%*d] %s\n", 4, T, (char*)nullptr);
  out[I] = count + 1000 * printf("no arguments\n");
}

KERNEL(tiles) {
  const auto block = cg::this_thread_block();
  const auto eight = cg::tiled_partition<8>(block);
  const auto wide = cg::tiled_partition<64>(block);
  const unsigned own = static_cast<unsigned>(in[I]);
  Word result = cg::reduce(eight, own, cg::plus<unsigned>());
  result = 3 * result + cg::inclusive_scan(eight, own) + eight.shfl_down(own, 3);
  result = 3 * result + cg::reduce(wide, own, cg::greater<unsigned>());
  result = 3 * result + wide.shfl(own, 40) + wide.any(own % 64 == 0);
  const auto same = cg::labeled_partition(cg::tiled_partition<32>(block), own % 3);
  out[I] = 3 * result + cg::reduce(same, own, cg::bit_xor<unsigned>()) + same.thread_rank();
}

KERNEL(group_copy) {
  __shared__ alignas(16) Word staged[kThreads];
  const auto block = cg::this_thread_block();
  cg::memcpy_async(block, staged, in + blockIdx.x * kThreads, sizeof(staged));
  cg::wait(block);
  out[I] = staged[kThreads - 1 - T];
}

KERNEL(barrier) {
  __shared__ cuda::barrier<cuda::thread_scope_block> ready;
  __shared__ alignas(16) Word staged[3][kThreads];
  const auto block = cg::this_thread_block();
  if (T == 0) init(&ready, kThreads);
  block.sync();
  // The first becomes a bulk copy, and the second `cp.async`.
  cuda::memcpy_async(block, staged[0], in, cuda::aligned_size_t<16>(sizeof(staged[0])), ready);
  cuda::memcpy_async(&staged[1][T], in + I, cuda::aligned_size_t<8>(8), ready);
  ready.arrive_and_wait();
  Word value = staged[0][T ^ 37] + staged[1][T ^ 99];
#pragma unroll 1
  for (int round = 0; round < 3; ++round) {
    staged[2][T] = value;
    auto token = ready.arrive();
    value *= 3;
    ready.wait(static_cast<decltype(token)&&>(token));
    value += staged[2][(T + 45) % kThreads];
    ready.arrive_and_wait();
  }
  out[I] = value;
}

KERNEL(pipeline) {
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
  __shared__ Word staged[2][kThreads];
  auto pipe = cuda::make_pipeline(cg::this_thread_block(), &state);
  Word sum = 0;
#pragma unroll 1
  for (unsigned batch = 0; batch <= 5; ++batch) {
    if (batch < 5) {
      pipe.producer_acquire();
      const Word* from = in + (I + 7 * batch) % (gridDim.x * kThreads);
      cuda::memcpy_async(&staged[batch % 2][T], from, cuda::aligned_size_t<8>(8), pipe);
      pipe.producer_commit();
    }
    if (batch > 0) {
      pipe.consumer_wait();
      sum = 3 * sum + staged[(batch - 1) % 2][T ^ 77];
      pipe.consumer_release();
    }
  }
  out[I] = sum;
}

KERNEL(whole_grid) {
  const auto grid = cg::this_grid();
  Word value = in[I];
#pragma unroll 1
  for (int round = 0; round < 3; ++round) {
    out[I] = value;
    grid.sync();
    value = 3 * value + out[(I + 200) % grid.size()];
    grid.sync();
  }
  out[I] = value;
}

extern "C" __global__ void __cluster_dims__(3) histogram(const Word* in, Word* out) {
  __shared__ unsigned bins[kThreads];
  auto cluster = cg::this_cluster();
  bins[T] = 0;
  cluster.sync();
  const unsigned bin = in[I] % (kThreads * cluster.num_blocks());
  atomicAdd(cluster.map_shared_rank(bins, bin / kThreads) + bin % kThreads, T);
  cluster.sync();
  const unsigned* next = cluster.map_shared_rank(bins, (cluster.block_rank() + 1) % 3);
  out[I] = Word{next[T]} << 32 | cluster.query_shared_rank(next) << 16 | cluster.thread_rank();
  cluster.sync();
}
