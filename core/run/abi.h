/* The memory that bina shares with the runtime inside a rewritten program, and the messages between the two.
 *
 * Each thread owns a slot: a header, a table of call targets, a ring of events and a window of counters. In a run
 * the slots follow the control block in one memfd. A program that runs on its own keeps each in a file, and appends
 * its messages to a log. Those files are stored results: raise ABI_VERSION when their layout changes. */
#ifndef BINA_RUN_ABI_H
#define BINA_RUN_ABI_H

#include <stdatomic.h>
#include <stdint.h>

static constexpr uint32_t ABI_MAGIC = 0x616e6962u; /* "bina" */
static constexpr uint32_t ABI_VERSION = 1u;
#define LINK_VARIABLE "BINA_LINK="

enum {
    ABI_PATH = 4096,
    MAX_SLOTS = 32768,
    MAX_LIBRARIES = 8,
    MAX_LIFE_CALLS = 8,
    MAX_VALUES = 63, /* of one event */

    RING_CHUNKS = 8,
    SPARE_CHUNKS = 2, /* keep one side busy while the other wakes */
    CHUNK_BYTES = 1 << 19,
    CHUNK_ALONE = 1 << 17, /* a program on its own has one chunk of this size */
    CHUNK_SLACK = 8192,    /* probes may write this much between two looks at the limit */

    TARGET_BUCKETS = 16, /* inline, for each site: a value and a count each */
    SPILLED_TARGETS = 1 << 15,

    /* Counters and event sites are numbered across all objects; an object takes whole units of those numbers. */
    WINDOW_IDS = 1 << 25,
    UNIT_IDS = 1 << 13,

    SLOT_TARGETS = 1 << 16,
    SLOT_RING = SLOT_TARGETS + SPILLED_TARGETS * 32,
    SLOT_COUNTERS = SLOT_RING + RING_CHUNKS * CHUNK_BYTES,
    SLOT_BYTES = SLOT_COUNTERS + WINDOW_IDS * 8,
    CONTROL_BYTES = 1 << 17,
};

typedef enum { SLOT_FREE, SLOT_CLAIMED, SLOT_LIVE, SLOT_ENDED } slot_state;

typedef enum {
    MESSAGE_NONE,
    MESSAGE_FIND,   /* path, other = the object that asks; answer: path = the copy or "", value = its static TLS */
    MESSAGE_EXEC,   /* path; answer: path = the copy or "", other = "INTERPRETER\0ARGUMENT" for a script */
    MESSAGE_LOAD,   /* path, value = load bias; answer: path = the original, other = the name that led to a copy */
    MESSAGE_EVENTS, /* only in a log */
} message_kind;

typedef struct {
    uint32_t number, process, parent_process; /* processes count from 1, so that 0 is none */
    int32_t pid, tid, unused;
    uint64_t stack_low, stack_high;
} thread_identity;

/* In a log, `size` bytes follow: a path or events, padded to 8. */
typedef struct {
    uint32_t magic, kind;
    uint64_t size, value;
    thread_identity thread;
} log_entry;

typedef struct {
    uint32_t start, end; /* offsets in the ring */
    uint32_t after_gap;
} ring_segment;

typedef struct {
    uint64_t id, value, count, unused;
} spilled_target;

typedef struct {
    uint64_t cursor;           /* where the next event goes, as an address in the program */
    uint64_t ring_address;     /* likewise */
    _Atomic uint8_t version;   /* of the code that the thread should run */
    _Atomic uint8_t withdrawn; /* the process started anew before any of the program ran */
    _Atomic int32_t burst;     /* chunks left in this burst */
    thread_identity thread;

    /* Segments before `closed` are whole. Once `opened` has caught up, the next one ends at the cursor. */
    alignas(64) _Atomic uint32_t closed;
    _Atomic uint32_t opened;
    _Atomic uint32_t drained;
    _Atomic uint32_t waiting, wanted; /* the thread sleeps until `drained` reaches `wanted` */
    ring_segment segments[RING_CHUNKS];

    _Atomic uint32_t message;
    uint64_t value;
    char path[ABI_PATH], other[ABI_PATH];
} slot_header;

typedef enum { LIFE_THREAD_START, LIFE_THREAD_END, LIFE_PROGRAM_START, LIFE_PROGRAM_END } life_event;

/* How a probe computes a value that it records or passes on. */
typedef enum {
    VALUE_CONSTANT,
    VALUE_REGISTER,
    VALUE_VECTOR,
    VALUE_MASK,
    VALUE_FLAGS,
    VALUE_ADDRESS,  /* base + index * scale + constant */
    VALUE_CONTENTS, /* the word at that address */
    VALUE_TAKEN,    /* base = the condition */
    VALUE_TIME,
    VALUE_THREAD,
    VALUE_STORAGE,
    VALUE_VERSION,
    VALUE_MACHINE,
    VALUE_COUNTDOWN, /* constant = the counter */
} value_kind;

enum { NO_REGISTER = 0xff, LOAD_BIAS = 0xfe, MAX_ARGUMENTS = 6 };

typedef struct {
    uint8_t kind, base, index, scale;
    uint8_t per_thread, narrow; /* the address counts from the thread pointer; it has 32 bits */
    uint64_t constant;
} probe_value;

typedef struct {
    uint64_t address; /* of this description at link time, which gives the load bias */
    uint64_t library; /* a hash of the path */
    uint64_t function;
    int32_t path; /* counted from this description */
    uint8_t count, event;
    probe_value arguments[MAX_ARGUMENTS];
} call_description;

typedef struct {
    uint32_t magic, version;
    _Atomic uint32_t bell;     /* raised whenever bina has something to do */
    _Atomic uint32_t sleeping; /* bina waits for the bell */
    _Atomic uint32_t closed;   /* bina no longer listens */
    _Atomic uint32_t partial;  /* something could not be kept */
    _Atomic uint32_t threads, processes, slots;
    _Atomic uint64_t traced; /* bytes */
    uint32_t wrap_signals, burst_chunks;
    char audit_variable[64];
    /* A robust mutex that bina holds: if bina dies, the kernel sets FUTEX_OWNER_DIED in its first word. */
    alignas(8) _Atomic uint32_t life_sign[16];

    uint32_t library_count, life_call_count;
    uint64_t library_hashes[MAX_LIBRARIES];
    call_description life_calls[MAX_LIFE_CALLS];
    char libraries[MAX_LIBRARIES][ABI_PATH];
    _Atomic uint8_t states[MAX_SLOTS];
} control_block;

static_assert(sizeof(control_block) <= CONTROL_BYTES && sizeof(slot_header) <= SLOT_TARGETS, "the layout holds");

/* What the rewriter tells a runtime that it embeds in a file. Addresses are link-time. */
typedef struct {
    uint64_t address; /* of this structure */
    uint64_t ready;   /* a byte that says that the object is registered; 0 in a run */
    uint64_t entry;
    uint64_t life_calls;
    uint64_t path; /* where the file was written */
    uint64_t key;  /* tells this file from a later one at the same path */
    uint32_t life_call_count;
    uint32_t first_id, id_count, counter_count;
    uint32_t wrap_signals, records;
    char module[16]; /* names the files */
} embedded_settings;

/* An event is this word, then `count` values. The word is negative, which no address is. */
static constexpr uint32_t STAMP_HALF =
    0xb1a57a3fu; /* the upper half of a time stamp's word, so that a search finds it */
static inline int32_t event_word(uint32_t id, uint32_t count) { return (int32_t)(1u << 31 | id << 6 | count); }

#endif
