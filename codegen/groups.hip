namespace tl {

// ---- Products of a group of four warps

// What wgmma needs to know of a matrix in LDS that lies in bands of `Rows` rows of `RowBytes`.
template <int RowBytes, int Rows> DEVICE i64 matrix(const u8 *buffer, i32 offset, i32 step) {
    u32 start = (lds_address(buffer, offset) >> 4 & 0x3FFF) + (step >> 4) + u32(Rows * RowBytes >> 4 << 16);
    u32 swizzle = RowBytes == 128 ? 1 : RowBytes == 64 ? 2 : 3;
    return i64(u64(swizzle << 30 | 8 * RowBytes >> 4) << 32 | start);
}

// Keeps the compiler from moving the sums' other uses among the asynchronous ones.
template <int N, class T> DEVICE void keep_in_place(T *sums) {
    EACH(i, N) {
        if constexpr (same<T, f32>) asm volatile("" : "+f"(sums[i]) :: "memory");
        else asm volatile("" : "+r"(sums[i]) :: "memory");
    }
}
template <int N, class T> DEVICE void start_products(T *sums) {
    keep_in_place<N>(sums);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}
DEVICE void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int Left> DEVICE void await_products() { asm volatile("wgmma.wait_group.sync.aligned %0;" :: "n"(Left) : "memory"); }
// Before a barrier: what the thread wrote to LDS becomes visible to the asynchronous units too.
DEVICE void publish() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

