using f16 = _Float16;

namespace tl {

template <class T, int N> using Vector __attribute__((ext_vector_type(N))) = T;

// ---- Arithmetic

DEVICE f32 min(f32 x, f32 y) { return __builtin_fminf(x, y); }
DEVICE f32 max(f32 x, f32 y) { return __builtin_fmaxf(x, y); }
DEVICE f32 abs(f32 x) { return __builtin_fabsf(x); }
DEVICE f32 fma(f32 x, f32 y, f32 z) { return __builtin_fmaf(x, y, z); }
DEVICE f32 copysign(f32 x, f32 y) { return __builtin_copysignf(x, y); }
DEVICE f32 floor(f32 x) { return __builtin_floorf(x); }
DEVICE f32 rint(f32 x) { return __builtin_rintf(x); }
DEVICE f32 trunc(f32 x) { return __builtin_truncf(x); }
DEVICE f32 exp(f32 x) { return __builtin_expf(x); }
DEVICE f32 exp2(f32 x) { return __builtin_exp2f(x); }
DEVICE f32 log(f32 x) { return __builtin_logf(x); }
DEVICE f32 log2(f32 x) { return __builtin_log2f(x); }
DEVICE f32 sqrt(f32 x) { return __builtin_sqrtf(x); }
DEVICE i32 count_ones(u32 x) { return __builtin_popcount(x); }
DEVICE f32 rough_exp2(f32 x) { return __builtin_amdgcn_exp2f(x); }
DEVICE f32 rough_log2(f32 x) { return __builtin_amdgcn_logf(x); }
DEVICE f32 rough_sqrt(f32 x) { return __builtin_amdgcn_sqrtf(x); }
DEVICE f32 rough_rsqrt(f32 x) { return __builtin_amdgcn_rsqf(x); }
DEVICE f32 rough_inverse(f32 x) { return __builtin_amdgcn_rcpf(x); }
// LLVM would quiet each value first, not knowing that none is a signalling NaN.
DEVICE f32 max_quiet(f32 x, f32 y, f32 z) {
    asm("v_max3_f32 %0, %1, %2, %3" : "=v"(x) : "v"(x), "v"(y), "v"(z));
    return x;
}

// LLVM divides in floats if it knows both operands to be short, and 19 takes an unsigned number with
// leading ones for that. So it is not told the divisor's range.
template <class T> DEVICE T as_divisor(T x) {
    i32 zero = 0;
    asm("" : "+s"(zero));
    return __builtin_constant_p(x) ? x : x ^ T(zero);
}

// A multiply-add can round straight into either half of a register, where a conversion would need
// packing too. The 0 is hidden so that LLVM keeps it. It is a factor, since LLVM 19 would make
// x * 1 an addition of +0, which loses the sign of a zero.
DEVICE f16 to_f16(f32 x) {
    f32 zero = 0;
    asm("" : "+s"(zero));
    return __builtin_constant_p(x) ? f16(x) : f16(fma(zero, -zero, x));
}
DEVICE f16 truncate_f16(f32 x) { return bits<Vector<f16, 2>>(__builtin_amdgcn_cvt_pkrtz(x, x))[0]; }
DEVICE bf16 round_bf16(f32 x) { return (bits<u32>(x) + 0x7FFF + (bits<u32>(x) >> 16 & 1)) >> 16; }
DEVICE bf16 to_bf16(f32 x) { return round_bf16(where(x != x, nan, x)); }

// ---- Several elements in a word

// The instruction has a byte for each digit of the selector.
DEVICE u32 permute(u32 low, u32 high, u32 selector) {
    selector = (selector | selector << 8) & 0x00FF00FF;
    return __builtin_amdgcn_perm(high, low, (selector | selector << 4) & 0x0F0F0F0F);
}
DEVICE Vector<f16, 2> pair(u32 x) { return bits<Vector<f16, 2>>(x); }
DEVICE u32 add_pairs(u32 x, u32 y) { return bits<u32>(pair(x) + pair(y)); }
DEVICE u32 sub_pairs(u32 x, u32 y) { return bits<u32>(pair(x) - pair(y)); }
DEVICE u32 mul_pairs(u32 x, u32 y) { return bits<u32>(pair(x) * pair(y)); }
DEVICE u32 min_pairs(u32 x, u32 y) { return bits<u32>(__builtin_elementwise_min(pair(x), pair(y))); }
DEVICE u32 max_pairs(u32 x, u32 y) { return bits<u32>(__builtin_elementwise_max(pair(x), pair(y))); }
template <int Signs> DEVICE f32 dot_word(u32 x, u32 y, f32 sum) {
    return __builtin_amdgcn_fdot2(pair(x), pair(y), sum, false);
}
template <int Signs> DEVICE i32 dot_word(u32 x, u32 y, i32 sum) {
    return __builtin_amdgcn_sudot4(Signs & 1, x, Signs >> 1, y, sum, false);
}

// ---- Across lanes

DEVICE u32 thread() { return __builtin_amdgcn_workitem_id_x(); }
DEVICE u32 wave() { return __builtin_amdgcn_readfirstlane(thread() / 32); }
DEVICE u32 workgroup_x() { return __builtin_amdgcn_workgroup_id_x(); }
DEVICE u32 workgroup_y() { return __builtin_amdgcn_workgroup_id_y(); }
DEVICE u32 workgroup_z() { return __builtin_amdgcn_workgroup_id_z(); }

// LLVM may sink an instruction that reads other lanes into a branch that only some lanes take, where
// the other lanes' operands are stale. It cannot sink this.
template <bool Pin, class V> DEVICE V pinned(V x) {
    if constexpr (Pin) asm("" : "+v"(x));
    return x;
}
template <int Mask> DEVICE u32 shuffle_word(u32 x) {
    if constexpr (Mask == 0)
        return __builtin_amdgcn_readfirstlane(x);
    else if constexpr (Mask >= 16)
        return pinned<true>(__builtin_amdgcn_permlanex16(x, x, 0x76543210 ^ Mask % 16 * 0x11111111u,
                                                         0xFEDCBA98 ^ Mask % 16 * 0x11111111u, true, false));
    else
        return pinned<true>(__builtin_amdgcn_mov_dpp(x, 0x160 | Mask, 0xF, 0xF, true));
}
template <int Cleared, int Set> DEVICE u32 swizzle_word(u32 x) {
    return pinned<true>(__builtin_amdgcn_ds_swizzle(x, (31 & ~Cleared) | Set << 5));
}
DEVICE bool any_lane(bool x) { return __builtin_amdgcn_ballot_w32(x) != 0; }
template <class T> DEVICE T opaque(T x) {
    asm volatile("" : "+v"(x));
    return x;
}
// Two operations issue together only from different banks, which neighbouring registers are in.
DEVICE void side_by_side(f32 *x, const f32 *y) {
    Vector<f32, 2> pair = {x[0], x[1]};
    asm volatile("" : "+v"(pair) : "v"(Vector<f32, 2>{y[0], y[1]}));
    x[0] = pair[0], x[1] = pair[1];
}
DEVICE void schedule_barrier() { __builtin_amdgcn_sched_barrier(0); }

// The waits are spelt out, since LLVM 22 and 23 may drop the fence's at a loop's head. And LLVM sinks
// a load past fences and barriers into the branch that uses it, but not past a store such as this.
DEVICE void full_barrier() {
#ifdef __GFX12__
    asm volatile("s_wait_loadcnt_dscnt 0\n s_wait_storecnt 0\n s_wait_kmcnt 0" ::: "memory");
#else
    asm volatile("s_waitcnt vmcnt(0) lgkmcnt(0)\n s_waitcnt_vscnt null, 0" ::: "memory");
#endif
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

// ---- Memory

// 2 GiB of a tensor, or none of it. The hardware drops what lies outside, so masks need no branch.
using Window = __amdgpu_buffer_rsrc_t;
// LLVM may work out a uniform value with vector instructions, and would then reach the descriptor
// through a waterfall loop at each access. Where it did not, it drops these reads of the first lane,
// provided that the value comes from the same block: the hidden reach keeps it there.
DEVICE Window window(const void *tensor, i64 base, bool open = true) {
    u64 corner = u64(tensor) + base;
    corner = bits<u64>(Vector<u32, 2>{shuffle_word<0>(corner), shuffle_word<0>(corner >> 32)});
    u32 reach = 0x7FFFFFFF;
    if (!__builtin_constant_p(open)) asm("" : "+s"(reach));
    u32 bytes = shuffle_word<0>(open ? reach : 0);
    return __builtin_amdgcn_make_buffer_rsrc((u8 *)corner, 0, bytes, 0x31004000);
}
template <int Bytes> DEVICE auto load_bytes(Window w, i32 offset, bool) {
    if constexpr (Bytes == 1) return __builtin_amdgcn_raw_buffer_load_b8(w, offset, 0, 0);
    if constexpr (Bytes == 2) return __builtin_amdgcn_raw_buffer_load_b16(w, offset, 0, 0);
    if constexpr (Bytes == 4) return __builtin_amdgcn_raw_buffer_load_b32(w, offset, 0, 0);
    if constexpr (Bytes == 8) return __builtin_amdgcn_raw_buffer_load_b64(w, offset, 0, 0);
    if constexpr (Bytes == 16) return __builtin_amdgcn_raw_buffer_load_b128(w, offset, 0, 0);
}
template <class All> DEVICE void store_bytes(All all, Window w, i32 offset, bool) {
    constexpr int bytes = sizeof all;
    if constexpr (bytes == 1) __builtin_amdgcn_raw_buffer_store_b8(bits<u8>(all), w, offset, 0, 0);
    if constexpr (bytes == 2) __builtin_amdgcn_raw_buffer_store_b16(bits<u16>(all), w, offset, 0, 0);
    if constexpr (bytes == 4) __builtin_amdgcn_raw_buffer_store_b32(bits<u32>(all), w, offset, 0, 0);
    if constexpr (bytes == 8)
        __builtin_amdgcn_raw_buffer_store_b64(bits<Vector<u32, 2>>(all), w, offset, 0, 0);
    if constexpr (bytes == 16)
        __builtin_amdgcn_raw_buffer_store_b128(bits<Vector<u32, 4>>(all), w, offset, 0, 0);
}

template <bool Global> constexpr int scope = Global ? __HIP_MEMORY_SCOPE_AGENT : __HIP_MEMORY_SCOPE_WORKGROUP;
template <bool Global, class T> DEVICE T fetch_add(T *place, T x) {
    if constexpr (Global && same<T, f32>)
        return __builtin_amdgcn_global_atomic_fadd_f32((__attribute__((address_space(1))) f32 *)place, x);
    else
        return __hip_atomic_fetch_add(place, x, __ATOMIC_RELAXED, scope<Global>);
}
#define FETCH(name, builtin) \
    template <bool Global, class T> DEVICE T name(T *place, T x) { \
        return __hip_atomic_##builtin(place, x, __ATOMIC_RELAXED, scope<Global>); \
    }
FETCH(fetch_min, fetch_min) FETCH(fetch_max, fetch_max) FETCH(exchange, exchange)
#undef FETCH
template <bool Global, class T> DEVICE bool exchange_if(T *place, T &seen, T wanted) {
    return __hip_atomic_compare_exchange_strong(place, &seen, wanted, __ATOMIC_RELAXED, __ATOMIC_RELAXED,
                                                scope<Global>);
}

} // namespace tl

