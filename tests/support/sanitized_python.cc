// Python with the sanitizers linked in, which an instrumented module needs. Unlike a preloaded
// runtime, they follow sys.executable into child interpreters, and stay out of other programs.

#include <Python.h>

#include <cstdlib>

// The interpreter and its packages leave memory allocated at exit.
extern "C" const char* __asan_default_options() { return "detect_leaks=0"; }

int main(int argc, char** argv) {
  // Python's own pools would hide an overflow from one small object into the next.
  setenv("PYTHONMALLOC", "malloc", /*replace=*/1);
  return Py_BytesMain(argc, argv);
}
