// As `faults.cu`, for mbarriers, bulk copies, clusters, tensor cores, textures and whole grids.
//
// Each runs as two blocks of 128. `in` holds 0 to 255, and `out` is 256 unwritten numbers. The card
// holds both blocks at once only for a kernel whose name starts with `resident` or `cooperative`.

#include <cooperative_groups.h>
#include <mma.h>

#include <cstdio>

#define KERNEL(name) extern "C" __global__ void name(const int* in, int* out)
#define CLUSTER(name) extern "C" __global__ void __cluster_dims__(2) name(const int* in, int* out)
#define T static_cast<int>(threadIdx.x)
#define I static_cast<int>(128 * blockIdx.x + threadIdx.x)
#define PTX(text, ...) asm volatile(text::__VA_ARGS__ : "memory")

struct alignas(64) Opaque {
  char bytes[128];
};

// The maps have rows of 32 numbers, 8 and 9 of them, and tiles of 4 rows.
__device__ Opaque map_of_in, map_beyond_in, texture_of_in, texture_of_out;
__device__ unsigned arrived;

__shared__ long long full;
__shared__ __align__(128) int tile[256];

__device__ unsigned shared(const void* pointer) { return __cvta_generic_to_shared(pointer); }

__device__ void init(int count) {
  if (T == 0) PTX("mbarrier.init.shared.b64 [%0], %1;", "r"(shared(&full)), "r"(count));
}

__device__ void start(int count) {
  init(count);
  __syncthreads();
}

__device__ void arrive() { PTX("mbarrier.arrive.shared.b64 _, [%0];", "r"(shared(&full))); }

__device__ void expect(int bytes) {
  PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;", "r"(shared(&full)), "r"(bytes));
}

__device__ void wait(int parity = 0) {
  PTX("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again; }",
      "r"(shared(&full)), "r"(parity));
}

// Mbarriers.

KERNEL(handed_over) {  // passes
  start(128);
  tile[T] = in[I];
  arrive();
  wait();
  out[I] = tile[127 - T];
}

KERNEL(written_after_arriving) {  // Race: shared `tile`
  start(128);
  arrive();
  tile[T] = in[I];
  wait();
  out[I] = tile[127 - T];  // here
}

KERNEL(waits_for_the_phase_before) {  // Unwritten: shared `tile`
  start(128);
  tile[T] = in[I];
  arrive();
  wait(1);
  out[I] = tile[127 - T];  // here
}

KERNEL(never_initialised) {  // Unwritten: which is not initialised
  arrive();                  // here
}

KERNEL(used_before_the_barrier) {  // Race: shared `full`
  init(128);
  if (T >= 32) arrive();  // here
}

KERNEL(overwritten) {  // Unwritten: which has been overwritten
  start(128);
  if (T == 0) full = 0;
  __syncthreads();
  arrive();  // here
}

KERNEL(one_arrival_short) {  // DivergentBarrier: which lacks 1 of 129 arrivals and 0 bytes
  start(129);
  arrive();
  wait();  // here
}

KERNEL(one_arrival_too_many) {  // DivergentBarrier: its phase expects only 0 more
  start(1);
  if (T < 2) expect(16);  // here
}

__device__ void copy_and_arrive(const int* from) {
  PTX("cp.async.ca.shared.global [%0], [%1], 4;", "r"(shared(tile + T)), "l"(from));
  PTX("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];", "r"(shared(&full)));
}

KERNEL(copies_awaited) {  // passes
  start(128);
  copy_and_arrive(in + I);
  wait();
  out[I] = tile[127 - T];
}

KERNEL(copies_awaited_as_a_group) {  // passes
  start(128);
  copy_and_arrive(in + I);
  PTX("cp.async.wait_all;");
  out[I] = tile[T];
}

KERNEL(copies_not_awaited) {  // Race: has not been waited for
  start(128);
  copy_and_arrive(in + I);
  __syncthreads();
  out[I] = tile[127 - T];  // here
}

// Bulk copies.

__device__ void load(int* to, const int* from, int bytes) {
  PTX("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];",
      "r"(shared(to)), "l"(from), "r"(bytes), "r"(shared(&full)));
}

__device__ void load_tile(const Opaque* map, int x, int y) {
  expect(512);
  PTX("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%2, %3}], [%4];",
      "r"(shared(tile)), "l"(map), "r"(x), "r"(y), "r"(shared(&full)));
}

