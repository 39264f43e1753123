#pragma clang fp contract(off)
#define DEVICE static inline __attribute__((device, always_inline, nodebug))
#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)

using f16 = _Float16;
using f32 = float;
using i8 = signed char;
using u8 = unsigned char;
using i16 = short;
using u16 = unsigned short;
using i32 = int;
using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;
using bf16 = u16; // these three are kept as bits
using e4m3 = u8;
using e5m2 = u8;

namespace tl {

template <class T, int N> using Vector __attribute__((ext_vector_type(N))) = T;
template <class A, class B> constexpr bool same = __is_same(A, B);
constexpr f32 inf = __builtin_inff(), nan = __builtin_nanf("");

template <class To, class From> DEVICE To bits(From x) { return __builtin_bit_cast(To, x); }
template <class T> DEVICE T where(bool condition, T yes, T no) { return condition ? yes : no; }
template <class T> DEVICE T min(T x, T y) { return x < y ? x : y; }
template <class T> DEVICE T max(T x, T y) { return x > y ? x : y; }
template <class T> DEVICE T abs(T x) { return x < 0 ? -x : x; }
DEVICE f32 min(f32 x, f32 y) { return __builtin_fminf(x, y); }
DEVICE f32 max(f32 x, f32 y) { return __builtin_fmaxf(x, y); }
DEVICE f32 abs(f32 x) { return __builtin_fabsf(x); }
DEVICE f32 fma(f32 x, f32 y, f32 z) { return __builtin_fmaf(x, y, z); }
DEVICE f32 rough_exp(f32 x) { return __builtin_amdgcn_exp2f(x * 1.44269504f); }

// Rounds down, and gives 0 for a divisor of 0.
template <class T> DEVICE T div(T x, T y) {
    bool special = (y == 0) | (T(-1) < 0 && y == T(-1));
    T divisor = where(special, T(1), y), quotient = x / divisor;
    quotient -= (quotient * divisor != x) & ((x < 0) != (y < 0));
    return where(special, x * y, quotient);
}
template <class T> DEVICE T mod(T x, T y) { return where(y == 0, T(0), x - div(x, y) * y); }
// The counter's next value, which stops at the end rather than wrap.
DEVICE i32 advance(i32 i, i32 step, i32 end) { return u32(end - i) > u32(step) ? i + step : end; }

// A multiply-add can round straight into either half of a register, where a conversion would need
// packing too. The 1 is hidden so that LLVM keeps it.
DEVICE f16 to_f16(f32 x) {
    f32 one = 1;
    asm("" : "+s"(one));
    return __builtin_constant_p(x) ? f16(x) : f16(fma(x, one, -0.0f));
}
DEVICE f32 from_bf16(bf16 x) { return bits<f32>(u32(x) << 16); }
DEVICE bf16 round_bf16(f32 x) { return (bits<u32>(x) + 0x7FFF + (bits<u32>(x) >> 16 & 1)) >> 16; }
DEVICE bf16 to_bf16(f32 x) { return round_bf16(where(x != x, nan, x)); }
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
template <class T> DEVICE u32 pack(T x, T y) { return bits<u32>(Vector<T, 2>{x, y}); }
template <class T> DEVICE u32 pack(T x, T y, T z, T w) { return bits<u32>(Vector<T, 4>{x, y, z, w}); }

template <int N, class T> DEVICE T sum(const T *x) {
    if constexpr (N == 1) {
        return x[0];
    } else {
        // Two chains, which can issue in pairs.
        T chains[2] = {x[0], x[1]};
        EACH(i, N - 2) chains[i % 2] += x[i + 2];
        return chains[0] + chains[1];
    }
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
// LLVM would quiet each value first, not knowing that none is a signalling NaN.
template <int N> DEVICE f32 largest_quiet(const f32 *x) {
    f32 result = x[0];
    EACH(i, N / 2)
    asm("v_max3_f32 %0, %1, %2, %3"
        : "=v"(result)
        : "v"(result), "v"(x[2 * i + 1]), "v"(x[min(2 * i + 2, N - 1)]));
    return result;
}
template <int N, class T> DEVICE T smallest(const T *x) {
    T result = x[0];
    EACH(i, N - 1) result = min(result, x[i + 1]);
    return result;
}

// ---- Across lanes

template <int Bytes> struct Unsigned { using type = u32; };
template <> struct Unsigned<1> { using type = u8; };
template <> struct Unsigned<2> { using type = u16; };
template <class T> using Bits = typename Unsigned<sizeof(T)>::type;

// LLVM may sink an instruction that reads other lanes into a branch that only some lanes take, where
// the other lanes' operands are stale. It cannot sink this.
template <bool Pin, class V> DEVICE V pinned(V x) {
    if constexpr (Pin) asm("" : "+v"(x));
    return x;
}

// What lane (own ^ Mask) holds, or with a mask of 0 what the first lane does.
template <int Mask, class T> DEVICE T shuffle(T x) {
    if constexpr (sizeof(T) == 8) {
        return T(u64(shuffle<Mask>(u32(x >> 32))) << 32 | shuffle<Mask>(u32(x)));
    } else if constexpr (same<T, bool>) {
        return shuffle<Mask>(u32(x));
    } else {
        u32 word = bits<Bits<T>>(x);
        if constexpr (Mask == 0)
            word = __builtin_amdgcn_readfirstlane(word);
        else if constexpr (Mask == 16)
            word = pinned<true>(__builtin_amdgcn_permlanex16(word, word, 0x76543210, 0xFEDCBA98, true, false));
        else
            word = pinned<true>(__builtin_amdgcn_mov_dpp(word, 0x160 | Mask, 0xF, 0xF, true));
        return bits<T>(Bits<T>(word));
    }
}
template <int Bit, int Value> DEVICE u32 from_lane(u32 x) {
    return pinned<true>(__builtin_amdgcn_ds_swizzle(x, (31 & ~(1 << Bit)) | Value << Bit << 5));
}
template <class T> DEVICE T uniform(T x) { return shuffle<0>(x); }
DEVICE bool any_lane(bool x) { return __builtin_amdgcn_ballot_w32(x) != 0; }
template <class T> DEVICE T fresh(T x) {
    asm volatile("" : "+v"(x));
    return x;
}
DEVICE void hold() { __builtin_amdgcn_sched_barrier(0); }

DEVICE void full_barrier() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

// ---- Memory. N registers move at a time, at an offset in bytes.

template <int N, class T> DEVICE auto join(const T *x) {
    if constexpr (N == 1) {
        return x[0];
    } else {
        Vector<T, N> all;
        EACH(i, N) all[i] = x[i];
        return all;
    }
}
template <int N, class T, class All> DEVICE void split(T *x, All all) {
    if constexpr (N == 1)
        x[0] = bits<T>(all);
    else
        EACH(i, N) x[i] = bits<Vector<T, N>>(all)[i];
}
template <int N, class T> DEVICE void keep(T *x, const T *from) { split<N>(x, fresh(join<N>(from))); }
template <int N, class T> struct __attribute__((may_alias)) Cell { Vector<T, N> all; };
template <class T> struct __attribute__((may_alias)) Cell<1, T> { T all; };

template <int N, class T> DEVICE void read(T *x, const u8 *buffer, i32 offset, bool mask = true) {
    split<N>(x, ((const Cell<N, T> *)(buffer + offset))->all);
    EACH(i, N) x[i] = where(mask, x[i], T(0));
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

// 2 GiB of a tensor, or none of it. The hardware drops what lies outside, so masks need no branch.
using Window = __amdgpu_buffer_rsrc_t;
DEVICE Window window(const void *tensor, i64 base, bool open = true) {
    return __builtin_amdgcn_make_buffer_rsrc((u8 *)tensor + base, 0, open ? 0x7FFFFFFF : 0, 0x31004000);
}
template <int N, class T> DEVICE void load(T *x, Window w, i32 offset) {
    constexpr int bytes = N * sizeof(T);
    if constexpr (bytes == 1) split<N>(x, __builtin_amdgcn_raw_buffer_load_b8(w, offset, 0, 0));
    if constexpr (bytes == 2) split<N>(x, __builtin_amdgcn_raw_buffer_load_b16(w, offset, 0, 0));
    if constexpr (bytes == 4) split<N>(x, __builtin_amdgcn_raw_buffer_load_b32(w, offset, 0, 0));
    if constexpr (bytes == 8) split<N>(x, __builtin_amdgcn_raw_buffer_load_b64(w, offset, 0, 0));
    if constexpr (bytes == 16) split<N>(x, __builtin_amdgcn_raw_buffer_load_b128(w, offset, 0, 0));
}
template <int N, class T> DEVICE void store(const T *x, Window w, i32 offset) {
    constexpr int bytes = N * sizeof(T);
    auto all = join<N>(x);
    if constexpr (bytes == 1) __builtin_amdgcn_raw_buffer_store_b8(bits<u8>(all), w, offset, 0, 0);
    if constexpr (bytes == 2) __builtin_amdgcn_raw_buffer_store_b16(bits<u16>(all), w, offset, 0, 0);
    if constexpr (bytes == 4) __builtin_amdgcn_raw_buffer_store_b32(bits<u32>(all), w, offset, 0, 0);
    if constexpr (bytes == 8)
        __builtin_amdgcn_raw_buffer_store_b64(bits<Vector<u32, 2>>(all), w, offset, 0, 0);
    if constexpr (bytes == 16)
        __builtin_amdgcn_raw_buffer_store_b128(bits<Vector<u32, 4>>(all), w, offset, 0, 0);
}

} // namespace tl
