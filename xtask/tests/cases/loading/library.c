// Every library of this project. setup.py chooses its parts.

#include <stdio.h>
#include <stdlib.h>

#ifdef DEFINES
int DEFINES(void) { return 1; }
#endif

#ifdef CALLS
int CALLS(void);
int call(void) { return CALLS(); }
#endif

#ifdef CLAIMS
// As with an operator's namespace, a process has room for one such library.
__attribute__((constructor)) static void claim(void) {
  if (getenv(CLAIMS)) {
    fputs(CLAIMS " is taken\n", stderr);
    abort();
  }
  setenv(CLAIMS, "1", 1);
}
#endif

#ifdef INIT
#include <Python.h>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "module"};
#ifdef HIDDEN
__attribute__((visibility("hidden")))
#endif
PyObject* INIT(void) {
  return PyModuleDef_Init(&definition);
}
#endif
