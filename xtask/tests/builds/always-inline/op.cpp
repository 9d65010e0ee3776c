#include <c10/core/ScalarType.h>
template <class F>
inline int my_call(F f, int n) {
  return f(n);
}
C10_ALWAYS_INLINE int fact(int n) { return n < 2 ? 1 : n * my_call(fact, n - 1); }
int my_entry(int x) { return fact(x); }
