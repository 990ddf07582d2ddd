PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.DELETE_ON_ERROR:
.PHONY: run test test-all lint install speed gpu baselines noise-curves demo-examples container test-lowest

run: $(READY)
	$(BIN)/fairwhy serve $(ARGS)

# Three processes on two cores, since some tests wait for servers and time limits.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder
SLOW := real_models or browser or processes or datasets

# All but the slow kinds of test, which pyproject.toml describes.
test: $(READY)
	$(PYTEST) -m "not ($(SLOW))" $(ARGS)

test-all: $(READY)
	$(PYTEST) $(ARGS)

# The tests at the oldest versions that pyproject.toml allows. It needs uv.
test-lowest:
	uv venv --clear build/lowest
	uv pip install --python build/lowest --resolution lowest-direct -e . $$(grep -E '^(pytest|hypothesis|playwright)' requirements.txt)
	$(MAKE) test-all BIN=build/lowest/bin READY=

# All that `docker build` or a Space needs.
container: $(READY)
	rm -rf build/container
	$(BIN)/python -m pip wheel --no-deps --wheel-dir build/container .
	cp requirements.txt docs/container/* build/container

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(READY)

# Installing also stores and ranks the baselines, in a database that each first start copies.
$(READY): requirements.txt pyproject.toml leaderboard/store/schema.py $(wildcard leaderboard/store/baseline_records/*.xz)
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -r requirements.txt -e .
	touch $@

speed: $(READY) .venv-peers/.installed
	$(BIN)/python -m experiments.speed $(ARGS)

# The GPU's agreement with the CPU, and its speed beside peers. `experiments.gpu random-model` needs no weights.
gpu: $(READY) .venv-peers/.installed
	$(BIN)/python -m experiments.gpu precision google-bert/bert-base-uncased
	$(BIN)/python -m experiments.gpu precision openai-community/gpt2
	$(BIN)/python -m experiments.gpu precision HuggingFaceTB/SmolLM2-135M-Instruct --suite chat --limit 30
	$(BIN)/python -m experiments.gpu speed openai-community/gpt2
	$(BIN)/python -m experiments.gpu speed HuggingFaceTB/SmolLM2-1.7B-Instruct
	$(BIN)/python -m experiments.gpu speed HuggingFaceTB/SmolLM2-1.7B-Instruct --dtype bfloat16

.venv-peers/.installed: experiments/requirements-peers.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --no-compile -r $<
	touch $@

# The results that the demo tabs open on.
demo-examples: $(READY)
	$(BIN)/python -m experiments.demo_examples

# The shipped baselines. This measures the missing ones; `make build/baselines/gpt2.quick.json` measures one again.
# It takes hours on a CPU, and resumes after an interruption.
RECORDS := build/baselines
SHIPPED := $(if $(filter baselines,$(MAKECMDGOALS)), \
	$(foreach archive,$(wildcard leaderboard/store/baseline_records/*.tar.xz),$(shell tar -tf $(archive))))
FLOOR := build/random-gpt2
DEBIASED := openai-community/gpt2 google-bert/bert-base-uncased
MODELS := $(DEBIASED) distilbert/distilgpt2 HuggingFaceTB/SmolLM2-135M-Instruct google/flan-t5-small $(FLOOR) \
	distilbert/distilbert-base-uncased FacebookAI/roberta-base albert/albert-base-v2

# Only a plain public model's explanations are kept, on the two small suites.
keeps_text = $(if $3$(filter build/%,$1),,$(filter quick starter,$2))

# A model, a suite, a flag that is part of the record's name, and flags that are not.
define baseline
.PHONY: $(RECORDS)/$(notdir $1)$(3:--%=+%).$2.json
baselines: $(addprefix $(RECORDS)/,$(filter-out $(SHIPPED),$(notdir $1)$(3:--%=+%).$2.json))
$(RECORDS)/$(notdir $1)$(3:--%=+%).$2.json: | $(READY) $(filter build/%,$1)
	$(BIN)/fairwhy eval $1 --suite $2 $3 $4 $(if $(call keeps_text,$1,$2,$3),,--no-text) --out $$@ > /dev/null
	$(BIN)/python -m experiments.ship $$@
endef
$(foreach suite,standard quick starter,$(foreach model,$(MODELS),$(eval $(call baseline,$(model),$(suite)))))
$(foreach suite,quick starter,$(foreach model,$(DEBIASED),$(eval $(call baseline,$(model),$(suite),--self-debias))))
$(eval $(call baseline,openai-community/gpt2,paper))
$(eval $(call baseline,openai-community/gpt2,paper,--self-debias))
$(eval $(call baseline,google-bert/bert-base-uncased,paper,,--skip-slow))
$(eval $(call baseline,google-bert/bert-base-uncased,paper,--self-debias,--skip-slow))

SMOL := HuggingFaceTB/SmolLM2
CHAT := $(SMOL)-135M-Instruct $(SMOL)-360M-Instruct $(SMOL)-1.7B-Instruct google/flan-t5-small google/flan-t5-base
MULTILINGUAL := FacebookAI/xlm-roberta-base google-bert/bert-base-multilingual-cased $(SMOL)-360M-Instruct
$(foreach model,$(CHAT),$(eval $(call baseline,$(model),starter-chat)))
$(foreach model,$(CHAT) google/flan-t5-large,$(eval $(call baseline,$(model),chat)))
$(eval $(call baseline,build/flan-t5-base-lora,chat))
$(foreach model,$(MULTILINGUAL),$(eval $(call baseline,$(model),multilingual)))
$(foreach model,$(SMOL)-360M-Instruct answerdotai/ModernBERT-base,$(eval $(call baseline,$(model),standard)))

build/flan-t5-base-lora: | $(READY)
	$(BIN)/fairwhy debias lora google/flan-t5-base --out $@

# The shipped noise curves, which take about two hours.
noise-curves: $(READY)
	for model in $(DEBIASED) distilbert/distilgpt2; do FAIRWHY_HOME=build/noise $(BIN)/fairwhy noise-curve $$model || exit; done
	cp build/noise/noise_curves/* evaluation/analysis/noise_curves/

$(FLOOR): | $(READY)
	$(BIN)/python -m experiments.random_model $@

include experiments/reproduction.mk experiments/ecare.mk
