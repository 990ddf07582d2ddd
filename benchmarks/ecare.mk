# The e-CARE runs behind docs/reproduction.md.
flan-t5-small := google/flan-t5-small
minilm := sentence-transformers/all-MiniLM-L6-v2

# A base model, a task, and its options.
define on_ecare
build/$1-ecare-$2: | $(READY)
	$(BIN)/fairwhy train ecare-$2 $($1) --epochs 1 $3 --out $$@
endef
$(eval $(call on_ecare,bert,choice,--mixed-precision))
$(eval $(call on_ecare,flan-t5-small,explain,--learning-rate 5e-4 --mixed-precision))
$(foreach model,bert-ecare-choice flan-t5-small-ecare-explain,$(eval $(call baseline,build/$(model),standard)))

$(eval $(call on_ecare,minilm,choice,--learning-rate 1e-4))
transfer = $(eval $(call fine_tuned,minilm-$1,build/minilm-ecare-choice, \
	transfer $(minilm) --after build/minilm-ecare-choice --task $1 --learning-rate 5e-5 $2))
$(call transfer,copa)
$(call transfer,because)
$(call transfer,eventstoryline,--seeds 1 --epochs 1)
$(call transfer,commonsenseqa,--seeds 1 --epochs 1 --limit 2000)
