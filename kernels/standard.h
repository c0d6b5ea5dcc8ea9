// What device code commonly takes from the standard headers, which NVRTC lacks.
// headers.py gives this text under each of their names, on both devices.
#ifndef NORMWATCH_STANDARD_H
#define NORMWATCH_STANDARD_H

#define NW_INTEGER_TYPES                                   \
  typedef signed char int8_t;                              \
  typedef short int16_t;                                   \
  typedef int int32_t;                                     \
  typedef long long int64_t;                               \
  typedef long long intptr_t;                              \
  typedef unsigned char uint8_t;                           \
  typedef unsigned short uint16_t;                         \
  typedef unsigned uint32_t;                               \
  typedef unsigned long long uint64_t;                     \
  typedef unsigned long long uintptr_t;
NW_INTEGER_TYPES
typedef unsigned uint;
namespace std {
NW_INTEGER_TYPES
using ::size_t;
using ::abs, ::fabs, ::fma, ::fmax, ::fmin, ::isfinite, ::isinf, ::isnan, ::sqrt;
}  // namespace std

#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fffffff)
#define FLT_MAX 3.402823466e38f
#define FLT_MIN 1.175494351e-38f
#define FLT_EPSILON 1.192092896e-7f
#define INT_MAX 2147483647
#define INT_MIN (-INT_MAX - 1)
#endif
