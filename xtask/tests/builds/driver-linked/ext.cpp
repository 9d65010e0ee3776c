#include <Python.h>
#include <cuda.h>
static PyModuleDef def = {PyModuleDef_HEAD_INIT, "ext", 0, -1, 0};
PyMODINIT_FUNC PyInit_ext(void) {
  cuInit(0);
  return PyModule_Create(&def);
}
