// exp and log without calls or branches, good to about 1e-14. Any compiler can vectorise them,
// and the loop's constants stay in registers, which a call to a vector library would spill.
#include <cstdint>
#include <cstring>

inline double _infinity = HUGE_VAL;  // no constant, or -ffast-math would reason it away

template <class To, class From> static inline To _same_bits(From from)
{
    To to;
    std::memcpy(&to, &from, sizeof to);
    return to;
}

static inline double _multiply_add(double a, double b, double c) { return a * b + c; }
#ifdef FP_FAST_FMAF
static inline float _multiply_add(float a, float b, float c) { return fmaf(a, b, c); }
#else
static inline float _multiply_add(float a, float b, float c) { return a * b + c; }
#endif

// The sum of c[k] * x^k, by Horner's rule.
template <class Real> static inline Real _series(Real, double c) { return c; }
template <class Real, class... Later> static inline Real _series(Real x, double c, Later... later)
{
    return _multiply_add(x, _series(x, later...), (Real)c);
}

// x = n log 2 + r with a small r, so exp x = 2^n exp r. At the limits, 2^n is 0 and infinity.
static inline __attribute__((always_inline)) double _inline_exp(double x)
{
    x = x < -709 ? -709 : x;
    x = x > 710 ? 710 : x;
    const double n = rint(x * M_LOG2E), r = x - n * M_LN2;
    // The polynomial interpolates exp at the Chebyshev points of |r| <= log(2) / 2. Its even and
    // odd terms need not wait for each other.
    const double even = _series(r * r, 1.0000000000000135, 0.4999999999943814, 0.041666667040776456,
                                0.0013888801714761622, 2.488447635159146e-05);
    const double odd = _series(r * r, 1.0000000000000013, 0.16666666666615607, 0.008333333367332009,
                               0.0001984119061583585, 2.763265575933203e-06);
    // Adding 2^52 leaves the biased exponent in the low bits.
    return (even + r * odd) * _same_bits<double>(_same_bits<uint64_t>(n + (0x1p52 + 1023)) << 52);
}

// x = 2^n m with m near 1, and log m = 2 artanh((m - 1) / (m + 1)).
static inline __attribute__((always_inline)) double _inline_log(double x)
{
    const uint64_t bits = _same_bits<uint64_t>(x), root_half = 0x3fe6a09e667f3bcd;
    const uint64_t exponent = (bits - root_half) & 0xfff0000000000000;
    const double m = _same_bits<double>(bits - exponent), n = (int32_t)(exponent >> 32) >> 20;
    // Outside the positive finite numbers the quotient is undefined, and the processor flags that.
    const bool is_regular = bits - 1 < 0x7fefffffffffffff;
    const double near_one = is_regular ? m : _infinity;
    const double s = (near_one - 1) / (near_one + 1), z = s * s;
    const double series = _series(z * z, 2., 2. / 5, 2. / 9, 2. / 13) +
                          z * _series(z * z, 2. / 3, 2. / 7, 2. / 11, 2. / 15);
#ifdef HEEDS_NAN
    if (!is_regular) return x == 0 ? -_infinity : x > 0 ? x : s;
#endif
    return n * M_LN2 + s * series;
}

// The same in single precision, good to about 2e-7.
namespace narrow_math {
static inline __attribute__((always_inline)) float _inline_exp(float x)
{
    x = x < -88 ? -88 : x;
    x = x > 89 ? 89 : x;
    const float n = rintf(x * (float)M_LOG2E), r = _multiply_add(n, (float)-M_LN2, x);
    const float even = _series(r * r, 1.00000008, 0.499988694, 0.0419175072);
    const float odd = _series(r * r, 1.00000001, 0.166665053, 0.00836914849);
    return _multiply_add(r, odd, even) * _same_bits<float>(_same_bits<uint32_t>(n + (0x1p23f + 127)) << 23);
}

static inline __attribute__((always_inline)) float _inline_log(float x)
{
    const uint32_t bits = _same_bits<uint32_t>(x), exponent = (bits - 0x3f3504f3) & 0xff800000;
    const float m = _same_bits<float>(bits - exponent), n = (int32_t)exponent >> 23;
    const bool is_regular = bits - 1 < 0x7f7fffff;
    const float near_one = is_regular ? m : (float)_infinity;
    const float s = (near_one - 1) / (near_one + 1);
#ifdef HEEDS_NAN
    if (!is_regular) return x == 0 ? -_infinity : x > 0 ? x : s;
#endif
    return n * (float)M_LN2 + s * _series(s * s, 2., 2. / 3, 2. / 5, 2. / 7);
}
}

#define exp _inline_exp
#define log _inline_log
