# Tests links against a real Phoenix server. Needs 700 MB in PHOENIX_DIR.
PHOENIX_DIR ?= $(HOME)/.cache/closecall-phoenix

.PHONY: test-phoenix
test-phoenix: $(VENV)/installed-dev $(PHOENIX_DIR)/bin/phoenix
	REAL_PHOENIX="$(PHOENIX_DIR)/bin/python" $(BIN)/pytest -m phoenix tests/links

$(PHOENIX_DIR)/bin/phoenix: | $(BIN)/uv
	$(PYTHON) -m venv "$(PHOENIX_DIR)"
	$(BIN)/uv pip install --quiet --python "$(PHOENIX_DIR)" arize-phoenix==20.24 "opentelemetry-sdk<1.44"
