#include <Python.h>

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_C", NULL, -1, NULL};

PyMODINIT_FUNC PyInit__C(void) {
  PyObject* module = PyModule_Create(&definition);
  PyModule_AddIntConstant(module, "ANSWER", 42);
  return module;
}
