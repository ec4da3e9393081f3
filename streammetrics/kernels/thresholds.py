"""The registry of every size at which an algorithm changes.

A result never depends on these values, unless a comment says so. Kernels read them from memory at
run time, so the tests can lower them to a few rows and run the code that users run on millions.
"""

from __future__ import annotations

from array import array
from collections.abc import Iterator

# The words of a `Size`. The last two record on which sides of a `Threshold` a size has fallen.
VALUE, SEEN_BELOW, SEEN_ABOVE = range(3)


class Size:
    """A capacity, growth step or ratio. Without `lowered`, its value is fixed."""

    __slots__ = ("default", "lowered", "value", "words")

    def __init__(self, default: int, lowered: int | None = None) -> None:
        self.default, self.lowered = default, default if lowered is None else lowered
        self.value, self.words = default, array("q", (default, 0, 0))

    def set_value(self, value: int) -> None:
        """For tests, while no metric is in use. Also clears the recorded sides."""
        self.value = self.words[VALUE] = value
        self.words[SEEN_BELOW] = self.words[SEEN_ABOVE] = 0


class Threshold(Size):
    """The largest size that the algorithm for small inputs takes."""

    __slots__ = ()

    def is_exceeded_by(self, size: int) -> bool:
        side = SEEN_ABOVE if size > self.value else SEEN_BELOW
        if not self.words[side]:  # An unconditional store would make threads share a cache line.
            self.words[side] = 1
        return side == SEEN_ABOVE

    def clamp(self, size: int) -> int:
        return self.value if self.is_exceeded_by(size) else size

    def split_range(self, start: int, stop: int, item_size: int = 1) -> Iterator[slice]:
        """Consecutive slices of at most `value // item_size` items, and of one at least."""
        item_size = max(item_size, 1)
        step = max(self.clamp((stop - start) * item_size) // item_size, 1)
        return (slice(first, min(first + step, stop)) for first in range(start, stop, step))


# Threads and memory.
THREAD_NANOSECONDS = Threshold(60_000, 4)  # The least work that is worth handing to a thread.
CACHE_WORDS = Threshold(1 << 16, 16)  # Loops over larger tables prefetch their entries.
UNPOOLED_BYTES = Threshold(1 << 16, 128)  # Larger temporary arrays come from the pool,
POOLED_BYTES = Threshold(1 << 23, 1024)  # up to this size.
POOL_CAPACITY_BYTES = Threshold(1 << 24, 4096)

# Reading arguments.
PYTHON_LIST_VALUES = Threshold(2048, 4)  # A kernel reads longer lists.
LIST_BLOCK_VALUES = Threshold(1 << 16, 7)
PYTHON_STRING_ROWS = Threshold(2048, 4)  # Longer string columns are not converted row by row.
FACTORIZE_BLOCK_VALUES = Threshold(2048, 5)
POLARS_SAMPLE_ROWS = Threshold(1 << 15, 24)  # The rows that are expected to show every string.
UNUSED_LABEL_NAMES = Threshold(256, 0)  # With more, the used names are found by sorting.
VALIDATED_LABELS = Threshold(1 << 18, 2)  # With more, the cache of valid spellings is cleared.
REPEATED_WEIGHT_ROWS = Threshold(1 << 14, 3)  # For more rows, a scalar weight is broadcast,
REPEATED_KEY_ROWS = Threshold(1 << 14, 3)  # and so is a scalar key.

# The index of keys.
HASHED_KEYS = Threshold(2047, 3)  # More keys in a dense range are looked up in a direct table.
INDEX_GROWTH_KEYS = Size(4096, 2)
INDEX_RESERVED_KEYS = Size(256, 4)  # The capacity for keys that the compiled flush adds.
CACHED_ORDER_GROUPS = Threshold(1 << 16, 4)
UNUSED_ENTRIES = Threshold(2048, 2)  # With more, a state is compacted.

# Exact sums.
UNCARRIED_ADDITIONS = Threshold(1 << 29, 64)  # After more, carries are propagated.
# A table of more sums, which span more limbs, stores its outliers separately. These three decide
# the stored layout, and a reader takes either layout at any size.
DENSE_TABLE_SUMS = Threshold(1 << 14, 4)
DENSE_TABLE_LIMBS = Threshold(8, 3)
SUMS_PER_OUTLIER = Size(64, 2)
SCALAR_SUM_ROWS = Threshold(47, 2)  # The compiled flush adds more rows of one group on a grid.
SCATTERED_SUM_ROWS = Threshold(1 << 14, 8)  # More rows are added on grids,
GRID_SUM_SLOTS = Threshold(400, 6)  # if they go to this many sums at most.
GRID_BLOCK_TERMS = Threshold(2048, 12)  # More terms on one grid could overflow an int64.
FSUM_VALUES = Threshold(4096, 4)
TERM_BLOCK_ROWS = Threshold(1024, 4)
TERM_COPY_VALUES = Threshold(1 << 15, 24)  # Strided columns are copied in blocks of this size.
TERM_SCATTER_VALUES = Threshold(1 << 16, 24)
FLUSH_TERMS = Threshold(1024, 8)  # Rows with more terms do not take the compiled flush.

# Counts of label pairs. Sizes in bits are those of the largest label code.
PAIR_BLOCK_ROWS = Threshold(1024, 5)
FIRST_DENSE_PAIR_BITS = Size(4, 1)
REPLICATED_PAIR_BITS = Threshold(5, 1)  # A smaller table is replicated, to avoid store conflicts.
DENSE_PAIR_BITS = Threshold(10, 2)  # Larger codes are hashed.
FLUSH_PAIR_BITS = Threshold(8, 1)  # The same, in the compiled flush.

# Histograms of scores.
UNSORTED_SCORES = Threshold(1 << 15, 70)
COUNTING_SORT_SCORES = Threshold(160, 4)  # Longer groups are sorted by NumPy.
FLOAT64_SCORES = Threshold(1024, 2)  # More scores are sorted as float32, where that is exact.
INCREMENTAL_AUC_ROWS = Threshold(1 << 26, 40)  # Up to here, the batch formula is exact too.
SINGLE_LEVEL_SCORES = Threshold(512, 2)  # With more, new scores go to a second, short level.
SCORE_LOG_WORDS = Size(1 << 14, 16)
SUBTRACTED_SCORE_ROWS = Threshold(1 << 15, 20)  # A larger time window is rebuilt at each step.

# Windows.
REBUILT_WINDOW_ROWS = Threshold(4096, 2)  # A larger `Rolling` subtracts the rows that expire.
PACKED_BATCH_ROWS = Threshold(1 << 14, 5)  # `Rolling` keeps a larger batch in its own layout.
WINDOW_RESERVED_ROWS = Size(512, 4)
INCREMENTAL_TOTAL_ROWS = Threshold(4096, 0)  # A larger batch invalidates a time window's total.
EXPIRY_SCAN_ROWS = Threshold(1024, 2)  # With more buffered rows, expired ones are dropped first.
EXPIRY_BLOCK_ROWS = Threshold(256, 3)
CONVERTED_TIMES = Threshold(4096, 4)  # Calls with more datetimes are not buffered.

# The buffer, and its compiled flush.
UNCOMPILED_CALLS = Threshold(5000, 3)  # After more calls, the buffer's kernels are compiled.
CALL_VALUES = Threshold(1 << 16, 32)  # Calls with more values are not buffered.
BUFFER_VALUES = Threshold(1 << 18, 64)
FIRST_BUFFER_ROWS = Size(512, 2)
BUFFER_CALLS = Threshold(1 << 15, 256)
POLARS_LIST_BOOLS = Threshold(64, 4)  # Longer columns are converted to arrays, not to lists.
ARROW_LIST_VALUES = Threshold(24, 4)
TERM_LIST_VALUES = Threshold(16, 2)  # A kernel converts longer lists for a custom term.
# More buffered rows take the batch path: before the first read; after it; and for histograms.
FIRST_FLUSH_ROWS = Threshold(256, 3)
FLUSH_ROWS = Threshold(1 << 14, 12)
SCORE_FLUSH_ROWS = Threshold(2048, 6)
DICT_FLUSH_ROWS = Threshold(128, 2)  # The dicts that the batch path takes, to make capacity.
FLUSH_BLOCK_ROWS = Threshold(256, 3)  # It must not exceed `SCRATCH_WORDS`.
FLUSH_BLOCK_WORDS = Size(1 << 15, 48)

# Reading results.
CHANGED_GROUPS = Threshold(100, 1)  # With more, all groups are recomputed in one pass.
BATCH_VALUE_ROWS = Threshold(8192, 4)  # The value of a smaller batch comes from a reused window,
BATCH_VALUE_WINDOWS = Threshold(4, 2)  # of which a metric keeps one for each batch size.
JACKKNIFE_BLOCK_ENTRIES = Threshold(1 << 16, 16)
T_SERIES_DEGREES = Threshold(5000, 70)  # With more, the t distribution is approximated.

# Rows of class scores.
SCALAR_ARGMAX_COLUMNS = Threshold(31, 2)
ARGMAX_HEAD_COLUMNS = Threshold(256, 3)  # Later columns are skipped in blocks without a maximum.
SCALAR_TOTAL_COLUMNS = Threshold(15, 3)  # Wider rows of probabilities are added up in vectors.
COPIED_SCORE_COLUMNS = Threshold(64, 3)  # Wider scores are not copied to leave out a few rows.
SOFTMAX_BLOCK_COLUMNS = Threshold(1024)  # Each block is rounded, so the bits depend on this.
CRPS_BLOCK_VALUES = Threshold(1 << 16, 8)

# Tensors on an accelerator.
DEVICE_QUEUE_BYTES = Threshold(1 << 25, 1024)
DEVICE_QUEUE_CALLS = Threshold(1024, 3)
# Wider or more scores are reduced on the device, whose rounding differs from the CPU's.
TRANSFERRED_COLUMNS = Threshold(64, 4)
TRANSFERRED_SCORES = Threshold(1 << 18, 64)

# Ranking.
SORTED_HEAP_ITEMS = Threshold(32, 2)  # A longer top k is a binary heap.
SKIPPED_BLOCK_COLUMNS = Threshold(128)  # It is a compile-time constant, so that a block vectorises.
SCORE_BLOCK_VALUES = Threshold(1 << 19, 32)
CANDIDATE_BLOCK_VALUES = Threshold(1 << 16, 8)
PRECOMPUTED_DISCOUNTS = Threshold(1024, 3)
USER_BLOCK_USERS = Threshold(1 << 16, 3)
SEARCHED_LOG_ENTRIES = Threshold(4096, 0)  # A longer log is sorted by user before it is read.
USER_LOG_ENTRIES = Threshold(1 << 17, 8)  # The least capacity of that log,
DOUBLING_LOG_ENTRIES = Threshold(1 << 22, 64)  # and the capacity from which it grows more slowly.
USER_LOG_BLOCK_ROWS = Size(1024, 2)
USER_LOG_CHUNKS = Threshold(8, 1)

# Ranking from vectors.
VECTOR_BLOCK_VALUES = Threshold(1 << 18, 16)
QUERY_BLOCK_QUERIES = Threshold(2048, 5)
QUERY_BLOCK_CANDIDATES = Size(1 << 21, 64)
TILE_QUERIES = Threshold(256, 2)
TILE_ITEMS = Threshold(1024, 8)
TILE_BLOCK_ITEMS = Threshold(64, 3)
EXTRA_CANDIDATES = Threshold(128, 2)  # With no more items than this beyond 4 k, all are scored.

# Late labels.
JOIN_RESERVED_ROWS = Size(2048, 2)
UNUSED_JOIN_NAMES = Threshold(1 << 14, 2)
VALIDATED_VALUES = Threshold(1 << 16, 2)

# Tables and files. Other libraries cut the blocks whose size is no `Threshold`.
TABLE_BLOCK_ROWS = Threshold(1 << 20, 7)
RECORD_BLOCK_ROWS = Size(1 << 14, 5)
PARQUET_BLOCK_ROWS = Size(1 << 17, 9)
JSON_BLOCK_LINES = Size(1 << 12, 5)
CSV_BLOCK_BYTES = Size(1 << 21, 256)  # It is also the longest row.
TREC_BLOCK_BYTES = Size(1 << 23, 64)
SPOOL_MEMORY_BYTES = Size(1 << 25, 256)

SIZES = {name: size for name, size in dict(globals()).items() if isinstance(size, Size)}
