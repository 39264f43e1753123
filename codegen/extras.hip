namespace tl {

// ---- Narrow floats

// Rounds a magnitude to a format with this mantissa and bias, by adding a number whose last place
// is the format's. That number's low byte is the code of the binade below, so the sum's is the code.
template <int Mantissa, int Bias> DEVICE u8 narrow(f32 x) {
    u32 exponent = max(bits<u32>(x) >> 23 & 0xFF, 128u - Bias);
    u32 magic = exponent * ((1 << 23) + (1 << Mantissa)) + ((23 - Mantissa) << 23) - ((128 - Bias) << Mantissa);
    return bits<u32>(x + bits<f32>(magic));
}
// 480, 65536 and 98304 are what the codes of NaN and infinity would be worth.
DEVICE e4m3 to_e4m3(f32 x) {
    return (bits<u32>(x) >> 24 & 0x80) | narrow<3, 7>(where(x != x, 480.0f, min(abs(x), 448.0f)));
}
DEVICE e5m2 to_e5m2(f32 x) {
    f32 size = where(x != x, 98304.0f, where(abs(x) == inf, 65536.0f, min(abs(x), 57344.0f)));
    return (bits<u32>(x) >> 24 & 0x80) | narrow<2, 15>(size);
}
DEVICE f32 from_e4m3(e4m3 x) {
    f32 value = f32(bits<f16>(u16((x & 0x80) << 8 | (x & 0x7F) << 7))) * 256;
    return where((x & 0x7F) == 0x7F, nan, value);
}
DEVICE f32 from_e5m2(e5m2 x) { return f32(bits<f16>(u16(x << 8))); }
DEVICE bf16 truncate_bf16(f32 x) { return where(x != x, 0x7FC00000u, bits<u32>(x)) >> 16; }

// ---- Words of four fp8

#ifdef __GFX12__
// The instructions do not saturate, so these clamp first. A NaN passes, and for e5m2 an infinity.
DEVICE f32 clamp_e4m3(f32 x) {
    asm("v_maximumminimum_f32 %0, %1, -%2, %2" : "=v"(x) : "v"(x), "s"(448.0f));
    return x;
}
DEVICE f32 clamp_e5m2(f32 x) { return fma(x, 0x1p-126f, __builtin_amdgcn_fmed3f(x, -57344.0f, 57344.0f)); }
#define FP8(format, name) \
    DEVICE u32 pack_##format(f32 x, f32 y, f32 z, f32 w) { \
        x = clamp_##format(x), y = clamp_##format(y), z = clamp_##format(z), w = clamp_##format(w); \
        u32 low = __builtin_amdgcn_cvt_pk_##name##_f32(x, y, bits<u32>(x), false); \
        return __builtin_amdgcn_cvt_pk_##name##_f32(z, w, low, true); \
    } \
    DEVICE f32 unpack_##format(u32 word, int i) { \
        return (i < 2 ? __builtin_amdgcn_cvt_pk_f32_##name(word, false) \
                      : __builtin_amdgcn_cvt_pk_f32_##name(word, true))[i % 2]; \
    }
FP8(e4m3, fp8) FP8(e5m2, bf8)
#undef FP8
DEVICE u32 unpack_e4m3_pair(u32 word, int i) {
    return bits<u32>(__builtin_amdgcn_cvt_pkrtz(unpack_e4m3(word, 2 * i), unpack_e4m3(word, 2 * i + 1)));
}
#else
// Each magnitude moves one bit down, which makes an f16 of 1/256 of the value. The bit that this
// frees is set for NaN.
DEVICE u32 unpack_e4m3_pair(u32 word, int i) {
    u32 sizes = word & 0x7F7F7F7F, marked = sizes | ((sizes + 0x01010101) & 0x80808080);
    u32 high = (word & 0x80808080) | (marked >> 1 & 0x7F7F7F7F), low = word << 7 & 0x80808080;
    return mul_pairs(permute(low, high, i ? 0x7362 : 0x5140), 0x5C005C00);
}
#endif

