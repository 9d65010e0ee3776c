// What every function of a stub does: it prints its name, and fails.

#include <stdio.h>
#include <string.h>

// No library of NVIDIA's has -1 for success.
__attribute__((visibility("hidden"))) long refuse(const char* name) {
  if (strstr(name, "String") || strstr(name, "ErrorName") || strstr(name, "StatusName") ||
      strstr(name, "GetLastError")) {
    return (long)"the library is kernel-matrix's stub";
  }
  fprintf(stderr, "kernel-matrix: %s was called, and is only a stub\n", name);
  return -1;
}
