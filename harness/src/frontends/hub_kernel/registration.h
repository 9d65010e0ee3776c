// The macros that Hugging Face's kernel-builder offers to a binding. Each expands its name first.
#pragma once

#include <Python.h>

#define _CONCAT(left, right) left##right
#define CONCAT(left, right) _CONCAT(left, right)
#define _STRINGIFY(text) #text
#define STRINGIFY(text) _STRINGIFY(text)

#define TORCH_LIBRARY_EXPAND(...) TORCH_LIBRARY(__VA_ARGS__)
#define TORCH_LIBRARY_IMPL_EXPAND(...) TORCH_LIBRARY_IMPL(__VA_ARGS__)
#define STABLE_TORCH_LIBRARY_EXPAND(...) STABLE_TORCH_LIBRARY(__VA_ARGS__)
#define STABLE_TORCH_LIBRARY_IMPL_EXPAND(...) STABLE_TORCH_LIBRARY_IMPL(__VA_ARGS__)

#define REGISTER_EXTENSION(name)                                              \
  PyMODINIT_FUNC CONCAT(PyInit_, name)() {                                    \
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, STRINGIFY(name)}; \
    return PyModule_Create(&definition);                                      \
  }
