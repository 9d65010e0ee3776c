#include <Python.h>
#include <zlib.h>
static PyModuleDef def = {PyModuleDef_HEAD_INIT, "ext", 0, -1, 0};
PyMODINIT_FUNC PyInit_ext(void) {
  zlibVersion();
  return PyModule_Create(&def);
}
