// Statuses, and the argument checks that every entry point is built from. Host code.
#ifndef KM_COMMON_CHECKS_H
#define KM_COMMON_CHECKS_H

#include <initializer_list>

#include "km/common.h"

// Returns the status of `call` unless it succeeded.
#define KM_TRY(call)                       \
  do {                                     \
    const km_status tried = (call);        \
    if (tried.code != KM_OK) return tried; \
  } while (false)

#define KM_REQUIRE(condition, message)                                \
  do {                                                                \
    if (!(condition)) return km_status{KM_INVALID_ARGUMENT, message}; \
  } while (false)

#define KM_REQUIRE_ALIGNED(args, field, element_bytes) \
  KM_REQUIRE(km::is_aligned((args).field, element_bytes), #field " is not aligned to its element")

// Requires that the array `args.field` is there, unless it has no elements, and is aligned.
#define KM_REQUIRE_ARRAY(args, field, elements, element_bytes)                 \
  do {                                                                         \
    KM_REQUIRE((args).field != nullptr || (elements) == 0, #field " is null"); \
    KM_REQUIRE_ALIGNED(args, field, element_bytes);                            \
  } while (false)

namespace km {

constexpr km_status kSuccess{KM_OK, ""};
constexpr size_t kWorkspaceAlignment = 16;

// 0 for anything that is not a km_dtype.
inline size_t dtype_bytes(int32_t dtype) {
  switch (dtype) {
    case KM_F64:
      return 8;
    case KM_F32:
      return 4;
    case KM_F16:
    case KM_BF16:
      return 2;
    default:
      return 0;
  }
}

inline bool is_aligned(const void* pointer, size_t bytes) {
  return reinterpret_cast<uintptr_t>(pointer) % bytes == 0;
}

// Once a shape has passed, no product of its sizes overflows, even in bytes.
inline km_status check_shape(std::initializer_list<int64_t> sizes) {
  int64_t room = int64_t{1} << 56;
  for (const int64_t size : sizes) {
    KM_REQUIRE(size >= 0, "a size is negative");
    KM_REQUIRE(size <= room, "an array has more than 2^56 elements");
    if (size > 0) room /= size;
  }
  return kSuccess;
}

inline km_status check_workspace(const void* workspace, size_t given, size_t needed) {
  if (needed == 0) return kSuccess;
  if (workspace == nullptr) return {KM_BAD_WORKSPACE, "workspace is null"};
  if (given < needed) return {KM_BAD_WORKSPACE, "workspace is smaller than its size query asks"};
  if (!is_aligned(workspace, kWorkspaceAlignment)) {
    return {KM_BAD_WORKSPACE, "workspace is not aligned to 16 bytes"};
  }
  return kSuccess;
}

}  // namespace km

#endif
