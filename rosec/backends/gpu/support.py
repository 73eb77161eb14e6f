"""What generated code needs of CUDA or HIP, on the device and on the host."""

import re
from collections.abc import Iterator
from string import Template

from rosec.backends.c.helpers import HELPERS
from rosec.dialects.lib import ALIGNMENT
from rosec.machine import BLOCK_THREADS

RUNTIME = """\
#ifdef __HIPCC__
#include <hip/hip_runtime.h>
#else
#include <cuda_runtime.h>
#endif
#include <math.h>
#include <stdint.h>
#include <string.h>

/* nvcc hands such a flag to the host's compiler alone. */
#if !defined(__NVCC__) && (defined(__FAST_MATH__) || __FINITE_MATH_ONLY__)
#error "This network relies on NaN, infinities and the order of sums: build it without -ffast-math."
#endif

#ifndef ROSEC_UNROLL
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#define ROSEC_UNROLL _Pragma("unroll")
#else
#define ROSEC_UNROLL
#endif
#endif"""

API = """\
#ifdef __HIPCC__
#define ROSEC_API(name) hip##name
#else
#define ROSEC_API(name) cuda##name
#endif
#ifndef ROSEC_KERNEL
#define ROSEC_KERNEL(kernel) ((const void *)(kernel))
#endif"""

FAULT = """\
/* The last failure of any thread, until the host collects it. */
static __device__ int rosec_fault;"""

_INLINE = "static __device__ __forceinline__"


def _function(result: str, name: str, parameters: str, *lines: str) -> tuple[str, str]:
    body = "".join(f"{'    ' * (line[0] != '#')}{line}\n" for line in lines)
    return name, f"{_INLINE} {result} {name}({parameters}) {{\n{body}}}"


def _of_width(bits: int, real: str, suffix: str) -> Iterator[tuple[str, str]]:
    signed, pair, letter = f"int{bits}_t", f"{real} a, {real} b", real[0]

    def reinterpreted(name: str, source: str, target: str) -> tuple[str, str]:
        lines = f"{target} y;", "__builtin_memcpy(&y, &x, sizeof y);", "return y;"
        return _function(target, name, f"{source} x", *lines)

    def rounded(name: str, parameters: str, intrinsic: str, *plain: str) -> tuple[str, str]:
        """No flag of nvcc approximates or fuses these intrinsics."""
        exact = "#ifdef __CUDA_ARCH__", f"return __{letter}{intrinsic};"
        return _function(
            real, f"rosec_{name}{suffix}", parameters, *exact, "#else", *plain, "#endif"
        )

    yield reinterpreted(f"{real}_bits", real, signed)
    yield reinterpreted(f"{real}_from_bits", signed, real)
    yield reinterpreted(f"rosec_special{suffix}", signed, real)
    yield _function("bool", f"rosec_lt{suffix}", pair, "return a < b;")
    yield _function("bool", f"rosec_le{suffix}", pair, "return a <= b;")
    # Unlike a host's, these compilers fuse a product into a sum even if it has other uses.
    opaque = "#ifdef __HIP_DEVICE_COMPILE__", '__asm__("" : "+v"(x));', "#endif", "return x;"
    yield rounded("fence", f"{real} x", f"add_rn(x, -0.0{suffix})", *opaque)
    yield _function(real, f"rosec_conceal{suffix}", f"{real} x, {real}", "return x;")
    yield rounded("div", pair, "div_rn(a, b)", "return a / b;")
    yield rounded("sqrt", f"{real} x", "sqrt_rn(x)", f"return sqrt{suffix}(x);")
    unfused = "#ifdef __clang__", "#pragma clang fp contract(off)", "#endif", "return a * b;"
    yield rounded("product", pair, "mul_rn(a, b)", *unfused)


def _from_c(text: str) -> str:
    """Without what is there for one processor's compiler."""
    return re.sub(r"#if.*?#endif\n", "", text, flags=re.DOTALL).replace("static inline", _INLINE)


