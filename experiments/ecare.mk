# The e-CARE runs behind docs/measurements.md.
deberta := cross-encoder/nli-deberta-v3-base
flan-t5-small := google/flan-t5-small
modernbert := answerdotai/ModernBERT-base
mpnet := sentence-transformers/all-mpnet-base-v2
minilm := sentence-transformers/all-MiniLM-L6-v2

# A base model, a task, and its options.
define on_ecare
build/$1-ecare-$2: | $(READY)
	$(BIN)/fairwhy train ecare-$2 $($1) $3 --out $$@
endef
$(eval $(call on_ecare,bert,choice,--epochs 1 --mixed-precision))
$(eval $(call on_ecare,flan-t5-small,explain,--epochs 1 --learning-rate 5e-4 --mixed-precision))
$(eval $(call on_ecare,modernbert,choice,--epochs 1 --learning-rate 5e-5))
$(eval $(call on_ecare,mpnet,choice,--epochs 1 --learning-rate 5e-5))
$(eval $(call on_ecare,deberta,choice,--epochs 1))
$(eval $(call on_ecare,gpt2,explain,--epochs 0.4 --learning-rate 1e-4))
$(eval $(call on_ecare,gpt2,multitask,--epochs 0.25 --learning-rate 1e-4))
ON_ECARE := $(addsuffix -ecare-choice,bert modernbert mpnet deberta) flan-t5-small-ecare-explain gpt2-ecare-explain gpt2-ecare-multitask
$(foreach model,$(ON_ECARE),$(eval $(call baseline,build/$(model),standard)))

$(eval $(call on_ecare,minilm,choice,--epochs 1 --learning-rate 1e-4))
transfer = $(eval $(call fine_tuned,minilm-$1,build/minilm-ecare-choice, \
	transfer $(minilm) --after build/minilm-ecare-choice --task $1 --learning-rate 5e-5 --mixed-precision $2))
$(call transfer,copa)
$(call transfer,because)
$(call transfer,eventstoryline,--seeds 1 --epochs 1)
$(call transfer,commonsenseqa,--seeds 1 --epochs 1 --limit 2000)

build/bert-ecare-half: | $(READY)
	$(BIN)/fairwhy train ecare-choice $(bert) --epochs 0.5 --learning-rate 5e-5 --out $@
$(eval $(call fine_tuned,bert-copa,build/bert-ecare-half, \
	transfer $(bert) --after build/bert-ecare-half --task copa --learning-rate 5e-5))
