"""The Makefile and CMakeLists.txt of a GPU's library. Both build for CUDA or for HIP."""

from rosec.backends import packaging
from rosec.backends.library import Library

_UNFUSED = {"CUDA": "-fmad=false", "HIP": "-ffp-contract=off"}
"""For --reproducible, by CMake's name of the language."""


def makefile(library: Library) -> str:
    name = library.name
    cuda, hip = (
        f"SAFEGUARDS := {flag}\n" * library.options.reproducible for flag in _UNFUSED.values()
    )
    return f"""\
# {library.banner}
#   make            lib{name}.a by nvcc; link with nvcc, or with -lcudart -lstdc++
#   make GPU=hip    the same by hipcc; link with hipcc, or with -lamdhip64 -lstdc++
#   make fortran    also {name}.mod, and lib{name}_fortran.a to link before lib{name}.a
# ARCH names one architecture or several, such as sm_80 or "gfx90a gfx942". The default is that of
# this machine's GPU. Fast-math would break the network's own exp, tanh and tests for NaN.

GPU ?= cuda
ifeq ($(GPU),cuda)
NVCC ?= nvcc
NVCCFLAGS ?= -O3
ARCH ?= native
CODE_FOR = $(if $(filter sm_%,$1),-gencode=arch=$(1:sm_%=compute_%)$(COMMA)code=$1 \\
    -gencode=arch=$(1:sm_%=compute_%)$(COMMA)code=$(1:sm_%=compute_%),-arch=$1)
COMPILER = $(NVCC)
FLAGS = -Xcompiler -fPIC $(NVCCFLAGS)
{cuda}else ifeq ($(GPU),hip)
HIPCC ?= hipcc
HIPCCFLAGS ?= -O3
CODE_FOR = --offload-arch=$1
COMPILER = HIP_PLATFORM=amd $(HIPCC)
FLAGS = -fPIC $(HIPCCFLAGS)
{hip}else
$(error GPU must be cuda or hip)
endif
COMMA := ,
ALL_FLAGS = $(strip -std=c++17 $(foreach each,$(ARCH),$(call CODE_FOR,$(each))) \\
    $(FLAGS) $(SAFEGUARDS))

ifeq ($(origin FC),default)
FC := gfortran
endif
FFLAGS ?= -O2

lib{name}.a: {name}.o
\trm -f $@
\t$(AR) rcs $@ {name}.o

{name}.o: {name}.cu {name}.h {name}.cuh {name}.arch Makefile
\t$(COMPILER) $(ALL_FLAGS) -c {name}.cu -o $@

# It changes with GPU and ARCH, so that code for another is never taken to be up to date.
{name}.arch: always
\t@echo '$(GPU) $(ARCH)' | cmp -s - $@ || echo '$(GPU) $(ARCH)' > $@

fortran: lib{name}.a lib{name}_fortran.a

lib{name}_fortran.a: {name}.f90 Makefile
\t$(FC) -fPIC $(FFLAGS) -c {name}.f90 -o {name}_fortran.o
\trm -f $@
\t$(AR) rcs $@ {name}_fortran.o

# For other build systems.
flags:
\t@: $(info $(ALL_FLAGS))

clean:
\trm -f lib{name}.a {name}.o {name}.arch lib{name}_fortran.a {name}_fortran.o {name.lower()}.mod

.PHONY: always fortran flags clean
.SUFFIXES:
"""


def cmake_lists(library: Library) -> str:
    name = library.name
    choice = """\
# CMAKE_CUDA_ARCHITECTURES or CMAKE_HIP_ARCHITECTURES names the architectures.
set(ROSEC_GPU cuda CACHE STRING "cuda or hip")
if(NOT ROSEC_GPU MATCHES "^(cuda|hip)$")
  message(FATAL_ERROR "ROSEC_GPU must be cuda or hip")
endif()
string(TOUPPER ${ROSEC_GPU} language)
"""
    cuda, hip = (
        f"  target_compile_options({name} PRIVATE {flag})\n" * library.options.reproducible
        for flag in _UNFUSED.values()
    )
    installed = f"${{CMAKE_INSTALL_INCLUDEDIR}}/{name}"
    settings = f"""\
set_source_files_properties({name}.cu PROPERTIES LANGUAGE ${{language}})
set_target_properties({name} PROPERTIES ${{language}}_STANDARD 17)

# By its path, so that a project in C or Fortran can link an installed copy.
if(ROSEC_GPU STREQUAL "cuda")
  find_library(ROSEC_CUDA_RUNTIME cudart HINTS ${{CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES}} REQUIRED)
{cuda}else()
  find_library(ROSEC_HIP_RUNTIME amdhip64 HINTS ${{CMAKE_HIP_COMPILER_ROCM_ROOT}}/lib REQUIRED)
{hip}endif()
target_link_libraries({name} INTERFACE ${{ROSEC_${{language}}_RUNTIME}} -lstdc++ -lm)
install(FILES {name}.cuh DESTINATION {installed})

# {name}::fortran is the module, for a project that has that language.
option(ROSEC_FORTRAN "Build the Fortran module in any case")
if(ROSEC_FORTRAN OR CMAKE_Fortran_COMPILER_LOADED)
  enable_language(Fortran)
  add_library({name}_fortran STATIC {name}.f90)
  add_library({name}::fortran ALIAS {name}_fortran)
  set_target_properties({name}_fortran PROPERTIES POSITION_INDEPENDENT_CODE ON EXPORT_NAME fortran
    Fortran_MODULE_DIRECTORY "${{CMAKE_CURRENT_BINARY_DIR}}/modules")
  target_include_directories({name}_fortran INTERFACE
    "$<BUILD_INTERFACE:${{CMAKE_CURRENT_BINARY_DIR}}/modules>")
  target_link_libraries({name}_fortran INTERFACE {name})
  install(TARGETS {name}_fortran EXPORT {name})
  install(DIRECTORY "${{CMAKE_CURRENT_BINARY_DIR}}/modules/" DESTINATION {installed})
endif()
"""
    return packaging.cmake_lists(library, "${language}", [f"{name}.cu"], settings, choice)
