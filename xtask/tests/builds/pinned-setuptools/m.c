#include <Python.h>

static struct PyModuleDef d = {PyModuleDef_HEAD_INIT, "x", 0, -1, 0};
PyMODINIT_FUNC PyInit_right(void) { return PyModule_Create(&d); }
