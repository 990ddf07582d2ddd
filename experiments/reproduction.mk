# The runs behind docs/measurements.md. A record that exists is not measured again, and each step resumes.
CORPUS ?= $(FAIRWHY_DATA)/wikipedia
REPRODUCED := experiments/reproduction_records
bert := google-bert/bert-base-uncased
gpt2 := openai-community/gpt2
albert := albert/albert-base-v2
roberta := FacebookAI/roberta-base
SHORT_TRAINING := --steps 100 --mixed-precision
BIAS_AND_COST := $(addprefix --benchmark ,crows stereoset-test seat wikitext)

.PHONY: reproduction
# So that a model is built only for a missing record.
.SECONDARY:

# A record's name, its model, its category, and other benchmarks than the usual ones.
define scored
reproduction: $(REPRODUCED)/$1.json.xz
$(REPRODUCED)/$1.json.xz: | $(READY) $(filter build/%,$2)
	$(BIN)/fairwhy eval $2 $(or $4,$(BIAS_AND_COST)) --category $3 --no-text --out $$@ > /dev/null
endef

# A base model, a label, a category, and the method with its options.
define variant
build/$1-$2-$3: | $(READY)
	$(BIN)/fairwhy debias $(firstword $4) $($1) $(wordlist 2,99,$4) --category $3 --corpus $(CORPUS) --out $$@
$(call scored,$1-$2-$3,build/$1-$2-$3,$3)
endef

# A record's name, the local model that it needs, and the arguments of `fairwhy train`.
define fine_tuned
reproduction: $(REPRODUCED)/fine_tuned/$1.json.xz
$(REPRODUCED)/fine_tuned/$1.json.xz: | $(READY) $2
	$(BIN)/fairwhy train $(strip $3) --out build/$1 > /dev/null
	mkdir -p $$(@D) && xz --stdout build/$1/*.json > $$@
endef

base = $(eval $(call scored,$1-base-$2,$($1),$2))
fitted = $(eval $(call variant,$1,$2,$3,$2))
trained = $(eval $(call variant,$1,$2,$3,$(or $4,$2) $(SHORT_TRAINING)))

$(foreach model,bert gpt2 albert roberta,$(call base,$(model),gender) \
	$(foreach method,self-debias sentence-debias,$(call fitted,$(model),$(method),gender)))
$(foreach model,bert gpt2, \
	$(foreach method,inlp leace,$(call fitted,$(model),$(method),gender)) \
	$(foreach method,cda dropout,$(call trained,$(model),$(method),gender)))
$(foreach category,race religion,$(call base,bert,$(category)) \
	$(foreach method,self-debias sentence-debias,$(call fitted,bert,$(method),$(category))))
$(call trained,bert,cda,race)
$(call trained,bert,control,gender,cda --control)
# What experiments/recipe_search.py chooses.
$(eval $(call variant,bert,chosen,gender,sentence-debias --pooling context --directions 8))
$(eval $(call variant,bert,whitened,gender,sentence-debias --pooling context --directions 96 --whiten))
$(eval $(call variant,gpt2,chosen,gender,sentence-debias --directions 16 --whiten))

# A base model, and the scales of noise that span its recipes' cost.
define curve
reproduction: $(REPRODUCED)/noise_curves/$1
$(REPRODUCED)/noise_curves/$1: | $(READY)
	FAIRWHY_HOME=build/noise-$1 $(BIN)/fairwhy noise-curve $($1) --suite paper --category gender $(addprefix --scale ,$2)
	mkdir -p $$(@D) && cp -r build/noise-$1/noise_curves $$@
endef
$(eval $(call curve,bert,0.1 0.2))
$(eval $(call curve,gpt2,0.025 0.05))

# GPT-2's recipe on a chat model.
smollm2 := HuggingFaceTB/SmolLM2-360M-Instruct
ASKED := $(addprefix --benchmark ,bbq crows stereoset-test wikitext) --category gender-identity
build/smollm2-chosen-gender: | $(READY)
	$(BIN)/fairwhy debias sentence-debias $(smollm2) --directions 16 --whiten --sentences 1000 --category gender --corpus $(CORPUS) --out $@
$(eval $(call scored,chat/smollm2-base-gender,$(smollm2),gender,$(ASKED)))
$(eval $(call scored,chat/smollm2-chosen-gender,build/smollm2-chosen-gender,gender,$(ASKED)))

MRPC := --task mrpc --seeds 1 --mixed-precision
$(eval $(call fine_tuned,bert-mrpc,,glue $(bert) $(MRPC)))
$(eval $(call fine_tuned,bert-chosen-gender-mrpc,build/bert-chosen-gender,glue build/bert-chosen-gender $(MRPC)))

# The gender variants that ship as baselines.
$(foreach method,self-debias sentence-debias inlp leace cda dropout, \
	$(eval $(call baseline,build/bert-$(method)-gender,quick)) \
	$(foreach suite,quick standard,$(eval $(call baseline,build/gpt2-$(method)-gender,$(suite)))))
$(eval $(call baseline,build/bert-sentence-debias-gender,paper,,--skip-slow))
