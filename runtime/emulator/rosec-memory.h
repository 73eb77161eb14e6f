/* The emulator's device memory: pages that can be touched only while the device works. */
#ifndef ROSEC_MEMORY_INCLUDED
#define ROSEC_MEMORY_INCLUDED

#include "rosec-common.h"

namespace rosec_emulator {

constexpr size_t DEVICE_ALIGNMENT = 256;

/* The data lie as near the end of the pages as their alignment allows. */
struct Allocation {
    unsigned char *pages, *data;
    size_t all_bytes, bytes;
    Allocation *next;

    void allow(int protection) const {
        if (mprotect(pages, all_bytes, protection))
            fail("device memory cannot be protected");
    }
};

inline Allocation *allocations;

inline void allow_device_memory(int protection) {
    for (const Allocation *each = allocations; each; each = each->next)
        each->allow(protection);
}

inline bool is_on_device(const void *address, size_t bytes = 0) {
    for (const Allocation *each = allocations; each; each = each->next) {
        const uintptr_t offset = (uintptr_t)address - (uintptr_t)each->data;
        if (offset <= each->bytes)
            return bytes <= each->bytes - offset;
    }
    return false;
}

inline void *allocate(size_t bytes) {
    if (bytes > SIZE_MAX / 2)
        return nullptr;
    const size_t all_bytes = round_up(bytes, page_bytes());
    unsigned char *pages = fenced_pages(all_bytes);
    if (!pages)
        return nullptr;
    unsigned char *data = pages + all_bytes - round_up(bytes, DEVICE_ALIGNMENT);
    memset(pages, SPOILT, all_bytes);
#ifdef ROSEC_HAS_ASAN
    __asan_poison_memory_region(pages, (size_t)(data - pages));
    __asan_poison_memory_region(data + bytes, round_up(bytes, DEVICE_ALIGNMENT) - bytes);
#endif
    allocations = new Allocation{pages, data, all_bytes, bytes, allocations};
    allocations->allow(PROT_NONE);
    return data;
}

__attribute__((no_sanitize("address"))) inline void check_unwritten(const unsigned char *start,
                                                                    const unsigned char *end) {
    for (; start < end; start++)
        if (*start != SPOILT)
            fail("a kernel wrote outside an allocation");
}

/* Whether it was an allocation. Its addresses are never used again, so a stale one faults. */
inline bool release(void *data) {
    Allocation **link = &allocations;
    while (*link && (*link)->data != data)
        link = &(*link)->next;
    if (!*link)
        return false;
    const Allocation *found = std::exchange(*link, (*link)->next);
    found->allow(PROT_READ);
    check_unwritten(found->pages, found->data);
    check_unwritten(found->data + found->bytes, found->pages + found->all_bytes);
    found->allow(PROT_NONE);
    madvise(found->pages, found->all_bytes, MADV_DONTNEED);
    delete found;
    return true;
}

} // namespace rosec_emulator

#endif