ON_DEVICE = {
    **{name: _from_c(text) for name, text in HELPERS.items()},
    **dict([*_of_width(32, "float", "f"), *_of_width(64, "double", "")]),
    "rosec_report": f"""\
{_INLINE} void rosec_report(int status) {{
    if (status) atomicExch(&rosec_fault, status);
}}""",
    "rosec_lease": f"""\
/* Scratch that is too large for shared memory. Blocks of all calls and streams take turns at it. */
template <int Count, int64_t Bytes> struct rosec_slots {{
    struct __align__({ALIGNMENT}) {{ unsigned char bytes[Bytes]; }} slot[Count];
    int is_taken[Count];
}};

/* Whoever holds a slot is running, and needs no other block to finish, so a wait always ends. */
template <int Count, int64_t Bytes> struct rosec_lease {{
    rosec_slots<Count, Bytes> &all;
    int number;
    __device__ __forceinline__ explicit rosec_lease(rosec_slots<Count, Bytes> &pool) : all(pool) {{
        __shared__ int found;
        if (threadIdx.x == 0) {{
            int next = (int)(blockIdx.x % Count);
            while (atomicCAS(&all.is_taken[next], 0, 1)) next = (next + 1) % Count;
            __threadfence();
            found = next;
        }}
        __syncthreads();
        number = found;
    }}
    __device__ __forceinline__ ~rosec_lease() {{
        __syncthreads();
        if (threadIdx.x == 0) {{
            __threadfence();
            atomicExch(&all.is_taken[number], 0);
        }}
    }}
    __device__ __forceinline__ void *at(int64_t n) const {{ return all.slot[number].bytes + n; }}
}};""",
}
"""Each definition, by its name."""

ON_HOST = {
    "rosec_launch": Template(f"""\
template <class Type> struct rosec_same {{ using type = Type; }};

template <class... Types>
static int rosec_launch(void (*kernel)(Types...), int64_t blocks, void *stream,
        typename rosec_same<Types>::type... arguments) {{
    const ROSEC_API(Stream_t) queue = (ROSEC_API(Stream_t))stream;
    void *addresses[] = {{(void *)&arguments...}};
    const ROSEC_API(Error_t) error = ROSEC_API(LaunchKernel)(ROSEC_KERNEL(kernel),
            dim3((unsigned)blocks), dim3({BLOCK_THREADS}), addresses, 0, queue);
    return error == ROSEC_API(Success) ? ${{NAME}}_OK : ${{NAME}}_ERROR_DEVICE;
}}"""),
    "rosec_collect": Template("""\
static int rosec_collect(void *stream) {
    static const int none = ${NAME}_OK;
    const ROSEC_API(Stream_t) queue = (ROSEC_API(Stream_t))stream;
    int fault = none;
    if (ROSEC_API(MemcpyFromSymbolAsync)(&fault, $namespace::rosec_fault, sizeof fault, 0,
                ROSEC_API(MemcpyDeviceToHost), queue) != ROSEC_API(Success) ||
        ROSEC_API(StreamSynchronize)(queue) != ROSEC_API(Success)) return ${NAME}_ERROR_DEVICE;
    if (fault != none &&
        (ROSEC_API(MemcpyToSymbolAsync)($namespace::rosec_fault, &none, sizeof none, 0,
                 ROSEC_API(MemcpyHostToDevice), queue) != ROSEC_API(Success) ||
         ROSEC_API(StreamSynchronize)(queue) != ROSEC_API(Success))) return ${NAME}_ERROR_DEVICE;
    return fault;
}"""),
    "rosec_clear": Template("""\
static int rosec_clear(void *target, size_t bytes, void *stream) {
    const ROSEC_API(Error_t) error =
        ROSEC_API(MemsetAsync)(target, 0, bytes, (ROSEC_API(Stream_t))stream);
    return error == ROSEC_API(Success) ? ${NAME}_OK : ${NAME}_ERROR_DEVICE;
}"""),
    "rosec_upload": Template("""\
static int rosec_upload(${name}_weights *weights) {
    void *copy = (void *)(uintptr_t)weights->device[0];
    if (!copy && ROSEC_API(Malloc)(&copy, sizeof *weights) != ROSEC_API(Success)) {
        return ${NAME}_ERROR_DEVICE;
    }
    weights->device[0] = (int64_t)(uintptr_t)copy;
    /* A copy may still be under way when its call returns, and a stream need not wait for it. */
    const bool is_there =
        ROSEC_API(Memcpy)(copy, weights, sizeof *weights, ROSEC_API(MemcpyHostToDevice)) ==
            ROSEC_API(Success) &&
        ROSEC_API(StreamSynchronize)(NULL) == ROSEC_API(Success);
    return is_there ? ${NAME}_OK : ${NAME}_ERROR_DEVICE;
}"""),
    "rosec_uploaded": Template("""\
static ${name}_weights *rosec_uploaded(const ${name}_weights *weights) {
    return (${name}_weights *)(uintptr_t)weights->device[0];
}"""),
    "rosec_release": Template("""\
static void rosec_release(${name}_weights *weights) {
    if (weights->device[0]) (void)ROSEC_API(Free)((void *)(uintptr_t)weights->device[0]);
}"""),
}
"""Likewise, for a library's `name`, its `NAME` in upper case, and its `namespace`."""
