# Each target installs what it needs on Debian or Ubuntu, and builds under build/.
#
#   make          the library, the command and the examples, in build/release
#   make demo     reads a line of text with the bundled model
#   make demo-train   fine-tunes PP-OCRv5 on a typeface that it misreads; see docs/training.md
#   make test     every test and check
#   make test-models  the models that are too large for `make test`
#   make test-random  2,000 random networks against Paddle and ONNX Runtime
#   make test-ocr     OCR's boxes and errors beside PaddleOCR's, over rendered and real pages
#   make test-drop-in PaddleOCR and RapidOCR on proa and on their own engines, over real pages
#   make test-gpu-kernels  the generated kernels: on PoCL, under Oclgrind, and compiled for GPUs
#   make test-isa the Arm build, and old x86 CPUs, under QEMU; on Debian for x86-64
#   make wheel    a self-contained manylinux wheel in dist/; `make sdist` is the source archive
#   make test-packages  those two, a git URL and the installed C library, each outside this folder
#   make test-faults  fails each allocation, file operation and thread in turn
#   make soak     20 minutes of runs, loads and forks from eight threads
#   make fuzz     each fuzzer for FUZZ_SECONDS; TARGETS=onnx picks one. See docs/security.md
#   make coverage the share of the lines of src/ that the tests run; see CONTRIBUTING.md
#   make gpu-check    checks and times a GPU, from the kit that `make gpu-kit` packs; see docs/gpu.md
#   make bench    proa beside its peers; ARGS=--help lists the options
#   make bench-ops    single ops and fused chains beside NumPy and Paddle
#   make bench-ocr    OCR from file to text, beside PaddleOCR and RapidOCR
#   make bench-collectives  fused buckets beside a call for each tensor, over TCP
#   make bench-train  a training step beside Paddle's
#   make docs     writes docs/ops.md again, after a change to the ops
#   make abi      accepts additions to the public headers; see docs/install.md
#   make lint     the static checks alone
#   make format   rewrites the sources as `make lint` wants them
#   make clean

.PHONY: all demo demo-train test test-c test-python test-models test-random bench bench-shapes bench-ops
.PHONY: test-isa test-gpu-kernels test-ocr test-drop-in bench-ocr docs lint format clean
.PHONY: build-tools arm-tools python-tools test-tools test-venv bench-venv peers-venv
.PHONY: gpu-check gpu-kit bench-train fuzz
.PHONY: abi sdist wheel test-packages release-venv
ifeq ($(MAKELEVEL),0) # two targets must not install packages at once
.NOTPARALLEL:
endif

PYTHON ?= python3
MODELS ?= ../shared/models
DEVICE ?= cuda
TARGETS ?= pir legacy onnx weights settings labels npy checkpoint
FUZZ_SECONDS ?= 600

all: build-release

demo: build-release
	build/release/bin/read_line examples/line_reader examples/line.png

recognizer = $(or $(wildcard $(MODELS)/PP-OCRv5_mobile_rec), \
    $$(dirname "$$(build/venv/bin/proa pull PaddlePaddle/PP-OCRv5_mobile_rec)"))

demo-train: test-venv
	@scripts/install-packages fonts-dseg
	$(call install-package,build/venv)
	rm -rf build/demo-train
	build/venv/bin/python examples/fine_tune.py "$(recognizer)" build/demo-train

# Two steps run at a time, so that one that cannot use every core leaves none idle.
test: test-tools
	$(MAKE) --jobs 2 --output-sync --no-print-directory test-python test-c lint

docs:
	$(PYTHON) scripts/list_ops.py > docs/ops.md

abi: test-tools
	$(PYTHON) scripts/abi.py --accept $(ARGS)

clean:
	rm -rf build dist

# ---- Tools ---------------------------------------------------------------------------------------

libraries = libjansson-dev libprotobuf-c-dev libpng-dev nettle-dev libcurl4-openssl-dev \
    libkissfft-dev libjpeg-dev libtiff-dev libwebp-dev libstb-dev libexif-dev libfribidi-dev \
    libyaml-dev zlib1g-dev

build-tools:
	@scripts/install-packages gcc libc6-dev cmake ninja-build pkg-config protobuf-c-compiler \
	    ca-certificates $(libraries)

