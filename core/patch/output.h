/* The new segment as it grows: a few areas of bytes, and the fields in them that wait for final addresses. */
#ifndef PATCH_OUTPUT_H
#define PATCH_OUTPUT_H

#include "base/arena.h"

typedef struct buffer {
    uint8_t *at;
    size_t size, capacity;
} buffer;

/* Appends bytes, or zeros for nullptr, and returns their offset. These must run within an `attempt`. */
size_t buffer_add(buffer *to, const void *bytes, size_t size);
size_t buffer_align(buffer *to, size_t alignment);
void buffer_number(buffer *to, uint64_t value, size_t size);
void buffer_uleb(buffer *to, uint64_t value);
void buffer_sleb(buffer *to, int64_t value);
#define BUFFER_ADD(to, item) buffer_add(to, &(item), sizeof(item))

typedef enum area {
    AREA_TEXT,
    AREA_DATA,
    AREA_FRAMES,      /* .eh_frame */
    AREA_FRAME_INDEX, /* .eh_frame_hdr */
    AREA_COUNT,
    AREA_OLD = AREA_COUNT, /* the value is an address of the original */
    AREA_MOVED,            /* likewise, but stands for the moved code if there is any */
    AREA_IDS               /* the object's first id, shifted left by the value */
} area;

typedef struct location {
    area area;
    uint64_t value;
} location;

/* Each adds to what the field holds. */
typedef enum fixup_kind {
    FIX_RELATIVE, /* 32 bits, from the field's own address */
    FIX_32,
    FIX_64,
    FIX_BACKWARDS, /* 64 bits, from the target to the field; comes before a FIX_ULEB to give it another base */
    FIX_ULEB       /* LONG_ULEB bytes, from the field's own address, modulo 2^64 */
} fixup_kind;

enum { LONG_ULEB = 10 };

typedef struct fixup {
    uint64_t value;
    uint32_t offset;
    uint8_t area, target, kind;
} fixup;

typedef struct arrival {
    uint64_t address; /* old */
    uint32_t offset;  /* in the text */
} arrival;

typedef struct output {
    buffer areas[AREA_COUNT];
    buffer fixups, arrivals;
    uint64_t addresses[AREA_COUNT];
    uint32_t first_id;
} output;

void output_fix(output *out, area in, size_t offset, fixup_kind kind, location target);

/* Appends a field that holds `addend` and waits for `target`. */
void output_field(output *out, area in, fixup_kind kind, location target, int64_t addend);

/* Gives the areas their addresses from `start` on, and returns the size of the whole. */
uint64_t output_place(output *out, uint64_t start);

/* Fills in all fields. False if one cannot reach its target. */
bool output_resolve(output *out);
void output_release(output *out);

#endif
