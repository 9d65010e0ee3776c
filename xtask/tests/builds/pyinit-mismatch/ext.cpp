#include <Python.h>

static PyModuleDef def = {PyModuleDef_HEAD_INIT, "old_name", 0, -1, 0};
PyMODINIT_FUNC PyInit_old_name(void) { return PyModule_Create(&def); }
