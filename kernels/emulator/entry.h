// Turns a kernel into a function that Python can call, and describes its parameters.
#pragma once

namespace nw {

// The letters of kernels/signature.py.
template <class T> constexpr char kind = __is_class(T) || __is_union(T) ? 'b' : 'i';
template <class T> constexpr char kind<T*> = 'p';
template <> inline constexpr char kind<float> = 'f';
template <> inline constexpr char kind<double> = 'f';

template <int... I> struct Indices {};
template <int N, int... I> struct Count : Count<N - 1, N - 1, I...> {};
template <int... I> struct Count<0, I...> : Indices<I...> {};

template <class... A, int... I>
inline void call(void (*kernel)(A...), [[maybe_unused]] void** arguments, Indices<I...>) {
  kernel(*static_cast<A*>(arguments[I])...);
}

template <class... A>
inline void call(void (*kernel)(A...), void** arguments) {
  call(kernel, arguments, Count<sizeof...(A)>{});
}

// Pairs of kind and size, then a zero.
template <class... A>
inline const int* parameters(void (*)(A...), int* out) {
  int* at = out;
  ((*at++ = kind<A>, *at++ = sizeof(A)), ...);
  *at = 0;
  return out;
}

// Reached first by every kernel that declares __launch_bounds__.
inline void launch_bounds(unsigned threads, unsigned = 0, unsigned = 0) {
  if (blockDim.x * blockDim.y * blockDim.z > threads)
    nw_trap("the block has more threads than the kernel's __launch_bounds__ allow");
}

}  // namespace nw
