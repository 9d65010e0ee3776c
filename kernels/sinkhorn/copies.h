// Copies from global to shared memory that run behind a thread's arithmetic.
#ifndef KM_SINKHORN_COPIES_H
#define KM_SINKHORN_COPIES_H

#include "../common/gpu.h"

namespace km::sinkhorn {

struct alignas(16) Packet {
  unsigned char bytes[16];
};

// Starts to copy a packet to shared memory. Before sm_80 and on HIP, it is done at once.
KM_INLINE void start_copy(void* to, const void* from) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  const auto shared = static_cast<uint32_t>(__cvta_generic_to_shared(to));
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared), "l"(from) : "memory");
#else
  *static_cast<Packet*>(to) = *static_cast<const Packet*>(from);
#endif
}

KM_INLINE void close_batch_of_copies() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits for all of this thread's batches but the last kPending.
template <int kPending>
KM_INLINE void await_copies() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
}

}  // namespace km::sinkhorn

#endif