// ---- Functions that no instruction computes

template <class... Rest> DEVICE f32 polynomial(f32 x, f32 first, Rest... rest) {
    if constexpr (sizeof...(rest) == 0)
        return first;
    else
        return fma(polynomial(x, rest...), x, first);
}
DEVICE f32 rsqrt(f32 x) { return 1 / sqrt(x); }

DEVICE f32 tanh(f32 x) {
    f32 near = x * polynomial(x * x, 1, -1 / 3.0f, 2 / 15.0f, -17 / 315.0f, 62 / 2835.0f,
                              -1382 / 155925.0f, 21844 / 6081075.0f);
    f32 far = fma(-2, rough_inverse(rough_exp(2 * abs(x)) + 1), 1);
    return where(abs(x) < 0.4f, near, copysign(far, x));
}

// The Taylor series near 0, else a least-squares fit to log2(1 - erf) from 1 to 4.
DEVICE f32 erf(f32 x) {
    f32 near = 1.12837917f * x *
               polynomial(x * x, 1, -1 / 3.0f, 1 / 10.0f, -1 / 42.0f, 1 / 216.0f, -1 / 1320.0f,
                          1 / 9360.0f, -1 / 75600.0f, 1 / 685440.0f, -1 / 6894720.0f);
    f32 log_tail = polynomial(min(abs(x), 4.0f) - 1, -2.66841674f, -3.80721903f, -1.21641517f,
                              -0.0596792102f, 0.0139581123f, -0.00241506076f, 0.00021281412f);
    return where(abs(x) >= 1, copysign(1 - rough_exp2(log_tail), x), near);
}

// The exponential is never above 1, so it cannot overflow where the result is a denormal.
DEVICE f32 sigmoid(f32 x) {
    f32 small = exp(-abs(x));
    return where(x < 0, small, 1.0f) * rough_inverse(1 + small);
}
DEVICE f32 rough_sigmoid(f32 x) { return rough_inverse(1 + rough_exp(-x)); }

DEVICE f32 expm1(f32 x) {
    f32 rest = polynomial(x, 1 / 2.0f, 1 / 6.0f, 1 / 24.0f, 1 / 120.0f, 1 / 720.0f, 1 / 5040.0f,
                          1 / 40320.0f, 1 / 362880.0f, 1 / 3628800.0f, 1 / 39916800.0f);
    return where(abs(x) < 1, copysign(fma(x * x, rest, x), x), exp(x) - 1);
}

// What 1 + x rounds away comes back through the logarithm's slope.
DEVICE f32 log1p(f32 x) {
    f32 sum = 1 + x, main = log(sum);
    f32 whole = where(abs(main) < inf, fma(x - (sum - 1), rough_inverse(sum), main), main);
    return where(sum == 1, x, whole);
}

