/* What the three kernels' C interfaces share.
 *
 * Every operation has two entry points, which take the same arguments and dtypes:
 *
 *   km_<op>(args, stream)   queues the work on a CUDA or HIP stream handle (NULL is the default
 *                           stream) of the current device. Arrays are in that device's memory.
 *   km_<op>_cpu(args)       does the work on the calling thread. Arrays are in host memory.
 *
 * The GPU entry points and the `_cpu` ones share no symbol and no state, so a library may hold
 * either set or both. All may be called from several threads at once.
 *
 * Arrays are dense, row-major and aligned to their element. An array with no elements may be NULL.
 * Sizes may be zero, but not negative, and no array may have more than 2^56 elements (a size of
 * zero counts as one in that product). Outputs overlap neither inputs nor each other unless an
 * operation says so. Every element of an output is overwritten: none needs clearing first. A call
 * that refuses its arguments writes nothing. The `args` struct is read only during the call.
 *
 * Nothing is allocated. An operation that needs scratch memory takes a `workspace`, aligned to 16
 * bytes, in the same memory as its arrays. Its contents matter neither before nor after the call.
 * Ask km_<op>_workspace_size, or km_<op>_workspace_size_cpu, for its size; the two may differ, and
 * may change between releases. A query reads sizes, dtypes and options, but no pointer.
 */
#ifndef KM_COMMON_H
#define KM_COMMON_H

#include <stddef.h>
#include <stdint.h>

#if defined(__GNUC__)
#define KM_API __attribute__((visibility("default")))
#else
#define KM_API
#endif

/** Element types. Structs hold them as int32_t, and zero is none of them. */
enum km_dtype {
  KM_F32 = 1,
  KM_F64 = 2,
  /** IEEE 754 binary16. Results are rounded to nearest, ties to even. */
  KM_F16 = 3,
  /** bfloat16. Results are rounded to nearest, ties to even. */
  KM_BF16 = 4
};

/** The values of km_status.code. */
enum km_code {
  KM_OK = 0,
  /** A size, pointer, option or value breaks the operation's contract. */
  KM_INVALID_ARGUMENT = 1,
  /** The operation does not exist for this dtype, or this combination of dtypes. */
  KM_UNSUPPORTED_DTYPE = 2,
  /** The workspace is missing, misaligned or too small. */
  KM_BAD_WORKSPACE = 3,
  /** The CUDA or HIP runtime reported an error. Outputs may be partly written. */
  KM_DEVICE_ERROR = 4
};

/** What every function returns, by value. */
typedef struct km_status {
  /** A km_code. */
  int32_t code;
  /** Names the cause, and is "" for KM_OK. Never NULL; valid while the library stays loaded. */
  const char* message;
} km_status;

#endif
