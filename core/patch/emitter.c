#include "patch/emitter.h"

#include "patch/codegen.h"

#include <stdlib.h>

typedef enum { ITEM_LABEL, ITEM_BRANCH, ITEM_ALIGN, ITEM_MARK, ITEM_FIXUP } item_kind;

/* Lies between the bytes of a section. */
typedef struct {
    uint64_t value; /* a label, an alignment, an origin or a fixup's */
    uint32_t at;
    uint8_t kind, size; /* the bytes that it adds */
    uint16_t detail;    /* a condition; a remainder; a mark's depth and size; a fixup's kind, target and distance */
} item;

#define EACH_ITEM(it, section)                                                                                         \
    for (item *it = (item *)(section).items.at; (uint8_t *)it < (section).items.at + (section).items.size; it++)

static void add_item(emitter *e, item_kind kind, uint64_t value, unsigned detail) {
    item entry = {value, (uint32_t)e->sections[e->level].bytes.size, kind, 0, (uint16_t)detail};
    BUFFER_ADD(&e->sections[e->level].items, entry);
}

label new_labels(emitter *e, uint32_t count) {
    return (label)(buffer_add(&e->labels, nullptr, count * sizeof(uint32_t)) / sizeof(uint32_t));
}

void emit_label(emitter *e, label name) { add_item(e, ITEM_LABEL, name, 0); }
void emit_bytes(emitter *e, const void *bytes, size_t size) { buffer_add(&e->sections[e->level].bytes, bytes, size); }
void emit_branch(emitter *e, uint8_t condition, label to) { add_item(e, ITEM_BRANCH, to, condition); }
void emit_alignment(emitter *e, unsigned alignment, unsigned remainder) {
    add_item(e, ITEM_ALIGN, alignment, remainder);
}

void emit_fixup(emitter *e, unsigned back, fixup_kind kind, location target) {
    add_item(e, ITEM_FIXUP, target.value, back << 8 | target.area << 4 | kind);
}

void emit_origin(emitter *e, uint64_t address, unsigned size) {
    buffer *items = &e->sections[e->level].items;
    const item *last = items->size ? (item *)(items->at + items->size) - 1 : nullptr;
    if (last && last->kind == ITEM_MARK && last->at == e->sections[e->level].bytes.size) items->size -= sizeof *last;
    e->origin = address;
    add_item(e, ITEM_MARK, address, e->depth << 4 | size);
}

void emit_depth(emitter *e, unsigned depth) {
    e->depth = depth;
    emit_origin(e, e->origin, 0);
}

void begin_aside(emitter *e) {
    e->sections[++e->level].outer_depth = e->depth;
    e->sections[e->level].outer_origin = e->origin;
    emit_origin(e, e->origin, 0);
}

void end_aside(emitter *e) {
    e->origin = e->sections[e->level].outer_origin;
    e->depth = e->sections[e->level--].outer_depth;
}

void emitter_start(emitter *e) {
    for (unsigned level = 0; level < ASIDE_LEVELS; level++)
        e->sections[level].bytes.size = e->sections[level].items.size = 0;
    e->labels.size = e->marks.size = 0;
}

/* Places the labels by the branches' present sizes. */
static void place_labels(emitter *e) {
    size_t start = e->out->areas[AREA_TEXT].size;
    for (unsigned level = 0; level < ASIDE_LEVELS; level++) {
        EACH_ITEM(it, e->sections[level]) {
            if (it->kind == ITEM_LABEL)
                ((uint32_t *)e->labels.at)[it->value] = (uint32_t)(start + it->at);
            else if (it->kind == ITEM_ALIGN)
                it->size = (uint8_t)((it->detail - (start + it->at)) % it->value);
            start += it->size;
        }
        start += e->sections[level].bytes.size;
    }
}

/* Branches only grow, so this comes to an end. */
static bool grow_branches(emitter *e) {
    size_t start = e->out->areas[AREA_TEXT].size;
    bool grown = false;
    for (unsigned level = 0; level < ASIDE_LEVELS; level++) {
        EACH_ITEM(it, e->sections[level]) {
            size_t here = start + it->at;
            start += it->size;
            if (it->kind != ITEM_BRANCH) continue;
            unsigned size = e->target->branch_size((uint8_t)it->detail, (int64_t)(label_offset(e, it->value) - here));
            grown |= size > it->size;
            if (size > it->size) it->size = (uint8_t)size;
        }
        start += e->sections[level].bytes.size;
    }
    return grown;
}

static void write_item(emitter *e, const item *it) {
    buffer *text = &e->out->areas[AREA_TEXT];
    size_t here = buffer_add(text, nullptr, it->size);
    if (it->kind == ITEM_BRANCH) {
        e->target->put_branch(text->at + here, (uint8_t)it->detail, it->size,
                              (int64_t)(label_offset(e, it->value) - here));
    } else if (it->kind == ITEM_ALIGN && it->size) {
        e->target->put_padding(text->at + here, it->size);
    } else if (it->kind == ITEM_FIXUP) {
        output_fix(e->out, AREA_TEXT, here - (it->detail >> 8), it->detail & 15,
                   (location){it->detail >> 4 & 15, it->value});
    } else if (it->kind == ITEM_MARK) {
        mark entry = {it->value, (uint32_t)here, it->detail >> 4, it->detail & 15};
        BUFFER_ADD(&e->marks, entry);
    }
}

void emitter_finish(emitter *e) {
    do place_labels(e);
    while (grow_branches(e));
    for (unsigned level = 0; level < ASIDE_LEVELS; level++) {
        const buffer *bytes = &e->sections[level].bytes;
        size_t done = 0;
        EACH_ITEM(it, e->sections[level]) {
            if (it->at > done) buffer_add(&e->out->areas[AREA_TEXT], bytes->at + done, it->at - done);
            done = it->at;
            write_item(e, it);
        }
        if (bytes->size > done) buffer_add(&e->out->areas[AREA_TEXT], bytes->at + done, bytes->size - done);
    }
}

void emitter_free(emitter *e) {
    for (unsigned level = 0; level < ASIDE_LEVELS; level++) {
        free(e->sections[level].bytes.at);
        free(e->sections[level].items.at);
    }
    free(e->labels.at);
    free(e->marks.at);
}