__device__ void store(int* to) {
  PTX("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 512;", "l"(to), "r"(shared(tile)));
  PTX("cp.async.bulk.commit_group;");
}

KERNEL(bulk_reused_after_a_barrier) {  // passes
  start(1);
  for (int round = 0; round < 2; ++round) {
    if (T == 0) expect(512), load(tile, in + 128 * round, 512);
    wait(round);
    out[I] = tile[T];
    __syncthreads();
  }
}

KERNEL(bulk_reused_at_once) {  // Race: shared `tile`
  start(1);
  if (T == 0) expect(512), load(tile, in, 512);
  wait();
  out[I] = tile[T];
  if (T == 127) expect(512), load(tile, in + 128, 512);  // here
}

KERNEL(bulk_expects_too_little) {  // Race: has not been waited for
  start(1);
  if (T == 0) expect(256), load(tile, in, 256), load(tile + 64, in, 256);
  wait();
  out[I] = tile[T];  // here
}

KERNEL(bulk_expects_too_much) {  // DivergentBarrier: lacks 0 of 1 arrivals and 256 bytes
  start(1);
  if (T == 0) expect(512), load(tile, in, 256);
  wait();  // here
}

KERNEL(bulk_of_nothing) {  // passes
  start(1);
  if (T == 0) expect(in[0]), load(tile, in, in[0]);
  wait();
}

KERNEL(bulk_past_the_end) {  // OutOfBounds: reads 512 bytes out of bounds, at offset 528 of `in`
  start(1);
  if (T == 0) load(tile, in + 132, 512);  // here
}

KERNEL(bulk_misaligned) {  // Misaligned: no multiple of 16
  start(1);
  if (T == 0) load(tile, in + 1, 512);  // here
}

KERNEL(tile_over_the_edge) {  // passes
  start(1);
  if (T == 0) load_tile(&map_of_in, -4, 6);
  wait();
  out[I] = tile[T];
}

KERNEL(map_larger_than_its_memory) {  // OutOfBounds: at offset 1024 of `in`
  start(1);
  if (T == 0) load_tile(&map_beyond_in, 0, 6);  // here
}

KERNEL(tile_misaligned) {  // Misaligned: its first coordinate
  start(1);
  if (T == 0) load_tile(&map_of_in, 1, 0);  // here
}

KERNEL(no_map) {  // Unwritten: there is no tensor map
  start(1);
  if (T == 0) load_tile(&texture_of_in, 0, 0);  // here
}

KERNEL(stored_and_awaited) {  // passes
  tile[T] = in[I];
  __syncthreads();
  if (T == 0) {
    store(out + I);
    PTX("cp.async.bulk.wait_group.read 0;");
  }
  __syncthreads();
  tile[T] = -1;
}

KERNEL(stored_and_overwritten) {  // Race: by a bulk copy or a wgmma that has not been waited for
  tile[T] = in[I];
  __syncthreads();
  if (T == 0) store(out + I);
  __syncthreads();
  tile[T] = -1;  // here
}

KERNEL(stores_unwritten) {  // Unwritten: nothing has written offset 256 of shared `tile`
  if (T < 64) tile[T] = in[I];
  __syncthreads();
  if (T == 0) store(out + I);  // here
}

// Clusters.

__device__ void meet() { cooperative_groups::this_cluster().sync(); }

__device__ int* tile_of(int rank) {
  return cooperative_groups::this_cluster().map_shared_rank(tile, rank);
}

CLUSTER(exchanged) {  // passes
  tile[T] = in[I];
  meet();
  out[I] = tile_of(1 - blockIdx.x)[T];
  meet();
}

CLUSTER(exchanged_after_own_barrier) {  // Race: of the block of rank
  meet();
  tile[T] = in[I];
  __syncthreads();
  out[I] = tile_of(1 - blockIdx.x)[T];  // here
  meet();
}

CLUSTER(reads_a_block_that_has_gone) {  // OutOfBounds: block (0, 0, 0), which has exited
  tile[T] = in[I];
  meet();
  out[I] = tile_of(1 - blockIdx.x)[T];  // here
}

CLUSTER(reads_a_block_beyond_the_cluster) {  // OutOfBounds: in no shared variable
  tile[T] = in[I];
  meet();
  out[I] = tile_of(1 + blockIdx.x)[T];  // here
  meet();
}

CLUSTER(waits_without_arriving) {  // DivergentBarrier: waits for ever
  PTX("barrier.cluster.wait;");    // here
}

