/*
 * What backends and the service say to each other.
 *
 * A connection is a sequenced-packet unix socket for ga_message, and a segment of shared memory for the rest.
 * The segment holds one request or reply, or else GA_SLOTS batches, each owned by one side at a time, and a
 * mailbox for one more.
 *
 *   backend                          service
 *   HELLO                            HELLO, with the segment's descriptor
 *   START (leader), JOIN (worker)    READY
 *   SOURCE for each further table    DONE
 *   BATCH, CHECKED, RELOAD ...       FREE for each batch
 *   HELP                             DONE
 *   LEAVE (worker)                   DONE
 *   FINISH (leader)                  SUMMARY, then BATCH until all the rows are sent
 *   FREE for each batch
 *
 * After the SUMMARY of a job that keeps its rows comes the START of the next. A backend that is owed a FREE,
 * a SUMMARY or the DONE of a HELP may first be sent ASK. It sends one ANSWER or more, and gets DONE for each.
 *
 *   SEARCH                           WANTED
 *   BATCH for each that names a blob WANTED
 *
 * The service may answer anything with FAILED, and then closes the connection. A backend cancels by closing
 * it.
 */
#ifndef GA_PROTOCOL_H
#define GA_PROTOCOL_H

#include "core/plan.h"
#include "core/strategy.h"

#define GA_VERSION "0.1.0"
#define GA_PROTOCOL 2

/* Relative to the data directory. Backups and pg_rewind skip the contents of this folder. */
#define GA_SOCKET_PATH "pg_stat_tmp/gpuagg.sock"
#define GA_LOCK_PATH "pg_stat_tmp/gpuagg.lock"

/* The service exits when this descriptor, a pipe from its supervisor, reaches end of file. */
#define GA_LIFELINE_FD 0

/* How often a sound service writes a line to its supervisor. */
#define GA_HEARTBEAT_MS 250

/* Waking a sleeping process can take a tenth of a resident query's time, so each side first polls this long.
 */
#define GA_SPIN_MICROSECONDS 400

/* The service frees an idle connection after this long. A backend does not reuse one after half of it. */
#define GA_IDLE_MS 10000

#define GA_SLOTS 4
#define GA_SLOT_BYTES ((size_t)2 << 20)
#define GA_MAILBOX_OFFSET (GA_SLOTS * GA_SLOT_BYTES)
#define GA_SEGMENT_BYTES (GA_MAILBOX_OFFSET + GA_SLOT_BYTES)

/* The most text that one row may hold, over all the columns sent. */
#define GA_MAX_ROW_TEXT ((size_t)1 << 20)

/* Resident data comes in ranges of at most this many heap blocks. */
#define GA_RANGE_BLOCKS 4096

typedef struct {
    uint64_t words[GA_RANGE_BLOCKS / 64];
} ga_block_set;

static inline bool ga_block_set_has(const ga_block_set *set, unsigned block) {
    return set->words[block / 64] >> block % 64 & 1;
}

static inline void ga_block_set_add(ga_block_set *set, unsigned block) {
    set->words[block / 64] |= GA_BIT(block % 64);
}

static inline uint32_t ga_block_set_count(const ga_block_set *set) {
    uint32_t count = 0;
    for (int i = 0; i < GA_RANGE_BLOCKS / 64; i++)
        count += set->words[i] == UINT64_MAX ? 64 : (uint32_t)__builtin_popcountll(set->words[i]);
    return count;
}

static inline void ga_block_set_first(ga_block_set *set, uint32_t count) {
    memset(set, 0, sizeof *set);
    memset(set, 0xFF, count / 64 * sizeof(uint64_t));
    if (count % 64)
        set->words[count / 64] = GA_BIT(count % 64) - 1;
}

static inline ga_block_set ga_block_set_intersect(const ga_block_set *a, const ga_block_set *b) {
    ga_block_set both;
    for (int i = 0; i < GA_RANGE_BLOCKS / 64; i++)
        both.words[i] = a->words[i] & b->words[i];
    return both;
}

typedef enum {
    GA_DEVICE_AUTO,
    GA_DEVICE_GPU,
    GA_DEVICE_CPU
} ga_device_choice;