python-tools: build-tools
	@scripts/install-packages python3-dev python3-venv libdlpack-dev

# Older releases keep the sanitizers' runtimes in clang itself. scripts/lint says why version 14.
test-tools: python-tools
	@scripts/install-packages libcmocka-dev libdnnl-dev openssl clang 'libclang-rt-dev|clang' \
	    libsimde-dev ccache libopenmpi-dev iproute2 \
	    fonts-dejavu-core fonts-dejavu-extra fonts-liberation fonts-noto-cjk \
	    pocl-opencl-icd ocl-icd-libopencl1 oclgrind \
	    g++ libamdhip64-dev libamd-comgr-dev opencl-c-headers libclblast-dev \
	    'clang-format-14|clang-format' 'clang-tidy-14|clang-tidy'

arm-tools: build-tools
	@scripts/install-packages gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
	@scripts/make-sysroot arm64 build/aarch64-root $(libraries) libcmocka-dev

test-venv: test-tools
	@scripts/make-venv $(PYTHON) build/venv tests/requirements.txt

bench-venv: python-tools
	@scripts/make-venv $(PYTHON) build/bench/venv bench/requirements.txt --no-deps

# PaddleOCR's OpenCV links to these two.
peers-venv: python-tools
	@scripts/install-packages libgl1 'libglib2.0-0t64|libglib2.0-0'
	@scripts/make-venv $(PYTHON) build/peers tests/peers.txt --no-compile

# ---- Builds --------------------------------------------------------------------------------------

checked = -DPROA_WERROR=ON -DPROA_BUILD_TESTS=ON
sanitized = $(checked) -DCMAKE_C_COMPILER=clang -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS=-O1

build-gcc: settings = $(checked) -DCMAKE_C_COMPILER=gcc
build-asan: settings = $(sanitized) -DPROA_SANITIZE=address,undefined
build-tsan: settings = $(sanitized) -DPROA_SANITIZE=thread
build-tsan: targets = --target threaded_tests
build-fuzz: settings = $(sanitized) -DPROA_SANITIZE=address,undefined -DPROA_FUZZ=ON
build-fuzz: targets = --target fuzzers
build-aarch64: settings = $(checked) -DCMAKE_TOOLCHAIN_FILE=cmake/aarch64.cmake \
    -DCMAKE_SYSROOT=$(abspath build/aarch64-root)

.PHONY: build-release build-gcc build-asan build-tsan build-fuzz build-aarch64
build-aarch64: arm-tools
build-gcc build-asan build-tsan build-fuzz: test-tools
build-release build-gcc build-asan build-tsan build-fuzz build-aarch64: build-%: build-tools
	cmake -S . -B build/$* -G Ninja --log-level=WARNING $(settings)
	cmake --build build/$* $(targets)

# Installs the package into the venv $1. Each compiler keeps its objects for the next time.
package-objects = $1/objects-$(notdir $(CC))
install-package = SKBUILD_BUILD_DIR=$(package-objects) \
    $1/bin/pip install --quiet --disable-pip-version-check --no-build-isolation --no-deps .

# ---- Tests ---------------------------------------------------------------------------------------

# Before clang 18, the sanitizers fail where the kernel randomises addresses widely. Some containers
# forbid turning that off.
fixed-addresses = $(shell setarch -R true 2>/dev/null && echo setarch -R)
ctest = $(fixed-addresses) ctest --output-on-failure --no-tests=error --parallel $(shell nproc)

# A finding must not pass for the command's own exit status 1. The leak checker can crash on the
# thread-local storage of a library that is opened late, as oneDNN is, unless it leaves that alone.
export ASAN_OPTIONS = exitcode=99:allocator_may_return_null=1:intercept_tls_get_addr=0
export UBSAN_OPTIONS = exitcode=99:print_stacktrace=1

# The package is the same objects as build/gcc, so the tests compile them once.
test-c test-python: export CMAKE_C_COMPILER_LAUNCHER = ccache
test-c test-python: export CCACHE_DIR = $(abspath build/ccache)
build-asan build-tsan: export CMAKE_C_COMPILER_LAUNCHER =
pytest = build/venv/bin/pytest -q --numprocesses $(shell nproc) --maxprocesses 8 --dist loadfile

