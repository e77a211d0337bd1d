"""Limits, each well above real use. Input past one is refused; docs/limits.md lists them."""

MAX_LINE_BYTES = 4 << 20
MAX_ID_BYTES = 4096
MAX_COLUMNS = 4096
MAX_SHEET_CELLS = 200_000_000
MAX_JSON_DEPTH = 64
MAX_ARCHIVE_RATIO = 500
UNCHECKED_ARCHIVE_BYTES = 64 << 20  # a smaller archive may expand by any ratio
MAX_ROWS = 2**32 - 1
MAX_VALUE = 1e18
MAX_EVENT_TYPES = 64  # with a target event
MAX_LIST_LENGTH = 1_000_000
MAX_NEIGHBORS = 5_000
MAX_THREADS = 1024
MAX_EMBEDDING_DIMENSION = 16_384

MAX_REPEATED_RULES = 16  # of each kind, in one query
MAX_CONDITION_LENGTH = 10_000  # characters
MAX_CONDITION_DEPTH = 16  # nested parentheses
MAX_CONDITION_OPERATIONS = 100  # a list after IN counts as one
MAX_CONDITION_TEXT_SCANS = 8  # LIKE, text functions, and conversions of text to numbers
MAX_CONDITION_PATTERN_LENGTH = 100  # of a LIKE pattern, or of a text in a function
MAX_CONDITION_WILDCARDS = 8  # in one pattern

MAX_HTTP_LIST_LENGTH = 1_000
MAX_HTTP_IDS = 10_000  # in one history or rule
MAX_HTTP_BATCH_SIZE = 1_000
MAX_HTTP_BATCH_ITEMS = 100_000  # batch size times n
MAX_HTTP_QUERY_BYTES = 16 << 10
MAX_HTTP_BODY_BYTES = 1 << 20

MAX_BROADCAST_ENTRIES = 500_000_000  # items times neighbors, on Spark; 8 bytes each
