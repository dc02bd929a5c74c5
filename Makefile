PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

# Arm's tools are the oracle of the benchmark and of some tests. They get their own environment.
ARM_VENV ?= .venv-arm
ARM_TOOLS := tosa-tools==2026.11.0

# So does each backend. Its preset finds it there, or else wherever TOSA_REF_IREE and so on say.
IREE_VENV ?= .venv-iree
IREE_TOOLS := iree-base-compiler==3.14.0 iree-base-runtime==3.14.0
VULKAN_VENV ?= .venv-vulkan
VULKAN_TOOLS := ai-ml-sdk-model-converter==0.11.0 ai-ml-sdk-vgf-library==0.11.0 \
	ai-ml-sdk-scenario-runner==0.11.0 ai-ml-emulation-layer-for-vulkan==0.11.0
LAVAPIPE := mesa-lavapipe=26.2 libvulkan-loader
MLIR_VENV ?= .venv-mlir
MLIR_TOOLS := mlir=21.1.8

MICROMAMBA ?= micromamba
CONDA_CREATE := $(MICROMAMBA) create --yes --quiet --override-channels --channel conda-forge
NEED_MICROMAMBA := @command -v $(MICROMAMBA) > /dev/null || { echo "This needs micromamba. Install it \
	as https://mamba.readthedocs.io says, or give make MICROMAMBA=conda or =mamba." >&2; exit 1; }

OLDEST := numpy==2.0.0 click==8.2.0 threadpoolctl==3.5.0

.PHONY: demo vectors test test-oldest lint schema bench bench-operators conformance arm clean
.PHONY: agreement signatures mutate iree vulkan mlir debian-tools

DEMO := test_vectors/conv2d/conv2d_int8xint8xint32_typical
demo: $(VENV)/.installed  ## Run a test vector, and judge the result
	$(BIN)/tosa-ref --graph $(DEMO)/test.tosa --inputs $(DEMO)/input.npy $(DEMO)/weight.npy $(DEMO)/bias.npy --output-dir build/demo
	$(BIN)/tosa-ref verify --test_desc $(DEMO)/desc.json --output-dir build/demo

# No operator here needs a maths library, whose last bits differ between platforms.
vectors: $(VENV)/.installed  ## Rebuild test_vectors/
	$(BIN)/tosa-ref generate test_vectors --size smoke --op ADD AVG_POOL2D CAST CLAMP COND_IF \
		CONV2D MATMUL MUL REDUCE_SUM RESCALE RESIZE TABLE

test: $(VENV)/.installed-dev  ## Run the tests; ARGS are passed to pytest
	$(BIN)/pytest -n auto $(ARGS)

test-oldest:  ## The same, on the oldest NumPy and friends that pyproject.toml allows
	$(MAKE) test VENV=.venv-oldest PINS="$(OLDEST)"

lint: $(VENV)/.installed-dev  ## ruff, strict mypy and the layering of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

mutate: $(VENV)/.installed-dev  ## Mutation tests of the judge; ARGS="limits compare" picks files
	$(BIN)/python -m pip install --quiet --editable ".[mutate]"
	$(BIN)/python -m tools.mutate $(ARGS)

schema: $(VENV)/.installed  ## Regenerate the code that comes from schemas and signatures
	$(BIN)/python tools/generate_schema.py
	$(BIN)/python tools/generate_builder.py

bench: $(VENV)/.installed arm  ## Measure us beside Arm's model; ARGS="--models DIR" adds real ones
	$(BIN)/python -m benchmarks.networks_vs_arm --arm $(ARM_VENV) $(ARGS)

bench-operators: $(VENV)/.installed arm  ## The same for each operator and type row
	$(BIN)/python -m benchmarks.operators_vs_arm --arm $(ARM_VENV) $(ARGS)

conformance: $(VENV)/.installed arm  ## Arm's suite, judged by Arm's tools; ARGS="--quick" is brief
	$(BIN)/python -m tools.conformance --arm $(ARM_VENV) $(ARGS)

agreement: $(VENV)/.installed arm  ## Our verifier beside Arm's; SUITE is one that `conformance` made
	$(BIN)/python -m tools.verifier_agreement $(SUITE) --arm $(ARM_VENV) $(ARGS)

signatures: $(VENV)/.installed  ## Compare the operators with the specification; XML is its tosa.xml
	$(BIN)/python -m tools.check_signatures $(XML)

arm: $(ARM_VENV)/.installed  ## Install Arm's reference model and tools

iree: $(IREE_VENV)/.installed  ## Install IREE, which has iree-opt too

vulkan: $(VULKAN_VENV)/lavapipe/.installed  ## Install Arm's ML SDK, and a driver that needs no GPU

mlir: $(MLIR_VENV)/.installed  ## Install mlir-opt and mlir-runner (1.3 GB)

SUDO = $(if $(filter 0,$(shell id -u)),,sudo)
debian-tools:  ## Install Chromium and Icarus Verilog for the tests, unless they are on PATH
	{ command -v chromium && command -v chromedriver && command -v iverilog; } || { \
		$(SUDO) apt-get update -qq && $(SUDO) apt-get install -y -qq --no-install-recommends \
		chromium chromium-driver fonts-dejavu-core iverilog; }

clean:
	rm -rf $(VENV) $(ARM_VENV) $(IREE_VENV) $(VULKAN_VENV) $(MLIR_VENV) .venv-oldest build dist

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	$(BIN)/python -m compileall -q reference_model cli
	touch $@

$(VENV)/.installed-dev: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[dev]" $(PINS)
	touch $@ $(VENV)/.installed

$(ARM_VENV)/.installed:
	$(PYTHON) -m venv $(ARM_VENV)
	$(ARM_VENV)/bin/python -m pip install --quiet $(ARM_TOOLS)
	touch $@

$(IREE_VENV)/.installed:
	$(PYTHON) -m venv $(IREE_VENV)
	$(IREE_VENV)/bin/python -m pip install --quiet $(IREE_TOOLS)
	touch $@

$(VULKAN_VENV)/.installed:
	$(PYTHON) -m venv $(VULKAN_VENV)
	$(VULKAN_VENV)/bin/python -m pip install --quiet $(VULKAN_TOOLS)
	touch $@

$(VULKAN_VENV)/lavapipe/.installed: $(VULKAN_VENV)/.installed
	$(NEED_MICROMAMBA)
	$(CONDA_CREATE) --prefix "$(abspath $(@D))" $(LAVAPIPE)
	touch $@

$(MLIR_VENV)/.installed:
	$(NEED_MICROMAMBA)
	$(CONDA_CREATE) --prefix "$(abspath $(@D))" $(MLIR_TOOLS)
	touch $@
