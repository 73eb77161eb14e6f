/* The emulator's streams. Work is done as late as CUDA allows, so that a missing wait shows. */
#ifndef ROSEC_STREAMS_INCLUDED
#define ROSEC_STREAMS_INCLUDED

#include "rosec-memory.h"

struct CUstream_st {
    bool is_blocking; /* whether it takes turns with the default stream */
    bool is_awaited;
};
typedef CUstream_st *cudaStream_t;

namespace rosec_emulator {

struct Work {
    cudaStream_t stream = nullptr;
    Work *previous = nullptr, *next_due = nullptr;

    virtual void perform() = 0;
    virtual ~Work() = default;
};

inline Work *last_work;

inline void enqueue(Work *work, cudaStream_t stream) {
    work->stream = stream;
    work->previous = std::exchange(last_work, work);
}

/* Takes from the queue, oldest first, what has to be done before `stream` is idle. */
inline Work *take_due(cudaStream_t stream, bool takes_all) {
    for (const Work *work = last_work; work; work = work->previous)
        if (work->stream)
            work->stream->is_awaited = work->stream == stream;
    bool awaits_blocking = !stream, awaits_default = !stream;
    Work *due = nullptr;
    for (Work **link = &last_work; *link;) {
        Work *work = *link;
        const cudaStream_t own = work->stream;
        const bool is_due =
            own ? own->is_awaited || (own->is_blocking && awaits_blocking) : awaits_default;
        if (!is_due && !takes_all) {
            link = &work->previous;
            continue;
        }
        awaits_blocking |= !own;
        awaits_default |= own && own->is_blocking;
        *link = work->previous;
        work->next_due = std::exchange(due, work);
    }
    return due;
}

inline void finish(cudaStream_t stream, bool takes_all = false) {
    Work *due = take_due(stream, takes_all);
    if (!due)
        return;
    allow_device_memory(PROT_READ | PROT_WRITE);
    while (due) {
        due->perform();
        delete std::exchange(due, due->next_due);
    }
    allow_device_memory(PROT_NONE);
}

} // namespace rosec_emulator

#endif
