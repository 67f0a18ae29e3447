# Tests the llm engine against a real llama.cpp server. Needs micromamba, and 1.5 GB in LLAMA_DIR.
LLAMA_DIR ?= $(HOME)/.cache/closecall-llama
LLAMA_SERVER ?= $(LLAMA_DIR)/env/bin/llama-server
LLAMA_MODEL ?= $(LLAMA_DIR)/smollm2.gguf

.PHONY: test-llama
test-llama: $(LLAMA_SERVER) $(LLAMA_MODEL)
	LLAMA_SERVER="$(LLAMA_SERVER)" LLAMA_MODEL="$(LLAMA_MODEL)" .venv/bin/pytest -m llama tests/llama

$(LLAMA_DIR)/env/bin/llama-server:
	micromamba create -y -p "$(LLAMA_DIR)/env" -c conda-forge llama.cpp=9222

$(LLAMA_DIR)/smollm2.gguf:
	.venv/bin/python -m venv "$(LLAMA_DIR)/converter"
	"$(LLAMA_DIR)/converter/bin/pip" install -q gguf huggingface-hub ml_dtypes safetensors
	HF_HUB_DISABLE_TELEMETRY=1 "$(LLAMA_DIR)/converter/bin/python" tests/llama/build_model.py "$@"
