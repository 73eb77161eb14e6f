# Every target makes the virtual environment that it needs.
#
#   make demo          compile, run, check and time the example for fortran, llvm and mcu
#   make test          pytest and lit
#   make test-exporting   the manual's examples for PyTorch and scikit-learn, which it installs apart
#   make exporters     install those for make test, which then also tests rosec convert
#   make lint          ruff, the direction of imports, and mypy
#   make bench         speed beside other runtimes, on the .onnx files in WORKLOADS
#   make bench-mcu     instructions, RAM and code on an emulated Cortex-M, for MODELS/mcu and MODELS/layers
#   make bench-derivatives   the cost of derivatives and of a step of Adam, beside PyTorch and JAX
#   make gpu-check     writes build/gpu-check, which checks and times WORKLOADS where there is a GPU
#   make gpu-assembly  registers, spills and multiply-adds of WORKLOADS, by nvcc and hipcc; no GPU
#   make scale         how compile time and memory grow with the model
#   make models        the tally of the test models in MODELS
#   make fuzz          1,000 random graphs on fortran, llvm and mcu, against ONNX Runtime
#   make compilers     generated code under each compiler and flag of tests/compilers/
#   make conformance   the tally of ONNX's operator cases; writes docs/operators.md
#
# ONLY='GLOB ...' picks workloads or cases, and ARGS='...' passes other options (try ARGS=--help).

PYTHON ?= python3
VENV ?= .venv
MODE ?= peers
COMPILERS ?= build/compilers
WORKLOADS ?= $(firstword $(wildcard ../shared/workloads) examples)
MODELS ?= $(wildcard ../shared/models)
HARDER = $(if $(filter peers,$(MODE)$(ONLY)),$(wildcard $(WORKLOADS)/harder))
PUBLIC := qlknn_7_11 ecmwf_orographic_drag ecmwf_cyclone_unet

# The tests start Python hundreds of times, and each start would compile all of rosec again.
unexport PYTHONDONTWRITEBYTECODE

BIN := $(VENV)/bin
EXPORTING := $(VENV)/exporting
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check
OPTIONS = $(if $(ONLY),--only $(foreach glob,$(ONLY),'$(glob)')) $(ARGS)
CONDA ?= $(firstword $(foreach name,micromamba mamba conda,$(shell command -v $(name))))
HOST_TOOLS := gcc gfortran
TARGET_TOOLS := $(HOST_TOOLS) gcc-arm-none-eabi libnewlib-arm-none-eabi qemu-system-arm
RISCV_TOOLS := gcc-riscv64-unknown-elf picolibc-riscv64-unknown-elf qemu-system-misc
AARCH64_TOOLS := gcc-aarch64-linux-gnu gfortran-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
TEST_TOOLS := $(TARGET_TOOLS) $(RISCV_TOOLS) $(AARCH64_TOOLS) g++ clang-19 flang-19 libomp-19-dev \
	clang-tools-19 cmake pkg-config mlir-19-tools chromium libnetcdff-dev libopenmpi-dev openmpi-bin \
	$(if $(filter x86_64,$(shell uname -m)),gcc-12-offload-nvptx)
# Without libomp-22-dev, which would remove libomp-19-dev.
NEWER_TOOLS := flang-22 clang-22 llvm-22-linker-tools
CONDA_COMPILERS := gfortran-16 $(if $(filter x86_64,$(shell uname -m)),ifx)

.PHONY: demo exporters exporting-tools lint-tools test-tools test test-exporting lint bench bench-mcu \
	bench-derivatives gpu-check gpu-assembly scale models fuzz compilers conformance

demo: $(VENV)/extra-verify
	@scripts/system-tools.sh $(TARGET_TOOLS)
	@PATH="$(abspath $(BIN)):$$PATH" examples/demo.sh build/demo

test-tools:
	@scripts/system-tools.sh $(TEST_TOOLS)

exporters: $(VENV)/exporters

test: $(VENV)/extra-test test-tools
	$(BIN)/lit -sv tests/lit
	$(BIN)/pytest -q -n auto --dist worksteal -rs $(ARGS)

exporting-tools: $(EXPORTING)/installed

# One process, since importing the exporters takes longer than the examples do.
test-exporting: exporting-tools
	@scripts/system-tools.sh $(TARGET_TOOLS)
	$(EXPORTING)/bin/python -c 'import sys, pytest, onnxscript, skl2onnx, torch; sys.exit(pytest.main())' \
		-q -p no:cacheprovider tests/manual/test_manual.py -k 'exporting-torch or exporting-skl2onnx'

lint-tools: $(VENV)/extra-lint $(VENV)/extra-test

lint: lint-tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/mypy

