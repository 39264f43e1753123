struct f16 {
    u16 bits;
    f16() = default;
    __device__ explicit f16(f32 x) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x)); }
    __device__ explicit operator f32() const {
        f32 x;
        asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
        return x;
    }
};

namespace tl {

template <class T, int N> struct alignas(N * sizeof(T)) Vector {
    T at[N];
    __device__ T &operator[](int i) { return at[i]; }
};

// ---- Arithmetic

template <class T> DEVICE T as_divisor(T x) { return x; }
DEVICE f32 min(f32 x, f32 y) { return fminf(x, y); }
DEVICE f32 max(f32 x, f32 y) { return fmaxf(x, y); }
DEVICE f32 abs(f32 x) { return fabsf(x); }
DEVICE f32 fma(f32 x, f32 y, f32 z) { return fmaf(x, y, z); }
DEVICE f32 copysign(f32 x, f32 y) { return copysignf(x, y); }
DEVICE f32 floor(f32 x) { return floorf(x); }
DEVICE f32 rint(f32 x) { return rintf(x); }
DEVICE f32 trunc(f32 x) { return truncf(x); }
DEVICE f32 exp(f32 x) { return expf(x); }
DEVICE f32 exp2(f32 x) { return exp2f(x); }
DEVICE f32 log(f32 x) { return logf(x); }
DEVICE f32 log2(f32 x) { return log2f(x); }
DEVICE f32 sqrt(f32 x) { return sqrtf(x); }
DEVICE i32 count_ones(u32 x) { return __popc(x); }
#define ROUGH(name, instruction) \
    DEVICE f32 rough_##name(f32 x) { asm(instruction ".approx.ftz.f32 %0, %0;" : "+f"(x)); return x; }
ROUGH(exp2, "ex2") ROUGH(log2, "lg2") ROUGH(sqrt, "sqrt") ROUGH(rsqrt, "rsqrt") ROUGH(inverse, "rcp")
#undef ROUGH
DEVICE f32 max_quiet(f32 x, f32 y, f32 z) { return max(x, max(y, z)); }

DEVICE f16 to_f16(f32 x) { return f16(x); }
DEVICE f16 truncate_f16(f32 x) {
    f16 result;
    asm("cvt.rz.f16.f32 %0, %1;" : "=h"(result.bits) : "f"(x));
    return result;
}
DEVICE bf16 to_bf16(f32 x) {
    bf16 result;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(result) : "f"(x));
    return result;
}

// ---- Several elements in a word

DEVICE u32 permute(u32 low, u32 high, u32 selector) { return __byte_perm(low, high, selector); }
#define PAIRS(name, rounding) \
    DEVICE u32 name##_pairs(u32 x, u32 y) { asm(#name rounding ".f16x2 %0, %0, %1;" : "+r"(x) : "r"(y)); return x; }
PAIRS(add, ".rn") PAIRS(sub, ".rn") PAIRS(mul, ".rn") PAIRS(min, "") PAIRS(max, "")
#undef PAIRS
template <int Signs> DEVICE i32 dot_word(u32 x, u32 y, i32 sum) {
    if constexpr (Signs == 0) asm("dp4a.u32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(x), "r"(y));
    if constexpr (Signs == 1) asm("dp4a.s32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(x), "r"(y));
    if constexpr (Signs == 2) asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(x), "r"(y));
    if constexpr (Signs == 3) asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(x), "r"(y));
    return sum;
}

// ---- Across lanes

DEVICE u32 thread() { return threadIdx.x; }
DEVICE u32 wave() { return __shfl_sync(~0u, thread() / 32, 0); }
DEVICE u32 workgroup_x() { return blockIdx.x; }
DEVICE u32 workgroup_y() { return blockIdx.y; }
DEVICE u32 workgroup_z() { return blockIdx.z; }

template <int Mask> DEVICE u32 shuffle_word(u32 x) {
    return Mask ? __shfl_xor_sync(~0u, x, Mask) : __shfl_sync(~0u, x, 0);
}
template <int Cleared, int Set> DEVICE u32 swizzle_word(u32 x) {
    return __shfl_sync(~0u, x, (thread() & 31 & ~Cleared) | Set);
}
DEVICE bool any_lane(bool x) { return __any_sync(~0u, x); }
template <class T> DEVICE T opaque(T x) {
    if constexpr (same<T, i32>) asm volatile("" : "+r"(x));
    return x;
}
DEVICE void side_by_side(f32 *, const f32 *) {}
DEVICE void schedule_barrier() { asm volatile(""); }

