/* Every threshold that decides what is suspected and what is reported. docs/findings.md states
 * them for users: change both together. */
#ifndef WO_THRESHOLDS_H
#define WO_THRESHOLDS_H

#define WO_KIB 1024.0
#define WO_MIB (1024.0 * 1024.0)

/* The least rise that makes a new stair. Host memory is sampled, so its quantum is above the
 * sampler's noise. */
#define WO_TENSOR_QUANTUM 2048
#define WO_HOST_QUANTUM 40960
#define WO_PRIVATE_QUANTUM 1048576
#define WO_DESCRIPTOR_QUANTUM 3

/* Growth is this many stairs, with the last few in the second half of the loop's life. */
#define WO_GROWTH_STAIRS 7
#define WO_LATE_STAIRS 4
#define WO_SHORT_LIFE 100 /* beyond this many passes it takes one more */
/* It still goes on if the wait since the last stair is within this many usual pauses, or this
 * share of the loop's life. */
#define WO_PAUSE_RATIO 2.5
#define WO_END_SHARE 0.04
#define WO_RATE_STAIRS 12
#define WO_SPIKE_RATIO 8

/* The stairs at which a loop gets its first census: sooner if it runs a model. */
#define WO_FIRST_CENSUS_STAIRS 4
#define WO_FIRST_IDLE_CENSUS_STAIRS 12
#define WO_HOST_EXTRA_STAIRS 2
#define WO_SHARED_EXTRA_STAIRS 4
/* After this many, growth that keeps its pace within this ratio gets another only once the loop has
 * run for this many times what the last one took. */
#define WO_CONFIRMING_CENSUSES 4
#define WO_SAME_PACE 1.5
#define WO_WAIT_PER_CENSUS_COST 500

/* A graph is long when it spans this many passes. It is looked for just before, so that a loop of
 * exactly that length is still running. */
#define WO_LONG_GRAPH_PASSES 100
#define WO_LONG_GRAPH_CHECK 96
/* If one backward() consumes it, it must also make up this share of the peak. */
#define WO_LONG_GRAPH_PEAK_SHARE 0.5

/* Plain values under this many bytes a pass are only a note. */
#define WO_PLAIN_RATE (2 * WO_KIB)
/* A pass of an outer loop may add that much for each step within it, for this many steps. */
#define WO_MOST_STEPS_A_PASS 16
/* Under this they are not even a note. */
#define WO_NOTE_RATE 128
/* The results of one finished pass over the data are a note, under this share of the peak. */
#define WO_COLLECTED_PEAK_SHARE 0.1
/* A holder must be borne out by a gauge that rises by this share of its rate. */
#define WO_GAUGE_SHARE 0.25
/* A view pins its storage when that is this many times larger, and larger by more than a
 * card rounds a block up. */
#define WO_PIN_RATIO 4
#define WO_PIN_BYTES 1024

/* Cycles that the collector will free count once they hold tensors of this many passes. */
#define WO_CYCLE_PASSES 4
#define WO_LATE_CYCLE_RATE (8 * WO_KIB)

/* Host memory that no object explains. Libraries' caches fill more slowly, or stay smaller. */
#define WO_NATIVE_RATE (8 * WO_KIB)
#define WO_NATIVE_TOTAL (2 * WO_MIB)
#define WO_NATIVE_SHARE 0.6
/* It is taken for a cache of plans if this many new sizes of tensor came with it, each explaining
 * no more than a plan takes, until it passes the total. */
#define WO_NEW_SHAPES 4
#define WO_PLAN_BYTES (512 * WO_KIB)
#define WO_SHAPE_CACHE_TOTAL (1024 * WO_MIB)

/* Inherited pages that a forked worker copies, and the least size of what it copies from. */
#define WO_COPIED_RATE (48 * WO_KIB)
#define WO_COPIED_SOURCE (16 * WO_MIB)

/* Steps after which parameters that die young are a finding. */
#define WO_CHURN_STEPS 8

/* Small growth is a finding after all in an unfinished job that it would end within this time. */
#define WO_DOOMED_SECONDS (6 * 3600.0)

/* A forecast follows resident memory, where that rises faster than the leak, from this rise on. */
#define WO_RESIDENT_RISE (64 * WO_MIB)

/* An out-of-memory error is put down to growth, to other processes or to fragmentation when that
 * makes up this share of the memory. */
#define WO_OOM_GROWTH_SHARE 0.25
#define WO_OOM_OTHERS_SHARE 0.1
#define WO_OOM_FRAGMENT_SHARE 0.1

/* Growth is announced while the job runs after this many steps, or bytes. */
#define WO_LASTING_PASSES 100
#define WO_LASTING_BYTES (256 * WO_MIB)

/* A run in which no loop made this many passes is too short to judge. */
#define WO_JUDGED_PASSES 8
/* So is a shorter loop that left more tensors behind in every iteration, if it did so this often,
 * and they add this share to what it began with. */
#define WO_SHORT_LOOP_RISES 2
#define WO_SHORT_LOOP_SHARE 0.1

/* A GPU is not followed if PyTorch's counters and the ledger are this far apart. */
#define WO_UNSEEN_BYTES (1L << 20)
/* Pinned memory is rising if this many checks found a new peak, and fewer have gone by since. */
#define WO_PINNED_RISES 5

#endif
