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
// If only products read an operand, ptxas 13.0 gives its registers to another product's, though the
// next iteration needs it. So a store that never runs reads it too.
template <int N> DEVICE void keep_alive(const u32 *x) {
    if (blockDim.y > 1) EACH(i, N / 4)
        asm volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};" :: "r"(0), "r"(x[4 * i]), "r"(x[4 * i + 1]), "r"(x[4 * i + 2]), "r"(x[4 * i + 3]));
}
template <int N, class T> DEVICE void start_products(T *sums) {
    keep_in_place<N>(sums);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}
DEVICE void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int Left> DEVICE void await_products() { asm volatile("wgmma.wait_group.sync.aligned %0;" :: "n"(Left) : "memory"); }
// Before a barrier: what the thread wrote to LDS becomes visible to the asynchronous units too.
DEVICE void publish() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// ---- Bulk copies

struct alignas(64) TensorMap { u64 opaque[16]; };

// Each batch of copies counts its bytes on the next of BATCHES mbarriers. As many more count the waves
// that have done with a buffer.
struct Batches {
    u32 ring, started, awaited, released;
    bool copies; // this wave does
};
DEVICE bool is_elected() {
    u32 elected;
    asm volatile("{.reg .pred p; elect.sync _|p, 0xFFFFFFFF; selp.u32 %0, 1, 0, p;}" : "=r"(elected));
    return elected;
}
DEVICE Batches start_batches(u8 *ring) {
    u32 address = lds_address(ring, 0);
    if (thread() == 0) EACH(i, 2 * BATCHES)
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" :: "r"(address + 8 * i), "r"(i < BATCHES ? 1 : blockDim.x / 32) : "memory");
    publish();
    __syncthreads();
    return {address, 0, 0, 0, wave() == 0};
}
// The positions come innermost first. What lies outside the tensor arrives as zeros.
template <int Bytes, class... Positions>
DEVICE void bulk_copy(Batches &batches, bool wanted, u8 *buffer, i32 offset, const TensorMap &map, Positions... positions) {
    if (!batches.copies || !wanted || !is_elected()) return;
    u32 barrier = batches.ring + batches.started % BATCHES * 8, target = lds_address(buffer, offset);
    i32 at[5] = {positions...};
    asm volatile("mbarrier.expect_tx.relaxed.cta.shared::cta.b64 [%0], %1;" :: "r"(barrier), "n"(Bytes) : "memory");
#define BULK_COPY(rank, list) \
    if constexpr (sizeof...(positions) == rank) \
        asm volatile("cp.async.bulk.tensor." #rank "d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {" list "}], [%2];" \
            :: "r"(target), "l"(&map), "r"(barrier), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4]) : "memory")
    BULK_COPY(2, "%3, %4");
    BULK_COPY(3, "%3, %4, %5");
    BULK_COPY(4, "%3, %4, %5, %6");
    BULK_COPY(5, "%3, %4, %5, %6, %7");
#undef BULK_COPY
}
DEVICE void arrive(u32 ring, u32 turn) {
    if (is_elected()) asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" :: "r"(ring + turn % BATCHES * 8) : "memory");
}
DEVICE void wait_for(u32 ring, u32 turn) {
    asm volatile("{.reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra again;}"
                 :: "r"(ring + turn % BATCHES * 8), "r"(turn / BATCHES % 2) : "memory");
}
DEVICE void commit_copies(Batches &batches) {
    if (batches.copies) arrive(batches.ring, batches.started);
    batches.started++;
}
// Batches may end in any order.
template <int Left> DEVICE void wait_copies(Batches &batches) {
    _Pragma("unroll 1") for (; i32(batches.started - batches.awaited) > Left; batches.awaited++)
        wait_for(batches.ring, batches.awaited);
}
template <int Left> DEVICE void wait_batch(Batches &batches) {
    batches.awaited = batches.started - Left;
    wait_for(batches.ring, batches.awaited - 1);
}
// Only the wave that copies has to wait for the others. They may be some batches ahead of it.
DEVICE void copy_barrier(Batches &batches) {
    __syncwarp();
    arrive(batches.ring + 8 * BATCHES, batches.released);
    if (batches.copies) wait_for(batches.ring + 8 * BATCHES, batches.released);
    batches.released++;
}