// log2(x) as high + low, to about 29 bits, from the series of 2 atanh((m - 1) / (m + 1)) for a
// mantissa m between the square roots of 1/2 and 2.
DEVICE f32 wide_log2(f32 x, f32 &low) {
    bool tiny = x < 0x1p-126f;
    u32 word = bits<u32>(where(tiny, x * 0x1p24f, x));
    i32 shift = i32(word - 0x3F3504F3) >> 23;
    f32 u = bits<f32>(word - (u32(shift) << 23)) - 1, inverse = rough_inverse(u + 2);
    f32 s = u * inverse, square = s * s, lost = fma(-s, u, fma(-2, s, u)) * inverse;
    f32 tail = fma(s * square, polynomial(square, 1 / 3.0f, 1 / 5.0f, 1 / 7.0f, 1 / 9.0f, 1 / 11.0f),
                   fma(lost, square, lost));
    constexpr f32 factor = 2.88539004f, factor_low = 3.85192607e-8f; // 2 / ln 2
    f32 series = s + tail, part = series * factor, exponent = f32(shift - where(tiny, 24, 0));
    f32 high = exponent + part;
    low = (exponent - high + part) +
          (fma(series, factor, -part) + fma(s - series + tail, factor, series * factor_low));
    return where(x == 0, -inf, where(x < inf, high, x));
}
DEVICE f32 pow(f32 x, f32 y) {
    f32 low, high = wide_log2(abs(x), low), power = y * high;
    f32 whole = rint(min(max(power, -200.0f), 200.0f));
    f32 rest = where(abs(power) < 200, power - whole + fma(y, low, fma(y, high, -power)), 0.0f);
    // Either half of the exponent makes a normal number.
    i32 half = i32(whole) >> 1;
    f32 size = rough_exp2(rest) * bits<f32>((127 + half) << 23) * bits<f32>((127 + i32(whole) - half) << 23);
    size = where((y == 0) | (abs(x) == 1), 1.0f, where(power != power, nan, size));
    bool is_whole = floor(y) == y, is_odd = is_whole & (floor(y * 0.5f) * 2 != y);
    return where((x < 0) & (x > -inf) & !is_whole, nan, where(is_odd, copysign(size, x), size));
}

// 64 bits of 1 / (2 pi), from bit `first` on, where bit 64 is the first after the point.
DEVICE u64 inverse_tau(int first) {
    constexpr u64 a = 0x28BE60DB9391054A, b = 0x7F09D5F47D4D3770, c = 0x36D8A5664F10E410,
                  d = 0x7F9458EAF7AEF158;
    u64 high = where(first < 64, u64(0), where(first < 128, a, where(first < 192, b, c)));
    u64 low = where(first < 64, a, where(first < 128, b, where(first < 192, c, d)));
    return high << (first & 63) | low >> 1 >> (~first & 63);
}
// sin(|x| + quarters * pi / 2). The angle is reduced in fixed point, which is exact for any float.
DEVICE f32 sine_from(f32 x, u32 quarters) {
    u32 word = bits<u32>(max(abs(x), 0.5f));
    u64 mantissa = (word & 0x7FFFFF) | 0x800000;
    int first = i32(word >> 23) - 150 + 64;
    u64 turns = mantissa * inverse_tau(first) + (mantissa * (inverse_tau(first + 64) >> 32) >> 32);
    bool small = abs(x) < 0.5f;
    quarters += where(small, 0u, u32((turns + (1ull << 61)) >> 62));
    f32 r = where(small, abs(x), f32(i64(turns << 2)) * (1.57079633f * 0x1p-64f));
    f32 sine = r * polynomial(r * r, 1, -1 / 6.0f, 1 / 120.0f, -1 / 5040.0f, 1 / 362880.0f);
    f32 cosine = polynomial(r * r, 1, -0.5f, 1 / 24.0f, -1 / 720.0f, 1 / 40320.0f, -1 / 3628800.0f);
    f32 result = bits<f32>(bits<u32>(where(quarters & 1, cosine, sine)) ^ (quarters & 2) << 30);
    return where(abs(x) < inf, result, nan);
}
DEVICE f32 sin(f32 x) { return sine_from(x, bits<u32>(x) >> 31 << 1); }
DEVICE f32 cos(f32 x) { return sine_from(x, 1); }

// Philox4x32-10.
DEVICE Vector<u32, 4> philox(i64 seed, i64 counter) {
    u32 key0 = seed, key1 = seed >> 32, x = u64(counter) >> 2, y = u64(counter) >> 34, z = 0, w = 0;
    EACH(round, 10) {
        u64 first = u64(x) * 0xD2511F53, second = u64(z) * 0xCD9E8D57;
        x = u32(second >> 32) ^ y ^ key0, y = second;
        z = u32(first >> 32) ^ w ^ key1, w = first;
        key0 += 0x9E3779B9, key1 += 0xBB67AE85;
    }
    return Vector<u32, 4>{x, y, z, w};
}
DEVICE f32 fraction(u32 word) { return f32(word >> 8) * 0x1p-24f; }
DEVICE f32 random(i64 seed, i64 counter) {
    auto w = philox(seed, counter);
    return fraction(where(counter & 2, where<u32>(counter & 1, w[3], w[2]), where<u32>(counter & 1, w[1], w[0])));
}
DEVICE void random_four(f32 *x, i64 seed, i64 counter) {
    auto words = philox(seed, counter);
    EACH(i, 4) x[i] = fraction(words[i]);
}