DEVICE void full_barrier() { __syncthreads(); }
DEVICE void lds_barrier() { __syncthreads(); }

// ---- Matrices. Our a is the hardware's B, in two halves, and our b is its A.

#define MMA(shape, types, sum) \
    EACH(h, 2) asm("mma.sync.aligned." shape ".row.col." types \
                   " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%10, %11, %12, %13};" \
        : "=" sum(d[4 * h]), "=" sum(d[4 * h + 1]), "=" sum(d[4 * h + 2]), "=" sum(d[4 * h + 3]) \
        : "r"(b[0]), "r"(b[1]), "r"(b[2]), "r"(b[3]), "r"(a[2 * h]), "r"(a[2 * h + 1]), \
          sum(c[4 * h]), sum(c[4 * h + 1]), sum(c[4 * h + 2]), sum(c[4 * h + 3]))
#define WMMA(name, T) \
    template <bool Pin, int Signs> DEVICE void wmma_##name(T *d, const u32 *a, const u32 *b, const T *c)
#define INTEGERS(shape, bits) \
    if constexpr (Signs == 0) MMA(shape, "s32.u" bits ".u" bits ".s32", "r"); \
    if constexpr (Signs == 1) MMA(shape, "s32.u" bits ".s" bits ".s32", "r"); \
    if constexpr (Signs == 2) MMA(shape, "s32.s" bits ".u" bits ".s32", "r"); \
    if constexpr (Signs == 3) MMA(shape, "s32.s" bits ".s" bits ".s32", "r")
WMMA(f32_16x16x16_f16, f32) { MMA("m16n8k16", "f32.f16.f16.f32", "f"); }
WMMA(f32_16x16x16_bf16, f32) { MMA("m16n8k16", "f32.bf16.bf16.f32", "f"); }
WMMA(i32_16x16x32_iu8, i32) { INTEGERS("m16n8k32", "8"); }
WMMA(i32_16x16x64_iu4, i32) { INTEGERS("m16n8k64", "4"); }
// From sm_90 on, ptxas widens fp8 operands to f16, and misreads the upper half of one that is a
// constant. A zero that it cannot know keeps them in registers.
#define FP8(types) \
    u32 zero = __CUDA_ARCH__ >= 900 ? threadIdx.y : 0, a[4], b[4]; \
    EACH(i, 4) a[i] = left[i] | zero, b[i] = right[i] | zero; \
    MMA("m16n8k32", "f32." types ".f32", "f")
#define WMMA_FP8(name) \
    template <bool Pin, int Signs> \
    DEVICE void wmma_f32_16x16x32_##name(f32 *d, const u32 *left, const u32 *right, const f32 *c)
WMMA_FP8(fp8_fp8) { FP8("e4m3.e4m3"); }
WMMA_FP8(fp8_bf8) { FP8("e5m2.e4m3"); }
WMMA_FP8(bf8_fp8) { FP8("e4m3.e5m2"); }
WMMA_FP8(bf8_bf8) { FP8("e5m2.e5m2"); }
WMMA(f16_16x16x16_f16, f16) {
    EACH(h, 2) {
        auto words = bits<Vector<u32, 2>>(Vector<f16, 4>{c[4 * h], c[4 * h + 1], c[4 * h + 2], c[4 * h + 3]});
        asm("mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%0, %1}, {%2, %3, %4, %5}, {%6, %7}, {%0, %1};"
            : "+r"(words[0]), "+r"(words[1])
            : "r"(b[0]), "r"(b[1]), "r"(b[2]), "r"(b[3]), "r"(a[2 * h]), "r"(a[2 * h + 1]));
        EACH(i, 4) d[4 * h + i] = bits<Vector<f16, 4>>(words)[i];
    }
}
// No instruction sums in bf16.
WMMA(bf16_16x16x16_bf16, bf16) {
    f32 sums[8];
    EACH(i, 8) sums[i] = bits<f32>(u32(c[i]) << 16);
    wmma_f32_16x16x16_bf16<Pin, Signs>(sums, a, b, sums);
    EACH(i, 8) d[i] = to_bf16(sums[i]);
}
#undef WMMA_FP8
#undef FP8
#undef INTEGERS
#undef WMMA
#undef MMA

// ---- Memory

DEVICE u32 lds_address(const u8 *buffer, i32 offset) { return u32(__cvta_generic_to_shared(buffer)) + offset; }