typedef enum {
    GA_OK,
    GA_DATA_ERROR, /* PostgreSQL's own plan is likely to raise an error */
    GA_NO_MEMORY,  /* on the device */
    GA_CANNOT_RUN
} ga_status;

typedef enum {
    GA_MSG_HELLO,   /* number: GA_PROTOCOL; in the reply, value is the supervisor's pid */
    GA_MSG_START,   /* the segment holds a ga_request */
    GA_MSG_JOIN,    /* value: the job */
    GA_MSG_READY,   /* value: the job; number: its device; summary.mapped_values: ga_unknown_maps */
    GA_MSG_SOURCE,  /* the segment holds a ga_request for another partition */
    GA_MSG_BATCH,   /* value: the source; number: the slot */
    GA_MSG_FREE,    /* number: the slot */
    GA_MSG_CHECKED, /* value: the source; number: the range; blocks: those found unchanged */
    GA_MSG_RELOAD, /* value: the source; number: a range that was to be checked, and will be loaded instead */
    GA_MSG_ASK,    /* number: a function; value: 1 if more of its inputs follow those in the mailbox */
    GA_MSG_ANSWER, /* the mailbox holds the next of its results, or none while more inputs follow */
    GA_MSG_HELP,   /* it has nothing more to send, and will answer questions about resident rows */
    GA_MSG_LEAVE,
    GA_MSG_FINISH, /* value: how many rows all feeders sent */
    GA_MSG_SUMMARY,
    GA_MSG_DONE,
    GA_MSG_IDLE, /* the segment is not in use until the next message */
    GA_MSG_WAKE,
    GA_MSG_FAILED, /* number: a ga_status. A leader passes on a worker's failure with it. */

    GA_MSG_SEARCH, /* the segment is laid out as core/search/request.h says */
    GA_MSG_WANTED, /* number: a blob, or GA_NO_BLOB once the keys are there; value: from which byte */

    /* Each of these is answered with DONE. The segment holds a ga_request, and then the reply. */
    GA_MSG_STATUS, /* reply: ga_status_report */
    GA_MSG_LIST,   /* reply: `value` times ga_resident_report */
    GA_MSG_PROBE,  /* value: blocks in which all the request's columns are resident; number: the device */
    GA_MSG_EVICT   /* value: bytes freed */
} ga_message_type;

typedef enum {
    GA_STAGE_PREPARE,
    GA_STAGE_INGEST,
    GA_STAGE_EVALUATE,
    GA_STAGE_GROUP,
    GA_STAGE_FINALIZE,
    GA_STAGES
} ga_stage;

/* Only counters, so that the summaries of several runs can be added up. */
typedef struct {
    uint64_t streamed_rows, resident_rows, skipped_rows, loaded_rows;
    uint64_t batches, bytes_sent;
    uint64_t groups, returned_groups, growths, slices, mapped_values, remembered_values, sorted_rows;
    uint64_t nanoseconds[GA_STAGES];
} ga_summary;

typedef struct {
    uint32_t type, number;
    uint64_t value;
    union {
        char text[160];
        ga_block_set blocks;
        ga_summary summary; /* number: the ga_strategy; value: the ga_probing */
    };
} ga_message;

/* Offsets are from the start of the slot; 0 means that the plane is absent. */
typedef struct {
    uint32_t data, high, tags;
    uint8_t width, tag;
    int32_t base; /* results only: as in ga_column */
} ga_batch_column;

#define GA_NO_RANGE UINT32_MAX

/* The start of a slot, in both directions. A text column holds word offsets into the batch's text. */
typedef struct {
    uint32_t rows;
    uint32_t text, text_words;
    ga_batch_column columns[GA_MAX_RESULTS];

    /* Rows to keep resident: a range comes in order, in batches of its own, and the last describes it. */
    uint32_t range;
    uint32_t ends_range;
    uint64_t newest_lsn; /* of its pages */
    ga_block_set blocks;
    uint16_t block_rows[GA_RANGE_BLOCKS];
} ga_batch;

#define GA_BATCH_HEADER GA_ROUND_UP(sizeof(ga_batch), 256)

/* Tells one table's storage from any other that this service can have seen. */
typedef struct {
    uint32_t database, relation;
    uint32_t tablespace, file;
    uint32_t database_xmin, relation_xmin;
    uint32_t range_blocks;
} ga_table_key;

