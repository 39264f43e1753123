#ifdef __clang__
#pragma clang fp contract(off)
#define DEVICE static inline __attribute__((device, always_inline, nodebug))
#else
#pragma nv_diag_suppress 177, 186, 550 // unused names, and unsigned x < 0
#define DEVICE static __device__ __forceinline__
#endif
#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)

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

template <class A, class B> constexpr bool same = false;
template <class A> constexpr bool same<A, A> = true;
constexpr f32 inf = __builtin_bit_cast(f32, 0x7F800000), nan = __builtin_bit_cast(f32, 0x7FC00000);

template <class To, class From> DEVICE To bits(From x) { return __builtin_bit_cast(To, x); }
template <class T> DEVICE T where(bool condition, T yes, T no) { return condition ? yes : no; }

} // namespace tl

