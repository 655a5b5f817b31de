// exp and log without calls or branches, good to about 1e-14. Any compiler can vectorise them,
// and the loop's constants stay in registers, which a call to a vector library would spill.
#include <cstdint>
#include <cstring>

template <class To, class From> static inline To _same_bits(From from)
{
    To to;
    std::memcpy(&to, &from, sizeof to);
    return to;
}

// The sum of c[k] * x^k by Estrin's scheme, whose products do not wait for each other.
static inline double _cubic(double x, double c0, double c1, double c2, double c3)
{
    return (c0 + c1 * x) + (x * x) * (c2 + c3 * x);
}

// x = n log 2 + r with a small r, so exp x = 2^n exp r. It saturates at exp(+-700).
static inline __attribute__((always_inline)) double _inline_exp(double x)
{
    x = x < -700 ? -700 : x;
    x = x > 700 ? 700 : x;
    const double n = rint(x * M_LOG2E), r = x - n * M_LN2, r4 = (r * r) * (r * r);
    // The polynomial interpolates exp at the Chebyshev points of |r| <= log(2) / 2.
    const double series =
        _cubic(r, 1.0000000000000135, 1.0000000000000013, 0.4999999999943814, 0.16666666666615607) +
        r4 * (_cubic(r, 0.041666667040776456, 0.008333333367332009, 0.0013888801714761622,
                     0.0001984119061583585) +
              r4 * (2.488447635159146e-05 + 2.763265575933203e-06 * r));
    // Adding 2^52 leaves the biased exponent in the low bits.
    return series * _same_bits<double>(_same_bits<uint64_t>(n + (0x1p52 + 1023)) << 52);
}

// x = 2^n m with m near 1, and log m = 2 artanh((m - 1) / (m + 1)).
static inline __attribute__((always_inline)) double _inline_log(double x)
{
    const uint64_t bits = _same_bits<uint64_t>(x), root_half = 0x3fe6a09e667f3bcd;
    const uint64_t exponent = (bits - root_half) & 0xfff0000000000000;
    const double m = _same_bits<double>(bits - exponent), n = (int32_t)(exponent >> 32) >> 20;
    const double s = (m - 1) / (m + 1), z = s * s, z4 = (z * z) * (z * z);
    const double series = _cubic(z, 2, 2. / 3, 2. / 5, 2. / 7) +
                          z4 * _cubic(z, 2. / 9, 2. / 11, 2. / 13, 2. / 15);
    return x > 0 ? n * M_LN2 + s * series : -1e300;  // so large that the range check sees it
}

#define exp _inline_exp
#define log _inline_log
