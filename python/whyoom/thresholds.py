"""The thresholds of the Python side. Those of the probe and the engine are in
src/analysis/thresholds.h. Lengths of listings and intervals of polling stay where they are used."""

# ---- Remedies ----

# The iterations that a truncated graph spans, in `fix`'s patch and in a finding's advice.
TRUNCATION_WINDOW = 20
# Those for which the engine estimates what truncation saves: WO_TRUNCATED_ITERATIONS.
ESTIMATED_TRUNCATION_WINDOW = 32
# The `maxsize` that `fix` gives to a cache that has none.
BOUNDED_CACHE_ENTRIES = 8
# The kernels that oneDNN is advised to keep, of 1,024 by default.
KERNEL_CACHE_ENTRIES = 16
# The size from which malloc is advised to map each block apart: its own first value, held fixed.
MMAP_THRESHOLD = 128 << 10

# ---- How long `fix` searches ----

# The most patches that are tried.
MOST_ATTEMPTS = 10
# Once a patch works but leaves a doubt or other results, this many more may look for a better one.
MORE_ATTEMPTS_FOR_BETTER = 2

# ---- What `fix` takes as proof ----

# A patched run makes this share of the unpatched one's iterations. The probe misses one or two as
# it finds a loop.
PROOF_ITERATION_SHARE = 0.9
# If the unpatched run failed, a patched one that is stopped has to get this many times as far.
PROOF_BEYOND_FAILURE = 2
# A patched run is given up after this many times the unpatched one's time, and these seconds.
PROOF_SLOWDOWN = 5
PROOF_SLACK_SECONDS = 120
# A change has helped if it leaves less than this share of the growth.
HELPFUL_SHARE_LEFT = 0.5
# Two losses are the same within this relative difference: rounding in single precision.
SAME_VALUE_TOLERANCE = 1e-6
# The same where unpatched runs differ too. No reordering of sums amounts to it while they agree.
NOISY_VALUE_TOLERANCE = 1e-3
# Files whose contents cannot be compared differ if one is under this share of the other's size.
SAME_FILE_SIZE_SHARE = 0.9
# A text up to this size is compared line by line, and a larger one block by block.
LARGEST_TEXT_BYTES = 32 << 20
# A file's time may be off by this much: it comes from a coarser clock than the program's.
FILE_CLOCK_SECONDS = 0.02

# ---- How `fix` makes a program fit ----

# A level is as good as the peak from this share of it, and a change has helped below it.
AT_PEAK_SHARE = 0.98
# A change is tried if it is estimated to save this share of the peak, or all that is needed.
WORTHWHILE_SHARE = 0.04
# A change is made stronger for as long as each step leaves less than this share of the peak.
STRONGER_SHARE = 0.93
# The search starts at most this often, each time without the first costly change of the last.
MOST_FRESH_STARTS = 3
# The most patches that are put to the proof, and the target after one of them has run out.
MOST_PROOFS = 4
TIGHTER_SHARE = 0.93
# For the table, this many more changes that keep the results, and as many that do not.
MOST_OTHERS = 2
# The share of a GPU that is left to the tensors by the allocator's rounding.
USABLE_GPU_SHARE = 0.99
# To measure what does not fit: a simulated GPU this many times as large, or this share of free RAM.
ROOMY_GPU_FACTOR = 8
FREE_MEMORY_SHARE = 0.7
# A run is not stopped before this many updates, unless this many backward passes bring none.
LEAST_UPDATES = 3
MOST_BACKWARDS = 1000
# The search stops the runs of a program that takes longer than this, once they have seen its peak.
SHORT_RUN_SECONDS = 20
# The batch on which results are compared, where the original cannot be computed. It has parts.
SMALLEST_BATCH = 3
# A lighter optimizer is mentioned from this share of the peak, and fewer weights from twice that.
HEAVY_STATE_SHARE = 0.2

# ---- What `fix` takes as the same results, when sums are made in another order ----

# The relative difference of the first update and of any printed number; and in half precision.
ROUNDING = 1e-4
HALF_ROUNDING = 2e-2
# That of later updates, and of saved numbers, of which this share has to be so near.
GROWN_ROUNDING = 1e-3
NEAR_SHARE = 0.95
# A difference that grows by this factor in one update is no rounding.
ROUNDING_JUMP = 100
# A printed number that is off by more than this has not drifted, unless the training has.
NEAR_NUMBER = 1e-2
# Differences are relative to at least this, and printed numbers may always differ by that.
NEGLIGIBLE_VALUE = 1e-3
PRINTED_ZERO = 1.5e-5

# ---- How `explain` reads a log ----

# Two phrases that are more characters apart than this belong to different messages.
MESSAGE_GAP_CHARACTERS = 750
# An opening this soon after one with no figures restates the same error.
RESTATED_WITHIN_CHARACTERS = 140
# Errors within this many characters of a log's last belong to one failure: the tracebacks of many
# ranks take that much.
ONE_FAILURE_CHARACTERS = 200_000

# ---- What a report mentions ----

# Growth is said to have no tensor bytes when the host's is this many times the tensors'.
HOST_ONLY_RATIO = 1000
# Host memory or tensors go unmentioned, and undrawn, beside this many times as much of the other.
MINOR_MEMORY_RATIO = 20
# A holder of less than this share of an inventory is only counted.
LISTED_HOLDER_SHARE = 0.002
# A part of the peak is listed from this share, which is the least that rounds to 1%.
LISTED_PART_SHARE = 0.005
# A line of a memory snapshot, or the remainder, is listed from this share of its tensors.
LISTED_SITE_SHARE = 0.01
# Resident growth that no allocation explains gets a note from this size and this share of it all.
NOTABLE_RESIDENT_BYTES = 64 << 20
NOTABLE_RESIDENT_SHARE = 0.5

# ---- What a chart shows ----

# Up to this many points are left off each end: the wait for imports, and the release at exit.
CHART_EDGE_POINTS = 4
# A wait at the start is left off if it takes this share of the time.
CHART_WAIT_SHARE = 0.2
# A point at the end is left off if less than this share of the memory is still held.
CHART_RELEASE_SHARE = 0.75
# The level is drawn flat across a gap of this many usual intervals.
CHART_GAP_RATIO = 8
# A limit is drawn once the tensors have come to this share of it.
CHART_NEAR_LIMIT_SHARE = 0.25
# The forecast runs on for at most this share of the time that was recorded.
CHART_FORECAST_SHARE = 0.3
