// float16 and bfloat16. Arithmetic is done in float and rounded once, as the hardware does.
#pragma once

namespace nw {

struct Float16 {
  static float widen(unsigned short bits) {
    const unsigned sign = (bits & 0x8000u) << 16, rest = (bits & 0x7fffu) << 13;
    if (rest >= 0x7c00u << 13) return bit_cast<float>(sign | 0x7f800000u | rest);
    // Scaling by a power of two corrects the exponent's bias, for subnormals too.
    return bit_cast<float>(sign | rest) * 0x1p112f;
  }
  static unsigned short narrow(float value) {
    const unsigned bits = bit_cast<unsigned>(value), sign = bits >> 16 & 0x8000u, size = bits & 0x7fffffffu;
    if (size > 0x7f800000u) return 0x7fff;
    if (size >= 0x477ff000u) return sign | 0x7c00u;  // 65520 and above round to infinity
    // A subnormal's last place is that of floats near 0.5, so adding 0.5 rounds it.
    if (size < 0x38800000u) return sign | (bit_cast<unsigned>(bit_cast<float>(size) + 0.5f) & 0x7ffu);
    return sign | (size - (112u << 23) + 0xfffu + (size >> 13 & 1)) >> 13;
  }
};

struct BFloat16 {
  static float widen(unsigned short bits) { return bit_cast<float>(unsigned(bits) << 16); }
  static unsigned short narrow(float value) {
    const unsigned bits = bit_cast<unsigned>(value);
    return value != value ? 0x7fff : (bits + 0x7fffu + (bits >> 16 & 1)) >> 16;
  }
};

#define NW_OPERATOR(Type, op, result)                                 \
  friend Type operator op(Type a, Type b) { return result; }          \
  friend Type& operator op##=(Type& a, Type b) { return a = a op b; }

template <class Format>
struct Half {
  unsigned short bits;
  Half() = default;
  template <class T, class = decltype(T() * 1.f)>
  Half(T value) : bits(Format::narrow(float(value))) {}
  operator float() const { return Format::widen(bits); }
  NW_OPERATOR(Half, +, float(a) + float(b))
  NW_OPERATOR(Half, -, float(a) - float(b))
  NW_OPERATOR(Half, *, float(a) * float(b))
  NW_OPERATOR(Half, /, float(a) / float(b))
  friend Half operator-(Half a) { return -float(a); }
};

template <class Format>
struct alignas(4) Half2 {
  Half<Format> x, y;
  Half2() = default;
  Half2(Half<Format> x, Half<Format> y) : x(x), y(y) {}
  NW_OPERATOR(Half2, +, Half2(a.x + b.x, a.y + b.y))
  NW_OPERATOR(Half2, -, Half2(a.x - b.x, a.y - b.y))
  NW_OPERATOR(Half2, *, Half2(a.x * b.x, a.y * b.y))
  NW_OPERATOR(Half2, /, Half2(a.x / b.x, a.y / b.y))
  friend Half2 operator-(Half2 a) { return {-a.x, -a.y}; }
};

}  // namespace nw

// CUDA spells the conversions after the type: __half2float, __bfloat162float and so on.
#define NW_HALF_FUNCTIONS(name, H, H2)                                                      \
  inline float __##name##2float(H a) { return a; }                                          \
  inline H __float2##name(float a) { return a; }                                            \
  inline H __float2##name##_rn(float a) { return a; }                                       \
  inline H __double2##name(double a) { return a; }                                          \
  inline H __int2##name##_rn(int a) { return a; }                                           \
  inline H __ushort_as_##name(unsigned short a) { return nw::bit_cast<H>(a); }              \
  inline H __short_as_##name(short a) { return nw::bit_cast<H>(a); }                        \
  inline unsigned short __##name##_as_ushort(H a) { return a.bits; }                        \
  inline short __##name##_as_short(H a) { return a.bits; }                                  \
  inline float2 __##name##22float2(H2 a) { return {a.x, a.y}; }                             \
  inline H2 __float22##name##2_rn(float2 a) { return {a.x, a.y}; }                          \
  inline H2 __floats2##name##2_rn(float a, float b) { return {a, b}; }                      \
  inline H2 __float2##name##2_rn(float a) { return {a, a}; }                                \
  inline H2 __##name##2##name##2(H a) { return {a, a}; }                                    \
  inline H2 __halves2##name##2(H a, H b) { return {a, b}; }                                 \
  inline H2 make_##name##2(H a, H b) { return {a, b}; }                                     \
  inline H __low2##name(H2 a) { return a.x; }                                               \
  inline H __high2##name(H2 a) { return a.y; }                                              \
  inline float __low2float(H2 a) { return a.x; }                                            \
  inline float __high2float(H2 a) { return a.y; }                                           \
  inline H __hadd(H a, H b) { return a + b; }                                               \
  inline H __hsub(H a, H b) { return a - b; }                                               \
  inline H __hmul(H a, H b) { return a * b; }                                               \
  inline H __hdiv(H a, H b) { return a / b; }                                               \
  inline H __hfma(H a, H b, H c) { return fmaf(a, b, c); }                                  \
  inline H __hneg(H a) { return -a; }                                                       \
  inline H __habs(H a) { return fabsf(a); }                                                 \
  inline H __hmax(H a, H b) { return fmaxf(a, b); }                                         \
  inline H __hmin(H a, H b) { return fminf(a, b); }                                         \
  inline H hsqrt(H a) { return sqrtf(a); }                                                  \
  inline H hrsqrt(H a) { return rsqrtf(a); }                                                \
  inline H hrcp(H a) { return 1 / float(a); }                                               \
  inline bool __heq(H a, H b) { return float(a) == float(b); }                              \
  inline bool __hlt(H a, H b) { return float(a) < float(b); }                               \
  inline bool __hle(H a, H b) { return float(a) <= float(b); }                              \
  inline bool __hgt(H a, H b) { return float(a) > float(b); }                               \
  inline bool __hge(H a, H b) { return float(a) >= float(b); }                              \
  inline bool __hisnan(H a) { return isnan(float(a)); }                                     \
  inline H2 __hadd2(H2 a, H2 b) { return a + b; }                                           \
  inline H2 __hsub2(H2 a, H2 b) { return a - b; }                                           \
  inline H2 __hmul2(H2 a, H2 b) { return a * b; }                                           \
  inline H2 __h2div(H2 a, H2 b) { return a / b; }                                           \
  inline H2 __hneg2(H2 a) { return -a; }                                                    \
  inline H2 __hfma2(H2 a, H2 b, H2 c) { return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)}; }