/* Everything that decides how a column's stored bytes are read. */
typedef struct {
    uint32_t attnum, presence_only;
    uint32_t type, typmod, collation, xmin;
    uint64_t default_hash;
} ga_column_key;

typedef enum {
    GA_RANGE_STREAM, /* read every block that is not in `blocks` from the heap */
    GA_RANGE_CHECK,  /* the same, after dropping from `blocks` those that have been written */
    GA_RANGE_LOAD    /* send the all-visible ones of `blocks` to be kept, and stream the rest */
} ga_range_action;

/* A range is loaded again when this share of it could be resident and is not. */
#define GA_RELOAD_SHARE 8

static inline bool ga_worth_reloading(uint64_t missing, uint64_t usable, bool load_only) {
    return missing > 0 && (load_only || missing * GA_RELOAD_SHARE >= usable);
}

/* The backend sends the visibility map's LSN and bits, and the service replaces the bits with what to do. */
typedef struct {
    uint64_t stamp;
    uint64_t loaded_at, unchanged_at; /* for GA_RANGE_CHECK: WAL positions, as in ga_chunk */
    uint32_t action;
    uint16_t count; /* of `blocks` */
    bool whole;     /* they are the first so many, and have not been filled in */
    ga_block_set blocks;
} ga_range;

static inline void ga_range_fill_in(ga_range *range) {
    const uint32_t count = range->count;
    if (range->whole)
        ga_block_set_first(&range->blocks, GA_MIN(count, GA_RANGE_BLOCKS));
    range->whole = false;
}

typedef enum {
    GA_FAULT_NONE,
    GA_FAULT_NO_MEMORY,
    GA_FAULT_HANG,
    GA_FAULT_EXIT,  /* by a launch that CUDA refuses */
    GA_FAULT_STICKY /* a kernel traps, and a later call finds out. On the CPU device, both end the service. */
} ga_fault_kind;

/* For tests. It strikes after so many allocations, or calls to the device, have succeeded. */
typedef struct {
    int kind, after;
} ga_fault;

/* Followed by nvalues ga_value, text_words words of constant text, and nranges ga_range. */
typedef struct {
    uint32_t device, gpu;
    ga_fault fault;
    int64_t memory_limit, cache_limit; /* bytes, or negative for the default */
    uint64_t expected_rows, expected_groups;
    ga_tuning tuning;
    uint64_t top_n; /* 0 for all groups */
    ga_share share;
    uint32_t nvalues, text_words, nranges;
    uint32_t nsources;  /* tables or other inputs; this request describes the first */
    uint32_t load_only; /* fill the cache and compute nothing */
    uint64_t horizon;   /* a WAL position read before any block of this query */
    ga_table_key table;
    ga_column_key columns[GA_MAX_COLUMNS];
    ga_plan plan;
} ga_request;

static inline ga_value *ga_request_values(ga_request *request) {
    return (ga_value *)(request + 1);
}

static inline uint64_t *ga_request_text(ga_request *request) {
    return (uint64_t *)(ga_request_values(request) + request->nvalues);
}

static inline ga_range *ga_request_ranges(ga_request *request) {
    return (ga_range *)(ga_request_text(request) + request->text_words);
}

static inline size_t ga_request_bytes(const ga_request *request) {
    return sizeof *request + request->nvalues * sizeof(ga_value) + request->text_words * sizeof(uint64_t) +
           request->nranges * sizeof(ga_range);
}

typedef struct {
    uint64_t queries, failures, streamed_rows, resident_rows, loaded_rows, evictions;
    uint64_t searches, launches, postings, load_nanoseconds, count_nanoseconds, merge_nanoseconds;
} ga_counters;

typedef struct {
    uint32_t present;
    char name[128];
    uint64_t memory_used, memory_limit, cache_used, cache_limit;
    ga_counters counters;
} ga_device_report;

typedef struct {
    uint32_t pid;
    uint32_t cuda_version; /* 0 if built without */
    char no_gpu_reason[160];
    ga_device_report gpu, cpu;
} ga_status_report;

/* For an index, the column is all zero. */
typedef struct {
    ga_table_key table;
    ga_column_key column;
    uint32_t device;
    uint64_t rows, blocks, bytes;
} ga_resident_report;

#endif
