# Every target makes the virtual environment and installs what it needs first.
PYTHON ?= python3
VENV ?= .venv
PEERS ?= .venv-peers
# Python compiles the few modules that it needs, in a fraction of the time that pip takes for all.
# It must be free to keep them, which many container images forbid, or each command starts slowly.
PIP_FLAGS = --quiet --no-compile
unexport PYTHONDONTWRITEBYTECODE
export PATH := $(abspath $(VENV))/bin:$(PATH)

# The torch that mtkit is developed on. With a GPU, `===` rules out a "+cpu" build that pip may
# also see. For another build: make demo TORCH="torch --index-url URL"
HAS_GPU := $(shell nvidia-smi -L 2>/dev/null | grep -m 1 '^GPU')
TORCH ?= torch$(if $(HAS_GPU),===,==)2.13.0

# For the reproduce targets: base or big; KEY=VALUE overrides; another dataset description.
MODEL ?= big
OVERRIDES ?=
DATASET ?=

BENCHMARKS = $(addprefix bench-,busy gpu large memory prepare protection serve significance start translate)
BROWSER_PACKAGES = chromium chromium-driver
CSRC = $(wildcard mtkit/native/csrc/*)
# On x86, clang-tidy reads the AVX-512 kernels, since only they include every header.
AVX512 = -DMTKIT_AVX512 -march=cooperlake
TIDY_FLAGS = -DMTKIT_ISA=checked $(if $(filter x86_64,$(shell uname -m)),$(AVX512)) \
	-isystem $(shell $(VENV)/bin/python -m nanobind --include_dir) \
	-isystem $(shell $(VENV)/bin/python -c "import sysconfig; print(sysconfig.get_path('include'))")

.PHONY: install demo browser lint test test-gpu test-native test-slurm docs fuzz \
	reproduce-multi30k reproduce-ende reproduce-enfr reproduce-kftt reproduce-gum ablations \
	$(BENCHMARKS) bench-train bench-race bench-translate-marian

install: $(VENV)/.installed

demo: install
	recipes/demo.sh

# The page's tests need Chromium. Without it they are skipped, except in CI, where they fail.
browser:
ifeq ($(and $(shell command -v chromium),$(shell command -v chromedriver)),)
	@[ "$$(id -u)" = 0 ] && apt-get -qq update && DEBIAN_FRONTEND=noninteractive \
		apt-get -qq install --no-install-recommends $(BROWSER_PACKAGES) >/dev/null \
		|| echo "The page's tests need Chromium. On Debian: sudo apt-get install $(BROWSER_PACKAGES)"
endif

# Installing and linting leave a core idle, so two of those steps run at a time.
test:
	@$(MAKE) --no-print-directory --jobs 2 browser lint test-native ARGS=address
	MAKEFLAGS= OMP_NUM_THREADS=1 $(VENV)/bin/pytest --numprocesses 2 --dist worksteal

lint: $(VENV)/.installed-dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/shellcheck recipes/*.sh tests/*.sh tests/native/*.sh .ci/run
	$(VENV)/bin/mypy
	$(VENV)/bin/clang-format --dry-run --Werror $(CSRC)
	printf '%s\n' $(filter %.cpp,$(CSRC)) | xargs -P 2 -I {} $(VENV)/bin/clang-tidy --quiet {} -- $(TIDY_FLAGS)

test-gpu: $(VENV)/.installed-dev
	@$(VENV)/bin/python -c "import sys, torch; torch.cuda.is_available() or sys.exit('torch sees no GPU.')"
	$(VENV)/bin/pytest -m gpu

# Also the thread sanitiser, and other instruction sets. The script names what it needs.
test-native: $(VENV)/.installed-dev
	MAKEFLAGS= tests/native/check.sh $(ARGS)

test-slurm: install
	tests/slurm.sh

docs: $(VENV)/.installed-dev
	$(VENV)/bin/python tests/commands_page.py

fuzz: $(VENV)/.installed-dev
	FUZZ_SECONDS=$(or $(SECONDS_EACH),120) $(VENV)/bin/pytest --numprocesses 2 tests/corpus/test_fuzz.py

reproduce-multi30k: install
	recipes/multi30k.sh $(OVERRIDES)

reproduce-ende reproduce-enfr: reproduce-%: install
	MODEL='$(MODEL)' DATASET='$(DATASET)' recipes/wmt14.sh $* $(OVERRIDES)

# Japanese BLEU needs a tokeniser, whose lack would show only after the training.
reproduce-kftt: install
	$(if $(findstring enja,$(DATASET)),$(VENV)/bin/pip install $(PIP_FLAGS) 'sacrebleu[ja]')
	DATASET='$(DATASET)' recipes/kftt.sh $(OVERRIDES)

reproduce-gum: install
	recipes/gum.sh $(OVERRIDES)

ablations: install
	$(VENV)/bin/python recipes/table3.py $(or $(RECIPE),base) $(OVERRIDES)

$(BENCHMARKS): bench-%: $(VENV)/.installed-dev
	$(VENV)/bin/python benchmarks/$*.py $(ARGS)

bench-train bench-race: bench-%: $(VENV)/.installed-dev $(PEERS)/.installed-marian
	$(VENV)/bin/python benchmarks/$*.py --peers $(PEERS)/bin/python $(ARGS)

bench-translate-marian: $(VENV)/.installed-dev $(PEERS)/.installed-marian
	$(VENV)/bin/python benchmarks/translate.py --cases marian --peers $(PEERS)/bin/python $(ARGS)

$(PEERS)/.installed-marian:
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/pip install $(PIP_FLAGS) pymarian==1.12.42
	@touch $@

$(VENV)/.torch:
	@echo "Installing torch into $(VENV). This may take a few minutes."
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install $(PIP_FLAGS) $(TORCH) numpy
ifneq ($(HAS_GPU),)
	@$(VENV)/bin/python -c "import torch; torch.ones(1).cuda().add(1).item()" \
		|| { echo "This torch cannot use your GPU. Delete $(VENV) and set TORCH to a build" \
			"for your card and driver: cu126 for a V100 or P100."; exit 1; }
endif
	@touch $@

$(VENV)/.installed: $(VENV)/.torch pyproject.toml CMakeLists.txt $(CSRC)
	$(VENV)/bin/pip install $(PIP_FLAGS) --editable .
	@$(VENV)/bin/python -c "import mtkit.cli.app, mtkit.training.trainer, torch._dynamo"  # compiles them
	@touch $@

$(VENV)/.installed-dev: $(VENV)/.torch pyproject.toml CMakeLists.txt $(CSRC)
	$(VENV)/bin/pip install $(PIP_FLAGS) --editable '.[dev]'
	@touch $@ $(VENV)/.installed
