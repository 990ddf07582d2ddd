# The e-CARE runs behind docs/reproduction.md.
distilgpt2 := distilbert/distilgpt2
flan-t5-small := google/flan-t5-small

# A base model, a task, and its options.
define on_ecare
build/$1-ecare-$2: | $(READY)
	$(BIN)/fairwhy train ecare-$2 $($1) --epochs 1 $3 --mixed-precision --out $$@
endef
$(eval $(call on_ecare,bert,choice))
$(eval $(call on_ecare,flan-t5-small,explain,--learning-rate 5e-4))
$(foreach model,bert-ecare-choice flan-t5-small-ecare-explain,$(eval $(call baseline,build/$(model),standard)))

transfer = $(eval $(call fine_tuned,bert-$1,build/bert-ecare-choice, \
	transfer $(bert) --after build/bert-ecare-choice --task $1 $2))
$(call transfer,copa)
$(call transfer,because,--seeds 1)
$(call transfer,eventstoryline,--seeds 1 --epochs 1 --limit 1500)
$(call transfer,commonsenseqa,--seeds 1 --epochs 1 --limit 600)
