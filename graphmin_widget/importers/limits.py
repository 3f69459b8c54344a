"""Size limits for imported files."""

MIB, GIB = 2**20, 2**30

LARGEST_FILE = 64 * MIB  # a log, or a report with a script in it
MOST_LINES = 500_000
MOST_LOG_STEPS = 10_000
MOST_COLOUR_CODES = 2_000_000
LONGEST_SCRIPT = 16 * MIB
# A script may have a base number of tokens plus some for each node, up to a maximum.
SPARE_TOKENS, TOKENS_PER_NODE, MOST_TOKENS = 210_000, 64, 8_000_000
DEEPEST_NESTING = 100  # of statements and expressions
DEEPEST_SUBGRAPH = 16
MOST_NODES = 200_000  # with a subgraph counted each time that it is used
MOST_DIMENSIONS = 64
LARGEST_TENSOR = 16 * GIB
MOST_TENSOR_BYTES = 128 * GIB  # in one script; made-up values take no memory until they are run
MOST_STORED_BYTES = 16 * GIB  # read into memory, for all the scripts of a folder
MOST_SCRIPTS = 1000