test-c: build-gcc build-asan build-tsan
	cd build/gcc && $(ctest)
	cd build/asan && $(ctest)
	cd build/tsan && $(ctest) --label-regex threads

test-python: build-gcc test-venv peers-venv build-asan
	CMAKE_ARGS=-DPROA_WERROR=ON $(call install-package,build/venv)
	$(pytest)
	PROA_COMMAND=build/asan/bin/proa $(fixed-addresses) \
	    $(pytest) tests/python/test_cli.py tests/python/test_hub.py \
	    tests/python/test_ocr_command.py tests/python/test_predict_cli.py \
	    tests/python/test_train.py::test_bad_rows_are_listed_by_line_before_training \
	    tests/python/test_train.py::test_a_full_disk_leaves_the_checkpoint

test-models: test-venv peers-venv
	$(call install-package,build/venv)
	build/venv/bin/pytest -q -m slow --ignore tests/python/test_drop_in.py \
	    --ignore tests/python/test_gpu_kernels.py --ignore tests/python/test_gpu_host.py \
	    --ignore tests/python/test_ocr_accuracy.py --ignore tests/python/test_emulated.py \
	    --ignore tests/python/test_packages.py
	PROA_LARGE_MODELS=1 build/venv/bin/pytest -q tests/python/test_onnx_models.py

test-ocr: test-venv peers-venv
	$(call install-package,build/venv)
	build/venv/bin/pytest -q -s -m slow tests/python/test_ocr_accuracy.py

test-drop-in: test-venv peers-venv
	$(call install-package,build/venv)
	build/venv/bin/pytest -q -m slow tests/python/test_drop_in.py

test-gpu-kernels: test-venv build-gcc
	$(call install-package,build/venv)
	POCL_WORK_GROUP_SPECIALIZATION=0 build/gcc/bin/proa check --device opencl
	PROA_RANDOM_GRAPHS=$${PROA_RANDOM_GRAPHS:-100} build/gcc/bin/test_gpu_kernels
	build/venv/bin/pytest -q -m slow tests/python/test_gpu_kernels.py tests/python/test_gpu_host.py

# QEMU cannot start threads in the child of a fork, and takes minutes over the devices' checks.
test-isa: test-venv build-gcc build-aarch64
	cd build/aarch64 && $(ctest) --exclude-regex 'fork|check|gpu'
	$(call install-package,build/venv)
	build/venv/bin/pytest -q -m slow tests/python/test_emulated.py

test-random: test-venv
	$(call install-package,build/venv)
	PROA_RANDOM_GRAPHS=2000 build/venv/bin/pytest -q tests/python/test_random.py

# Under the sanitizer each small object is an allocation, and one from each stack is failed.
.PHONY: test-faults soak
test-faults: build-gcc build-asan
	cd build/gcc && bin/sweep all
	cd build/asan && $(fixed-addresses) bin/sweep 100000

soak: build-gcc
	build/gcc/bin/soak 1200

# pip makes the one build that all the tests run, so there is no C library for them to install.
.PHONY: coverage
coverage: package-objects = build/coverage
coverage: export CMAKE_ARGS = -DPROA_COVERAGE=ON -DPROA_BUILD_TESTS=ON
coverage: test-venv peers-venv
	rm -rf build/coverage
	$(call install-package,build/venv) -C cmake.define.PROA_BUILD_EXAMPLES=ON
	cd build/coverage && $(ctest)
	PROA_BUILD=build/coverage PROA_SHARED=/nonexistent $(pytest) \
	    --ignore tests/python/test_docs.py --ignore tests/python/test_install.py
	scripts/report-coverage build/venv build/coverage

fuzz: test-venv build-fuzz
	$(call install-package,build/venv)
	test -d build/corpus/weights || build/venv/bin/python fuzz/seeds.py build/corpus
	for target in $(TARGETS); do \
	    $(fixed-addresses) fuzz/run build/fuzz build/corpus $$target \
	        -max_total_time=$(FUZZ_SECONDS) || exit; \
	done

