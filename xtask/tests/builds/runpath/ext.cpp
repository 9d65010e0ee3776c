#include <Python.h>
extern "C" int foo();
static PyModuleDef def = {PyModuleDef_HEAD_INIT, "ext", 0, -1, 0};
PyMODINIT_FUNC PyInit_ext(void) {
  foo();
  return PyModule_Create(&def);
}