bench: export PATH := $(PATH):$(abspath $(COMPILERS))/ifx/bin
bench: $(VENV)/peers $(if $(filter ifx,$(MODE)),$(COMPILERS)/ifx/installed)
	@scripts/system-tools.sh $(HOST_TOOLS) $(if $(filter flang,$(MODE)),flang-19)
	$(BIN)/python -m benchmarks.speed "$(WORKLOADS)" --mode=$(MODE) \
		--also $(wildcard $(PUBLIC:%=$(MODELS)/public/%/model.onnx)) $(OPTIONS)
	$(if $(HARDER),$(BIN)/python -m benchmarks.speed "$(HARDER)" --folder=build/bench/harder $(OPTIONS))

bench-mcu: $(VENV)/extra-verify
	$(if $(MODELS),,$(error name the folder of test models: make bench-mcu MODELS=DIR))
	@scripts/system-tools.sh $(TARGET_TOOLS) $(if $(findstring rv32,$(ARGS)),$(RISCV_TOOLS))
	$(BIN)/python -m benchmarks.mcu "$(MODELS)/mcu" $(OPTIONS)
	$(foreach table,$(if $(ONLY),,$(wildcard $(MODELS)/layers/*.csv)),$(BIN)/python -m benchmarks.mcu_layers "$(table)";)

bench-derivatives: $(VENV)/peers
	@scripts/system-tools.sh $(HOST_TOOLS)
	$(BIN)/python -m benchmarks.derivatives "$(WORKLOADS)" $(OPTIONS)

gpu-check: $(VENV)/extra-verify
	$(BIN)/python -m benchmarks.gpu_check "$(WORKLOADS)" $(OPTIONS)

gpu-assembly: $(VENV)/extra-gpu-assembly
	$(BIN)/python -m benchmarks.gpu_assembly "$(WORKLOADS)" $(OPTIONS)

scale: $(VENV)/extra-verify $(VENV)/extra-hub
	@scripts/system-tools.sh $(HOST_TOOLS)
	$(BIN)/python -m benchmarks.scale $(ARGS)

models: $(VENV)/extra-test
	$(if $(MODELS),,$(error name the folder of test models: make models MODELS=DIR))
	@scripts/system-tools.sh $(TARGET_TOOLS)
	$(BIN)/python -m scripts.models "$(MODELS)" $(OPTIONS)

fuzz: $(VENV)/extra-test
	@scripts/system-tools.sh $(TARGET_TOOLS) flang-19
	$(BIN)/python -m tests.fuzz $(ARGS)

# Under CI=true a compiler that is missing fails its rows, which would otherwise be skipped.
compilers: $(VENV)/extra-test test-tools $(CONDA_COMPILERS:%=$(COMPILERS)/%/installed)
	@scripts/system-tools.sh $(NEWER_TOOLS)
	CI=true ROSEC_COMPILERS="$(abspath $(COMPILERS))" \
		$(BIN)/pytest -q -n auto --dist worksteal tests/compilers $(ARGS)

$(COMPILERS)/gfortran-16/installed: PACKAGE := gfortran=16
$(COMPILERS)/ifx/installed: PACKAGE := ifx_impl_linux-64
# conda-forge's ifx lacks the library for --offload.
$(COMPILERS)/ifx/installed: THEN = $(INSTALL) --ignore-installed --prefix "$(abspath $(@D))" intel-openmp
$(COMPILERS)/%/installed: | $(BIN)/pip
	$(if $(CONDA),,$(error $(PACKAGE) comes from conda-forge: install micromamba, mamba or conda))
	$(CONDA) create --yes --quiet --prefix "$(abspath $(@D))" --override-channels -c conda-forge $(PACKAGE)
	$(THEN)
	@touch $@

conformance: $(VENV)/extra-test
	@scripts/system-tools.sh $(TARGET_TOOLS)
	$(BIN)/python -m scripts.conformance $(OPTIONS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "rosec needs Python 3.11 or later: make PYTHON=...")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/extra-%: pyproject.toml | $(BIN)/pip
	$(INSTALL) --editable '.[$*]'
	@touch $@

# PyTorch's CPU build for Linux is on its own index.
WITH_TORCH = $(INSTALL) --editable '.[$(1)]' 2>/dev/null || \
	$(INSTALL) --editable '.[$(1)]' --extra-index-url https://download.pytorch.org/whl/cpu

$(VENV)/exporters: pyproject.toml | $(BIN)/pip
	$(call WITH_TORCH,exporters)
	@touch $@

# An environment on top of the main one, which can be in use while this is filled. pip prefers
# PyTorch's CPU build where the index has it, and compiling every module would take most of the time.
SITE = -c 'import sysconfig; print(sysconfig.get_path("purelib"))'
$(EXPORTING)/installed: $(VENV)/extra-test
	$(BIN)/python -m venv --without-pip $(@D)
	echo "import site; site.addsitedir('$$($(BIN)/python $(SITE))')" > "$$($(@D)/bin/python $(SITE))/main.pth"
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --no-compile \
		torch==2.13.0 onnxscript skl2onnx
	@touch $@

# OpenVINO's dependencies include telemetry.
$(VENV)/peers: pyproject.toml | $(BIN)/pip
	$(call WITH_TORCH,bench)
	$(INSTALL) --no-deps openvino
	@touch $@
