"""What keeps an expression from stalling a daemon. docs/classads.md states these."""

# Refused by the parser.
MAX_TEXT = 4 * 1024 * 1024
MAX_TOKENS = 100_000
MAX_NESTING = 200

# Past these, the whole evaluation gives `error`.
MAX_STEPS = 250_000
MAX_EVALUATION_DEPTH = 600
MAX_STRING = 4 * 1024 * 1024

# Handling this many characters costs one step.
CHARACTERS_PER_STEP = 64


class LimitExceeded(Exception):
    """Abandons an evaluation. Unlike the value `error`, no expression can catch it."""
