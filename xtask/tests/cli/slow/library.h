// Stands for PyTorch's headers in shortcuts.rs. No source there names all of it.
#pragma once
struct Global {};
inline int tag(Global, long) { return 0; }
namespace at {
template <class T>
int tagged(T value) {
  return tag(value, 0);
}
inline int tags() { return tagged(Global{}); }

struct Tensor {
  int size() const { return 1; }
  int rarely() const;
};
inline int Tensor::rarely() const { return 2; }
inline int lerp(int weight) { return weight; }
inline int unnamed(int N) { return N + 1; }

template <class T>
struct Traits {
  static constexpr int bits = 1;
};
inline int instantiates() { return Traits<long>::bits; }

struct Shape {};
template <class T>
int describe(T value) {
  return show(value, 0);
}
inline int show(Shape, long) { return 0; }
inline int describes() { return describe(Shape{}); }

struct Any {
  Any(Shape) {}
};
inline int operator+(Any, Any) { return 0; }

template <class T>
struct Box {
  int length() const { return T().size(); }
  T last() const;
};
namespace nn {
struct Module {};
}  // namespace nn
}  // namespace at
