namespace tl {

// Integers wrap, whatever the compiler's flags.
template <int Bytes> struct Unsigned { using type = u32; };
template <> struct Unsigned<1> { using type = u8; };
template <> struct Unsigned<2> { using type = u16; };
template <> struct Unsigned<8> { using type = u64; };
template <class T> using Bits = typename Unsigned<sizeof(T)>::type;
template <class T, class U> DEVICE T add(T x, U y) { return T(Bits<T>(x) + Bits<T>(y)); }
template <class T, class U> DEVICE T sub(T x, U y) { return T(Bits<T>(x) - Bits<T>(y)); }
template <class T, class U> DEVICE T mul(T x, U y) { return T(Bits<T>(x) * Bits<T>(y)); }
template <class T, class U> DEVICE T shl(T x, U y) { return T(Bits<T>(x) << y); }
template <class T> DEVICE T neg(T x) { return sub(T(0), x); }
DEVICE f32 add(f32 x, f32 y) { return x + y; }

template <class T> DEVICE T min(T x, T y) { return x < y ? x : y; }
template <class T> DEVICE T max(T x, T y) { return x > y ? x : y; }
template <class T> DEVICE T abs(T x) { return x < 0 ? neg(x) : x; }
template <class T> DEVICE T popcount(T x) {
    return count_ones(u32(x)) + (sizeof(T) == 8 ? count_ones(u32(u64(x) >> 32)) : 0);
}
DEVICE f32 rough_exp(f32 x) { return rough_exp2(x * 1.44269504f); }
// The inverse of a huge or tiny y is out of range, so both operands first take a power of two near
// y's inverse square root.
DEVICE f32 rough_div(f32 x, f32 y) {
    f32 scale = bits<f32>(0x5F000000 - (bits<u32>(y) >> 1 & 0x3F800000));
    return x * scale * rough_inverse(y * scale);
}

// Rounds down, and gives 0 for a divisor of 0.
template <class T> DEVICE T div(T x, T y) {
    bool special = (y == 0) | (T(-1) < 0 && y == T(-1));
    T divisor = as_divisor(where(special, T(1), y)), quotient = x / divisor;
    quotient -= (quotient * divisor != x) & ((x < 0) != (y < 0));
    return where(special, mul(x, y), quotient);
}
template <class T> DEVICE T mod(T x, T y) { return where(y == 0, T(0), sub(x, mul(div(x, y), y))); }
// The counter's next value, which stops at the end rather than wrap.
DEVICE i32 advance(i32 i, i32 step, i32 end) { return u32(sub(end, i)) > u32(step) ? i + step : end; }

DEVICE f32 from_bf16(bf16 x) { return bits<f32>(u32(x) << 16); }
// `whole` has no fraction.
template <class T> DEVICE T saturate(f32 whole) {
    constexpr int width = 8 * sizeof(T) - (T(-1) < 0);
    constexpr T largest = T((1ull << width) - 1), smallest = T(~largest);
    bool above = whole >= f32(1ull << width);
    T inside = T(where(above | (whole != whole), 0.0f, max(whole, f32(smallest))));
    return where(above, largest, inside);
}

// Narrow elements in and out of a register.
template <class T> DEVICE T part(u32 word, int i) { return bits<Vector<T, 4 / sizeof(T)>>(word)[i]; }
template <class T> DEVICE auto pack(T x, T y) { return bits<Bits<Vector<T, 2>>>(Vector<T, 2>{x, y}); }
template <class T> DEVICE u32 pack(T x, T y, T z, T w) { return bits<u32>(Vector<T, 4>{x, y, z, w}); }

template <int N, class T> DEVICE T sum(const T *x) {
    if constexpr (N == 1) {
        return x[0];
    } else {
        // Two chains, which can issue in pairs.
        T chains[2] = {x[0], x[1]};
        EACH(i, N - 2) {
            if constexpr (same<T, f32> && N >= 16 && N % 2 == 0)
                if (i % 2 == 0) side_by_side(chains, x + i + 2);
            chains[i % 2] = add(chains[i % 2], x[i + 2]);
        }
        return add(chains[0], chains[1]);
    }
}
template <int Signs> DEVICE f32 dot_word(f32 x, f32 y, f32 sum) { return fma(x, y, sum); }
template <class T, int N, int Signs, class Word> DEVICE T dot(const Word *x, const Word *y) {
    T result = T(-0.0f);
    EACH(i, N) result = dot_word<Signs>(x[i], y[i], result);
    return result;
}
template <int N> DEVICE bool any(const bool *x) {
    bool result = false;
    EACH(i, N) result |= x[i];
    return result;
}
template <int N, class T> DEVICE T largest(const T *x) {
    T result = x[0];
    EACH(i, N - 1) result = max(result, x[i + 1]);
    return result;
}
template <int N> DEVICE f32 largest_quiet(const f32 *x) {
    f32 result = x[0];
    EACH(i, N / 2) result = max_quiet(result, x[2 * i + 1], x[min(2 * i + 2, N - 1)]);
    return result;
}
template <int N, class T> DEVICE T smallest(const T *x) {
    T result = x[0];
    EACH(i, N - 1) result = min(result, x[i + 1]);
    return result;
}

// What lane ((own & ~Cleared) ^ Flipped) holds.
template <int Cleared, int Flipped> DEVICE u32 other_lane(u32 x) {
    if constexpr (Cleared == 0)
        return shuffle_word<Flipped>(x);
    else
        return swizzle_word<Cleared, Flipped>(x);
}
template <int Cleared, int Flipped, class T> DEVICE T from_lane(T x) {
    if constexpr (sizeof(T) == 8) {
        return T(u64(other_lane<Cleared, Flipped>(u32(x >> 32))) << 32 | other_lane<Cleared, Flipped>(u32(x)));
    } else if constexpr (same<T, bool>) {
        return other_lane<Cleared, Flipped>(u32(x));
    } else {
        return bits<T>(Bits<T>(other_lane<Cleared, Flipped>(bits<Bits<T>>(x))));
    }
}
// A mask of 0 tells the compiler that all lanes hold the same.
template <int Mask, class T> DEVICE T shuffle(T x) { return from_lane<0, Mask>(x); }
template <class T> DEVICE T uniform(T x) { return shuffle<0>(x); }

// ---- Memory. N registers move at a time, at an offset in bytes.

// These two are inlined thousands of times, and LLVM's time grows with the square of a kernel's loops.
template <int N, int ToStep = 1, int FromStep = 1, class To, class From> DEVICE void assign(To &to, From &&from) {
    if constexpr (N > 1) assign<N - 1, ToStep, FromStep>(to, from);
    to[ToStep * (N - 1)] = from[FromStep * (N - 1)];
}
template <int N, class T> DEVICE void zero_unless(bool mask, T *x) {
    if constexpr (N > 1) zero_unless<N - 1>(mask, x);
    x[N - 1] = where(mask, x[N - 1], T(0));
}
template <int N, class T> DEVICE auto join(const T *x) {
    if constexpr (N == 1) {
        return x[0];
    } else {
        Vector<T, N> all;
        assign<N>(all, x);
        return all;
    }
}
template <int N, class T, class All> DEVICE void split(T *x, All all) {
    if constexpr (N == 1)
        x[0] = bits<T>(all);
    else
        assign<N>(x, bits<Vector<T, N>>(all));
}
template <int N, class T> DEVICE void pin(T *x, const T *from) { split<N>(x, opaque(join<N>(from))); }
template <int N, class T> struct __attribute__((may_alias)) Cell { Vector<T, N> all; };
template <class T> struct __attribute__((may_alias)) Cell<1, T> { T all; };

template <int N, class T> DEVICE void read(T *x, const u8 *buffer, i32 offset, bool mask = true) {
    split<N>(x, ((const Cell<N, T> *)(buffer + offset))->all);
    zero_unless<N>(mask, x);
}
template <int N, class T, class Element>
DEVICE void read(T *x, const Element *tensor, i64 offset, bool mask = true) {
    Cell<N, T> cell = {};
    if (mask) cell.all = ((const Cell<N, T> *)((const u8 *)tensor + offset))->all;
    split<N>(x, cell.all);
}
template <int N, class T, class Offset>
DEVICE void write(const T *x, void *memory, Offset offset, bool mask = true) {
    if (mask) ((Cell<N, T> *)((u8 *)memory + offset))->all = join<N>(x);
}

template <int N, class T, class Offset>
DEVICE void load(T *x, Window w, Offset offset, bool mask = true) {
    split<N>(x, load_bytes<N * sizeof(T)>(w, offset, mask));
}
template <int N, class T, class Offset>
DEVICE void store(const T *x, Window w, Offset offset, bool mask = true) {
    store_bytes(join<N>(x), w, offset, mask);
}

} // namespace tl