// ---- Atomics and print

// `store` is an exchange, and `eq` a compare-and-swap.
enum class Update { add, min, max, store, eq };

// On floats. A u16 here is a bf16.
template <Update How, class T> DEVICE T updated(T old, T x, T expected) {
    if constexpr (How == Update::store)
        return x;
    else if constexpr (How == Update::eq)
        return where(bits<Bits<T>>(old) == bits<Bits<T>>(expected), x, old);
    else if constexpr (same<T, f16>)
        return f16(updated<How>(f32(old), f32(x), 0.0f));
    else if constexpr (same<T, bf16>)
        return to_bf16(updated<How>(from_bf16(old), from_bf16(x), 0.0f));
    else
        return How == Update::add ? old + x : How == Update::min ? min(old, x) : max(old, x);
}
// It guesses that the word is 0, and stops once it has seen one that it would leave as it is.
template <bool Global, Update How, class T> DEVICE T update_word(u8 *place, T x, T expected) {
    u32 shift = sizeof(T) == 2 ? (u64(place) & 2) * 8 : 0, seen = 0;
    u32 *word = (u32 *)(place - shift / 8), field = u32(Bits<T>(~0u)) << shift;
    for (bool guessed = true;; guessed = false) {
        T old = bits<T>(Bits<T>(seen >> shift));
        u32 wanted = (seen & ~field) | u32(bits<Bits<T>>(updated<How>(old, x, expected))) << shift;
        if ((!guessed && wanted == seen) || exchange_if<Global>(word, seen, wanted)) return old;
    }
}
template <bool Global, Update How, class T>
DEVICE T atomic(T x, T expected, void *memory, i64 offset, bool mask = true) {
    u8 *place = (u8 *)memory + offset;
    Bits<T> seen = bits<Bits<T>>(expected);
    if (!mask) return bits<T>(Bits<T>(0));
    if constexpr (sizeof(T) == 2 || (same<T, f32> && (How == Update::min || How == Update::max)))
        return update_word<Global, How>(place, x, expected);
    else if constexpr (How == Update::add)
        return fetch_add<Global>((T *)place, x);
    else if constexpr (How == Update::min)
        return fetch_min<Global>((T *)place, x);
    else if constexpr (How == Update::max)
        return fetch_max<Global>((T *)place, x);
    else if constexpr (How == Update::store)
        return bits<T>(exchange<Global>((Bits<T> *)place, bits<Bits<T>>(x)));
    else
        return exchange_if<Global>((Bits<T> *)place, seen, bits<Bits<T>>(x)), bits<T>(seen);
}
template <bool Global, class T> DEVICE void atomic_add(T x, void *memory, i64 offset, bool mask = true) {
    atomic<Global, Update::add>(x, x, memory, offset, mask);
}

struct PrintLog {
    u32 count, capacity;
    struct {
        u32 statement, grid[3], sequence, element;
        u64 bits;
    } records[1];
};
DEVICE void log_record(PrintLog *log, u32 statement, i64 value, u32 element, bool mask, u32 sequence,
                       u32 x, u32 y, u32 z) {
    if (!mask) return;
    u32 slot = fetch_add<true>(&log->count, 1u);
    if (slot < log->capacity) (&log->records[0])[slot] = {statement, {x, y, z}, sequence, element, u64(value)};
}

} // namespace tl