lint: test-venv build-asan
	scripts/lint build/venv build/asan

format: test-venv
	scripts/lint build/venv --format

# ---- Packages ------------------------------------------------------------------------------------

release-venv: python-tools
	@scripts/make-venv $(PYTHON) build/wheel-venv release/requirements.txt

sdist wheel: export PATH := $(abspath build/wheel-venv/bin):$(PATH)
sdist: release-venv
	rm -f dist/proa-*.tar.gz
	python -m build --quiet --no-isolation --sdist

wheel: release-venv
	@scripts/install-packages dpkg-dev libssl-dev libdeflate-dev liblzma-dev libzstd-dev
	release/build-libraries build/wheel-libraries
	rm -rf build/wheel/raw dist/proa-*.whl
	python -m build --quiet --no-isolation --wheel --outdir build/wheel/raw -C build-dir=build/wheel \
	    -C cmake.define.PROA_WHEEL_LIBRARIES='$(abspath build/wheel-libraries)'
	python release/finish_wheel.py build/wheel/raw/*.whl build/wheel build/wheel-libraries dist

# Four builds in four places compile each file once. The tests of downloads and images run again, as
# the wheel has its own libraries for those.
test-packages: export CMAKE_C_COMPILER_LAUNCHER = ccache
test-packages: export CCACHE_DIR ?= $(abspath build/ccache)
test-packages: export CCACHE_BASEDIR = $(CURDIR)
test-packages: export CMAKE_ARGS = -DPROA_WERROR=ON
test-packages: test-venv build-gcc sdist wheel
	@scripts/install-packages debootstrap git
	@release/make-root build/bare-root.tar python3
	build/venv/bin/pip install --quiet --disable-pip-version-check --force-reinstall --no-deps dist/*.whl
	build/venv/bin/pytest -q tests/python/test_install.py tests/python/test_hub.py tests/python/test_images.py
	build/venv/bin/pytest -q -m slow tests/python/test_packages.py

# ---- GPUs ----------------------------------------------------------------------------------------

kit = $(CURDIR)/build/gpu-kit

gpu-kit: test-venv
	rm -rf '$(kit)'
	$(call install-package,build/venv) --target '$(kit)/site'
	build/venv/bin/python tests/gpu/pack.py '$(kit)'

gpu-check:
	@test -f '$(kit)/models/v5-rec/inference.onnx' || $(MAKE) gpu-kit
	LD_LIBRARY_PATH="$${LD_LIBRARY_PATH:+$$LD_LIBRARY_PATH:}$(kit)/lib" \
	    PYTHONPATH="$(kit)/site$${PYTHONPATH:+:$$PYTHONPATH}" \
	    $(PYTHON) -u tests/gpu/check.py --device $(DEVICE) $(ARGS)

# ---- Benchmarks ----------------------------------------------------------------------------------

bench: script = compare
bench-shapes: script = shapes
bench-ops: script = ops
bench-ocr: script = ocr
bench-ocr: peers-venv
bench-train: script = train
bench bench-shapes bench-ocr bench-train: models = --models $(MODELS)
bench bench-shapes bench-ops bench-ocr bench-train: bench-venv
	$(call install-package,build/bench/venv)
	build/bench/venv/bin/python bench/$(script).py $(models) $(ARGS)

RANKS ?= 2
reduced = ch_ppocr_mobile_v2.0_cls PP-LCNet_x0_25_textline_ori PP-LCNet_x1_0_doc_ori \
    PP-OCRv5_mobile_det PP-OCRv5_mobile_rec
on-loopback = --mca pml ob1 --mca btl self,tcp --mca btl_tcp_if_include lo \
    --mca oob_tcp_if_include lo --mca plm isolated

# ARGS replaces mpirun's options, as with "--hostfile FILE".
.PHONY: bench-collectives
bench-collectives: build-tools
	@scripts/install-packages libopenmpi-dev
	cmake -S . -B build/release -G Ninja --log-level=WARNING
	cmake --build build/release --target bench_collectives
	mpirun --allow-run-as-root -np $(RANKS) $(or $(ARGS),$(on-loopback)) \
	    build/release/bin/bench_collectives $(addprefix $(MODELS)/,$(reduced))
