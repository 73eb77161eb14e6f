"""Words that generated code may not use as names, in lower case."""

from rosec.dialects.functions import LIBRARY

_FORTRAN_KEYWORDS = """
abstract allocatable allocate associate asynchronous backspace bind block call case character class
close codimension common complex concurrent contains contiguous continue critical cycle data
deallocate default deferred dimension do double elemental else elseif elsewhere end enddo endfile
endif entry enum enumerator equivalence error exit extends external final flush forall format
function generic go goto if implicit import impure in include inout inquire integer intent interface
intrinsic lock logical module namelist none nopass nullify only open operator optional out parameter
pass pause pointer precision print private procedure program protected public pure read real
recursive result return rewind save select sequence stop submodule subroutine sync target then type
unlock use value volatile wait where while write
"""

_FORTRAN_INTRINSICS = """
abs achar adjustl adjustr aimag aint all allocated alog alog10 amax0 amax1 amin0 amin1 amod anint
any associated atan2 atomic_add atomic_and atomic_cas atomic_define atomic_fetch_add
atomic_fetch_and atomic_fetch_or atomic_fetch_xor atomic_or atomic_ref atomic_xor bessel_j0
bessel_j1 bessel_jn bessel_y0 bessel_y1 bessel_yn bge bgt bit_size ble blt btest cabs ccos ceiling
cexp char clog cmplx co_broadcast co_max co_min co_reduce co_sum command_argument_count conjg
coshape count cpu_time cshift csin csqrt dabs dacos dasin datan datan2 date_and_time dble dcos dcosh
ddim dexp digits dim dint dlog dlog10 dmax1 dmin1 dmod dnint dot_product dprod dshiftl dshiftr dsign
dsin dsinh dsqrt dtan dtanh eoshift epsilon erfc_scaled event_query execute_command_line exp
exponent extends_type_of failed_images findloc float floor fraction gamma get_command
get_command_argument get_environment_variable get_team huge hypot iabs iachar iall iand iany ibclr
ibits ibset ichar idim idint idnint ieor ifix image_index image_status index int ior iparity
is_contiguous is_iostat_end is_iostat_eor ishft ishftc isign kind lbound lcobound leadz len len_trim
lge lgt lle llt log10 log_gamma maskl maskr matmul max max0 max1 maxexponent maxloc maxval merge
merge_bits min min0 min1 minexponent minloc minval mod modulo move_alloc mvbits nearest new_line
nint norm2 not null num_images out_of_range pack parity popcnt poppar present product radix
random_init random_number random_seed range rank reduce repeat reshape rrspacing same_type_as scale
scan selected_char_kind selected_int_kind selected_real_kind set_exponent shape shifta shiftl shiftr
sign size sngl spacing spread stopped_images storage_size sum system_clock tanh team_number
this_image tiny trailz transfer transpose trim ubound ucobound unpack verify
iso_c_binding iso_fortran_env ieee_arithmetic ieee_exceptions ieee_features omp_lib
c_bool c_char c_double c_float c_int c_int8_t c_int16_t c_int32_t c_int64_t c_intptr_t c_loc
c_associated c_f_pointer c_null_char c_null_ptr c_ptr int8 int16 int32 int64 real32 real64
"""

_C_AND_CPP_KEYWORDS = """
alignas alignof and and_eq asm auto bitand bitor bool break catch char8_t char16_t char32_t co_await
co_return co_yield compl concept const const_cast consteval constexpr constinit decltype delete
dynamic_cast explicit export extern false for friend inline long mutable namespace new noexcept
not_eq nullptr or or_eq register reinterpret_cast requires restrict short signed sizeof static
static_assert static_cast struct switch template this thread_local throw true try typedef typeid
typename typeof typeof_unqual union unsigned using virtual void wchar_t xor xor_eq
"""

# Headers that NAME.h would hide, macros in lower case, and what generated C calls.
_C_LIBRARY = """
assert ctype errno features fenv inttypes limits locale math setjmp signal stdarg stdbool stddef
stdint stdio stdlib string strings time unistd wchar
i386 imaginary linux math_errhandling noreturn signgam stderr stdin stdout unix
int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t intptr_t uintptr_t size_t
fclose fopen fread free fwrite malloc memcpy memmove remove rename strlen
"""
_C_MATH = (*LIBRARY, "copysign", "fabs", "fmod", "pow")

# Declared by the back ends themselves.
_SUPPORT = """
stat errmsg run_status not_needed omp_get_max_threads scratch_arena scratch_block
own_loading own_state own_weights loading_record weights_record wide_stat
plain_stat misfit misfit_reason
c_abort c_fclose c_fopen c_fread c_free c_fwrite c_malloc c_memmove c_remove c_rename c_strlen
address_of aligned_start allocated thread_count byte_distance c_string
report_failure report_shape report_status report_message
status_meaning
floor_divide floor_divide32 floor_divide64 index_quotient min32 max32 min64 max64 clamp32 clamp64
wrapping_add32 wrapping_sub32 wrapping_mul32 wrapping_add64 wrapping_sub64 wrapping_mul64
eq32 lt32 le32 eq64 lt64 le64 float_bits float_from_bits double_bits double_from_bits
infinity32 infinity64 minus_infinity32 minus_infinity64 nan32 nan64
lowest8 lowest16 lowest32 lowest64 last_of as_index as_index32 as_index64 rosec_probe
rosec_upload rosec_release rosec_uploaded rosec_report rosec_collect rosec_launch rosec_fault
rosec_lease rosec_slots rosec_same dim3
compiler_options compiler_version build_flags relaxed_at restored_at fast_math is_ifx
ieee_by_default is_reproducible checked_build less32 less64 at_most32 at_most64 choose32 choose64
fence32 fence64 with_sign32 with_sign64 quotient32 quotient64 root32 conceal32 conceal64
remainder32 remainder64
"""

RESERVED = frozenset(
    [
        *_FORTRAN_KEYWORDS.split(),
        *_FORTRAN_INTRINSICS.split(),
        *_C_AND_CPP_KEYWORDS.split(),
        *_C_LIBRARY.split(),
        *_SUPPORT.split(),
        *(name + suffix for name in _C_MATH for suffix in ("", "f")),
    ]
)
