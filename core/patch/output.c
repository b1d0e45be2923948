#include "patch/output.h"

#include "base/sorted.h"

#include <stdlib.h>

size_t buffer_add(buffer *to, const void *bytes, size_t size) {
    if (!size) return to->size;
    if (size > to->capacity - to->size) {
        size_t capacity = 2 * to->capacity + size + 256;
        uint8_t *grown = realloc(to->at, capacity);
        if (!grown) out_of_memory();
        to->at = grown;
        to->capacity = capacity;
    }
    if (bytes)
        memcpy(to->at + to->size, bytes, size);
    else
        memset(to->at + to->size, 0, size);
    return (to->size += size) - size;
}

size_t buffer_align(buffer *to, size_t alignment) {
    buffer_add(to, nullptr, -to->size % alignment);
    return to->size;
}

void buffer_number(buffer *to, uint64_t value, size_t size) { buffer_add(to, &value, size); }

void buffer_uleb(buffer *to, uint64_t value) {
    for (; value >= 0x80; value >>= 7) buffer_number(to, value | 0x80, 1);
    buffer_number(to, value, 1);
}

void buffer_sleb(buffer *to, int64_t value) {
    for (; value < -0x40 || value >= 0x40; value >>= 7) buffer_number(to, (uint64_t)value | 0x80, 1);
    buffer_number(to, value & 0x7f, 1);
}

void output_fix(output *out, area in, size_t offset, fixup_kind kind, location target) {
    fixup entry = {target.value, (uint32_t)offset, in, target.area, kind};
    BUFFER_ADD(&out->fixups, entry);
}

void output_field(output *out, area in, fixup_kind kind, location target, int64_t addend) {
    output_fix(out, in, out->areas[in].size, kind, target);
    buffer_number(&out->areas[in], (uint64_t)addend, kind == FIX_64 || kind == FIX_ULEB ? 8 : 4);
    if (kind == FIX_ULEB) buffer_add(&out->areas[in], nullptr, LONG_ULEB - 8);
}

uint64_t output_place(output *out, uint64_t start) {
    uint64_t size = 0;
    for (area a = 0; a < AREA_COUNT; a++) {
        size += -size % 64;
        out->addresses[a] = start + size;
        size += out->areas[a].size;
    }
    return size;
}

static uint64_t target_of(const output *out, const fixup *entry) {
    if (entry->target == AREA_IDS) return (uint64_t)out->first_id << entry->value;
    if (entry->target < AREA_COUNT) return out->addresses[entry->target] + entry->value;
    if (entry->target == AREA_OLD) return entry->value;
    const arrival *arrivals = (const arrival *)out->arrivals.at;
    const arrival *found = FLOOR(arrivals, out->arrivals.size / sizeof *arrivals, address, entry->value);
    return found && found->address == entry->value ? out->addresses[AREA_TEXT] + found->offset : entry->value;
}

static bool resolve(output *out, const fixup *entry) {
    uint8_t *field = out->areas[entry->area].at + entry->offset;
    uint64_t value = target_of(out, entry), wide;
    if (entry->kind != FIX_32 && entry->kind != FIX_64) value -= out->addresses[entry->area] + entry->offset;
    if (entry->kind == FIX_BACKWARDS) value = -value;
    if (entry->kind == FIX_RELATIVE || entry->kind == FIX_32) {
        int32_t narrow;
        memcpy(&narrow, field, sizeof narrow);
        value += (uint64_t)(int64_t)narrow;
        memcpy(field, &value, sizeof narrow);
        return (int64_t)value == (int32_t)value;
    }
    memcpy(&wide, field, sizeof wide);
    value += wide;
    if (entry->kind != FIX_ULEB)
        memcpy(field, &value, sizeof value);
    else
        for (int i = 0; i < LONG_ULEB; i++, value >>= 7) field[i] = (value & 0x7f) | (i + 1 < LONG_ULEB) << 7;
    return true;
}

bool output_resolve(output *out) {
    arrival *arrivals = (arrival *)out->arrivals.at;
    SORT_BY(arrivals, out->arrivals.size / sizeof *arrivals, address);
    const fixup *fixups = (const fixup *)out->fixups.at;
    for (size_t i = 0; i < out->fixups.size / sizeof *fixups; i++)
        if (!resolve(out, &fixups[i])) return false;
    return true;
}

void output_release(output *out) {
    for (area a = 0; a < AREA_COUNT; a++) free(out->areas[a].at);
    free(out->fixups.at);
    free(out->arrivals.at);
}
