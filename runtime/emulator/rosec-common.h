/* What the parts of the emulator share. */
#ifndef ROSEC_COMMON_INCLUDED
#define ROSEC_COMMON_INCLUDED

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <utility>

#if defined(__SANITIZE_ADDRESS__)
#define ROSEC_HAS_ASAN
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define ROSEC_HAS_ASAN
#endif
#endif

#ifdef ROSEC_HAS_ASAN
#include <sanitizer/asan_interface.h>
#endif

namespace rosec_emulator {

/* Memory that nothing has written holds this byte: NaN, which not even a factor of 0 hides. */
constexpr unsigned char SPOILT = 0xFF;

[[noreturn]] inline void fail(const char *complaint) {
    fprintf(stderr, "GPU emulator: %s\n", complaint);
    abort();
}

inline size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

inline size_t page_bytes() { return (size_t)sysconf(_SC_PAGESIZE); }

/* Whole pages between two that fault, or null. */
inline unsigned char *fenced_pages(size_t bytes) {
    const size_t page = page_bytes();
    void *start = mmap(nullptr, bytes + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (start == MAP_FAILED)
        return nullptr;
    unsigned char *pages = (unsigned char *)start + page;
    if (!mprotect(pages, bytes, PROT_READ | PROT_WRITE))
        return pages;
    munmap(start, bytes + 2 * page);
    return nullptr;
}

} // namespace rosec_emulator

#endif