// Tensor cores.

__device__ void square(const void* matrix, void* product) {
  using namespace nvcuda::wmma;
  fragment<matrix_a, 16, 16, 16, __half, row_major> a;
  fragment<matrix_b, 16, 16, 16, __half, col_major> b;
  fragment<accumulator, 16, 16, 16, float> d;
  fill_fragment(d, 0);
  load_matrix_sync(a, static_cast<const __half*>(matrix), 16);
  load_matrix_sync(b, static_cast<const __half*>(matrix), 16);
  mma_sync(d, a, b, d);
  store_matrix_sync(static_cast<float*>(product), d, 16, mem_row_major);
}

KERNEL(fragments) {  // passes
  if (T < 32) square(in, tile), out[I] = tile[T];
}

KERNEL(fragment_past_the_end) {       // OutOfBounds: of `in`
  if (T < 32) square(in + 136, out);  // here
}

KERNEL(fragment_of_half_a_warp) {  // DivergentBarrier: needs all 32 lanes
  if (T < 16) square(in, out);     // here
}

// Every group of 8 rows of A, and B, are the same 256 bytes.
__device__ void multiply(const int* matrix, float (&d)[4]) {
  const unsigned long long descriptor = (shared(matrix) & 0x3ffff) >> 4 | 8 << 16;
  PTX("wgmma.fence.sync.aligned;");
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %4, 0, 1, 1, 0, 0;"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
      : "l"(descriptor));
  PTX("wgmma.commit_group.sync.aligned;");
}

KERNEL(product_awaited) {  // passes
  float d[4];
  tile[T] = in[I];
  __syncthreads();
  multiply(tile, d);
  multiply(tile + 64, d);
  PTX("wgmma.wait_group.sync.aligned 1;");
  if (T == 0) tile[0] = -1;
  PTX("wgmma.wait_group.sync.aligned 0;");
  out[I] = d[0];
}

KERNEL(product_under_way) {  // Race: by a bulk copy or a wgmma that has not been waited for
  float d[4];
  tile[T] = in[I];
  __syncthreads();
  multiply(tile, d);
  multiply(tile + 64, d);
  PTX("wgmma.wait_group.sync.aligned 1;");
  if (T == 0) tile[64] = -1;  // here
}

KERNEL(product_of_unwritten) {  // Unwritten: shared `tile`
  float d[4];
  multiply(tile, d);  // here
  PTX("wgmma.wait_group.sync.aligned 0;");
  out[I] = d[0];
}

// Textures, and printing.

__device__ int fetch(const void* texture, int at) {
  return tex1Dfetch<int>(reinterpret_cast<cudaTextureObject_t>(texture), at);
}

KERNEL(fetches_past_the_end) {  // passes
  out[I] = fetch(&texture_of_in, I + 100);
}

KERNEL(fetches_unwritten) {            // Unwritten: offset 0 of `out`
  out[I] = fetch(&texture_of_out, I);  // here
}

KERNEL(fetches_from_no_texture) {  // OutOfBounds: was never made or is destroyed
  out[I] = fetch(nullptr, I);      // here
}

KERNEL(prints_its_block) {  // passes
  if (T == 0) printf("%d\n", blockIdx.x);
}

KERNEL(prints_what_is_no_text) {                          // OutOfBounds: offset 1024 of `in`
  printf("%s", reinterpret_cast<const char*>(in + 256));  // here
}

// Whole grids.

__device__ void await_blocks(unsigned count) {
  if (T == 0) atomicAdd(&arrived, 1);
  while (*static_cast<volatile unsigned*>(&arrived) < count) {
  }
}

KERNEL(resident_barrier) {  // passes
  await_blocks(2);
}

KERNEL(barrier_of_more_than_fit) {  // not run: a wait for a later block
  await_blocks(2);
}

KERNEL(resident_barrier_for_too_many) {  // EndlessLoop: loops for ever
  await_blocks(3);                       // here
}

KERNEL(cooperative_sync) {  // passes
  out[I] = 1;
  cooperative_groups::this_grid().sync();
  if (out[255 - I] != 1) __trap();
}

KERNEL(cooperative_sync_in_one_block) {                         // EndlessLoop: loops for ever
  if (blockIdx.x == 1) cooperative_groups::this_grid().sync();  // here
}

KERNEL(sync_in_a_plain_launch) {           // Trap: traps
  cooperative_groups::this_grid().sync();  // here
}
