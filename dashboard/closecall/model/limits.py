"""Sizes past which input is refused. All are far above real use."""

MAX_LABELS = 255
MAX_LABEL_LENGTH = 500
MAX_ID_LENGTH = 1_000
MAX_MESSAGES = 10_000
MAX_NESTING = 100
MAX_FILE_BYTES = 20 * 2**30
MAX_UNPACKED_BYTES = 4 * 2**30
MAX_WORKBOOK_BYTES = 512 * 2**20  # Unpacked. Its text is held in memory.
MAX_UPLOAD_BYTES = 500 * 2**20
MAX_REQUEST_BYTES = 50 * 2**20
MAX_SPANS = 50_000  # In one OTLP request. A collector's usual batch is 8,192.
MAX_OTLP_VALUES = 2_000_000
MAX_COLUMNS = 2_000
MAX_RECORD_BYTES = 256 * 2**20  # One JSON object may be a whole export.
MAX_ROW_BYTES = 32 * 2**20  # Of CSV.
MAX_CASE_PROMPT_LENGTH = 5_000_000  # With its variables filled in.