// Each lane names a row of 16 bytes; every eight rows arrive as one word a lane.
template <bool Transposed, class T> DEVICE void ldmatrix(T *x, const u8 *buffer, i32 offset) {
    u32 w[4], row = lds_address(buffer, offset);
    if constexpr (Transposed)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3]) : "r"(row) : "memory");
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3]) : "r"(row) : "memory");
    EACH(i, 4) x[i] = bits<T>(w[i]);
}

struct Window {
    u8 *corner;
    bool open;
};
DEVICE Window window(const void *tensor, i64 base = 0, bool open = true) { return {(u8 *)tensor + base, open}; }

template <int Bytes> struct Raw { using type = Vector<u32, Bytes / 4>; };
template <> struct Raw<1> { using type = u8; };
template <> struct Raw<2> { using type = u16; };
template <int Bytes> DEVICE auto load_bytes(Window w, i64 offset, bool mask) {
    typename Raw<Bytes>::type all = {};
    if constexpr (Bytes == 2) {
        // Into a whole register, since half of one takes an instruction to clear.
        u32 wide;
        asm volatile("{.reg .pred p; setp.ne.u32 p, %2, 0; mov.u32 %0, 0; @p ld.global.u16 %0, [%1];}"
                     : "=&r"(wide) : "l"(w.corner + offset), "r"(u32(mask & w.open)) : "memory");
        __builtin_assume(wide <= 0xFFFF);
        all = wide;
    } else if (mask & w.open) {
        all = *(decltype(all) *)(w.corner + offset);
    }
    return all;
}
// Left to itself, NVRTC stores a vector word by word.
template <class All> DEVICE void store_bytes(All all, Window w, i64 offset, bool mask) {
    auto raw = bits<typename Raw<sizeof all>::type>(all);
    u8 *place = w.corner + offset;
    if (!(mask & w.open)) return;
    if constexpr (sizeof all == 16)
        asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" :: "l"(place), "r"(raw[0]), "r"(raw[1]), "r"(raw[2]), "r"(raw[3]) : "memory");
    else if constexpr (sizeof all == 8)
        asm volatile("st.global.v2.b32 [%0], {%1, %2};" :: "l"(place), "r"(raw[0]), "r"(raw[1]) : "memory");
    else
        *(decltype(raw) *)place = raw;
}

// Starts a copy to LDS, of zeros where the source is masked.
template <int Bytes> DEVICE void copy(u8 *buffer, i32 to, bool wanted, Window w, i64 from, bool mask = true) {
    u32 target = lds_address(buffer, to), skipped = !(mask & w.open);
    if (!wanted) return;
    if constexpr (Bytes == 16)
        asm volatile("{.reg .pred p; setp.ne.u32 p, %2, 0; cp.async.cg.shared.global [%0], [%1], 16, p;}"
                     :: "r"(target), "l"(w.corner + from), "r"(skipped) : "memory");
    else
        asm volatile("{.reg .pred p; setp.ne.u32 p, %2, 0; cp.async.ca.shared.global [%0], [%1], %3, p;}"
                     :: "r"(target), "l"(w.corner + from), "r"(skipped), "n"(Bytes) : "memory");
}
DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int Left> DEVICE void wait_copies() { asm volatile("cp.async.wait_group %0;" :: "n"(Left) : "memory"); }

template <bool Global, class T> DEVICE T fetch_add(T *place, T x) {
    if constexpr (same<T, i64>)
        return atomicAdd((u64 *)place, u64(x));
    else
        return atomicAdd(place, x);
}
template <int N> DEVICE void add_vector(const f32 *x, Window w, i64 offset, bool mask = true) {
    if (!(mask & w.open)) return;
    if constexpr (N == 2)
        asm volatile("red.global.add.v2.f32 [%0], {%1, %2};" :: "l"(w.corner + offset), "f"(x[0]), "f"(x[1]) : "memory");
    else
        asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};"
                     :: "l"(w.corner + offset), "f"(x[0]), "f"(x[1]), "f"(x[2]), "f"(x[3]) : "memory");
}
template <bool Global, class T> DEVICE T fetch_min(T *place, T x) { return atomicMin(place, x); }
template <bool Global, class T> DEVICE T fetch_max(T *place, T x) { return atomicMax(place, x); }
template <bool Global, class T> DEVICE T exchange(T *place, T x) { return atomicExch(place, x); }
template <bool Global, class T> DEVICE bool exchange_if(T *place, T &seen, T wanted) {
    T expected = seen;
    return (seen = atomicCAS(place, expected, wanted)) == expected;
}

} // namespace tl

