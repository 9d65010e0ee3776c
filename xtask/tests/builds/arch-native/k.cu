#include <cuda_runtime.h>
// __reduce_add_sync needs sm_80 or later
__global__ void total(unsigned* x) {
#ifndef __HIPCC__
  x[0] = __reduce_add_sync(0xffffffff, x[threadIdx.x]);
#endif
}
