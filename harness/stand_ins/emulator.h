// The emulated GPU's library, which a process loads when it first needs it. No link names it, since
// it may need a newer glibc than the cell links against.
#pragma once

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define HIDDEN __attribute__((visibility("hidden")))

static void* emulated(const char* name) {
  static void* library;
  if (!library) {
    const char* path = getenv("KERNEL_MATRIX_GPU");
    library = dlopen(path ? path : "libkernel_matrix_gpu.so", RTLD_NOW | RTLD_NODELETE);
  }
  if (!library) {
    fprintf(stderr, "kernel-matrix: the stand-in cannot load the emulated GPU: %s\n", dlerror());
    abort();
  }
  void* function = dlsym(library, name);
  // The program is not to find an error of this lookup among its own.
  dlerror();
  return function;
}

static int not_emulated(const char* what) {
  return ((int (*)(const char*))emulated("km_not_emulated"))(what);
}
