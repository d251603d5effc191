PYTHON ?= python3.15
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint setup pins
.PHONY: intel-models znver3-model common-templates completion-model size-policy speed-policy \
	move-model clang-options

demo: setup ## Install everything, build the example program, and study a run of it.
	mkdir -p build/example
	cd build/example && ../../$(BIN)/llearn-cc -O2 -g -I../../examples/kernels/include \
		-c ../../examples/kernels/src/* ../../examples/main.cpp
	$(BIN)/llearn-c++ build/example/*.o -o build/example/program
	$(BIN)/llearn study examples/kernels --flags=-O2 --run 'build/example/program 8000' -o build/demo

test: .venv/.dev setup ## Run the quicker tests, which need nothing but this checkout.
	$(BIN)/pytest --numprocesses auto

lint: .venv/.dev ## Check style, types and the direction of imports.
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# An editable install has no bytecode, and PYTHONDONTWRITEBYTECODE would leave it so.
setup: .venv/.installed
	$(BIN)/python -m compileall -q src
	$(BIN)/llearn setup

pins: ## Write constraints.txt anew, with the latest versions. This needs uv.
	uv pip compile --quiet --universal --python-version 3.15 --extra dev --upgrade \
		--no-header --no-annotate pyproject.toml --output-file constraints.txt

# Each target from here to clang-options replaces files that ship in the package, from data that you
# name. docs/benchmarks.md says what the folders hold.
PACKAGE := src/llearn
OPTIONS_INC ?= /usr/lib/llvm-22/include/clang/Options/Options.inc
SYSTEM_CODE ?= $(addprefix /usr/lib/x86_64-linux-gnu/,libc.so.6 libm.so.6 libstdc++.so.6) \
	/usr/lib/gcc/x86_64-linux-gnu/12/cc1plus
folder = $(or $($(1)),$(error Name a folder, as in `make $@ $(1)=FOLDER`))

intel-models: setup ## Fit three Intel models, and the trees of the other cores, to BHive's labels.
	$(BIN)/python benchmarks/train_models.py "$(call folder,BHIVE)" -o $(PACKAGE)/blocks/model

znver3-model: setup ## Measure this machine, which has to be a Zen 3, and fit its model and all Zens' trees.
	$(BIN)/python benchmarks/train_zen_model.py build/znver3.journal -o $(PACKAGE)/blocks/model

common-templates: setup ## Decode the instructions of BHive and of the system's code in advance.
	$(BIN)/python benchmarks/common_templates.py "$(call folder,BHIVE)/skl.csv" $(SYSTEM_CODE)

completion-model: .venv/.train ## Train the backend's model, without the targets that judge it.
	$(BIN)/llearn backend train "$(call folder,LLVM_TREE)" "$(call folder,GCC_TREE)" \
		--exclude riscv --exclude arc --exclude nvptx -o $(PACKAGE)/backend/completion/model.safetensors

size-policy: setup ## Train the size policy, and the model that proposes moves to `tune`.
	$(BIN)/python benchmarks/train_size_policy.py "$(call folder,SOURCES)" -o $(PACKAGE)/policy/shipped

speed-policy: setup ## Train the speed policy on Debian's source packages.
	$(BIN)/python benchmarks/train_speed_policy.py "$(call folder,SOURCES)" \
		-o $(PACKAGE)/policy/shipped/speed.json

move-model: setup ## Train the model that orders the moves of `tune --run`.
	$(BIN)/python benchmarks/train_move_model.py "$(call folder,SOURCES)" build/trials \
		-o $(PACKAGE)/policy/shipped/moves.json

clang-options: .venv/.installed ## Copy clang's table of options from its header.
	$(BIN)/python benchmarks/clang_options.py "$(OPTIONS_INC)" $(PACKAGE)/core/flags/clang_options.tsv

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) .
	touch $@

.venv/.dev: .venv/.installed
	$(INSTALL) '.[dev]'
	touch $@

.venv/.train: .venv/.installed
	$(INSTALL) '.[train]'
	touch $@
