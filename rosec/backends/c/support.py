"""What the functions around a network need of C. A file gets those that it uses."""

from rosec.dialects.lib import ALIGNMENT

SUPPORT = {
    "byte_distance": """\
static inline int32_t byte_distance(const void *from, const void *to) {
    const intptr_t bytes = (intptr_t)((uintptr_t)to - (uintptr_t)from);
    return (int32_t)bytes == bytes ? (int32_t)bytes : INT32_MAX;
}""",
    "allocated": """\
static inline void *allocated(int64_t bytes) {
    return (int64_t)(size_t)bytes == bytes ? malloc((size_t)bytes) : NULL;
}""",
    "aligned_start": f"""\
/* So many bytes past the first cache line that starts in a block. */
static inline void *aligned_start(void *block, int64_t bytes) {{
    return (char *)block + (0 - (uintptr_t)block) % {ALIGNMENT} + bytes;
}}""",
    "as_index": """\
/* If it sees that a subscript is a comparison's 0 or 1, GCC 12 vectorises it as 0 or -1.
   This is x, since x and x + 1 are never both odd, but the compiler cannot tell. */
static inline int64_t as_index(int64_t x) {
    return x ^ (x & (x + 1) & 1);
}""",
    "ROSEC_LANES": """\
/* Before a loop whose iterations are one vector. Unrolled first, it would never be vectorised. */
#if defined(__clang__)
#define ROSEC_LANES _Pragma("clang loop unroll(disable)")
#elif defined(__GNUC__)
#define ROSEC_LANES _Pragma("GCC unroll 1") _Pragma("GCC ivdep")
#else
#define ROSEC_LANES
#endif""",
    "ROSEC_NO_INLINE": """\
/* Inlined, the layers would share their registers with the checks of a call. */
#ifdef __GNUC__
#define ROSEC_NO_INLINE __attribute__((noinline))
#else
#define ROSEC_NO_INLINE
#endif""",
    "ROSEC_RETYPE": """\
/* No access to the union moves past this, so the next layer may use its bytes as another type. */
#ifdef __GNUC__
#define ROSEC_RETYPE(object) __asm__ volatile("" : : "X"(object) : "memory")
#else
static void observe(void *object) { (void)object; }
static void (*const volatile observer)(void *) = observe;
#define ROSEC_RETYPE(object) observer(object)
#endif""",
    "ROSEC_PARALLEL": """\
#ifdef _OPENMP
#define ROSEC_PARALLEL(directive) _Pragma(#directive)
#else
#define ROSEC_PARALLEL(directive)
#endif""",
    "thread_count": """\
#ifdef _OPENMP
#include <omp.h>
static inline int64_t thread_count(void) { return omp_get_max_threads(); }
#else
static inline int64_t thread_count(void) { return 1; }
#endif""",
}
