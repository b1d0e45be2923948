/* A linear sweep that starts afresh at each function and symbol. */
#include "listing.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { RECENT_BITS = 13, LONGEST_TEXT = 256, LONGEST_LINE = 512, ADDRESS_COLUMN = 8, BYTES_SHOWN = 8 };

static int by_address(const void *left, const void *right) {
    const label *a = left, *b = right;
    if (a->address != b->address) return a->address < b->address ? -1 : 1;
    return a->order < b->order ? -1 : 1;
}

static void add_label(listing *self, uint64_t address, const char *name, const char *suffix) {
    self->labels[self->label_count] = (label){address, name, suffix, .order = self->label_count};
    self->label_count++;
}

bool listing_open(listing *self) {
    const bina_binary *binary = self->binary;
    size_t most = binary->symbol_count + 1;
    for (uint32_t i = 0; i < binary->function_count; i++) most += binary->functions[i].part_count;
    if (!(self->labels = calloc(most, sizeof *self->labels))) return false;
    for (const bina_function *f = binary->functions; f < binary->functions + binary->function_count; f++)
        for (uint32_t i = 0; i < f->part_count; i++) add_label(self, f->parts[i].address, f->name, i ? ".cold" : "");
    for (const bina_symbol *s = binary->symbols; s < binary->symbols + binary->symbol_count; s++)
        add_label(self, s->address, s->name, s->kind == BINA_SYMBOL_STUB ? "@plt" : "");
    qsort(self->labels, self->label_count, sizeof *self->labels, by_address);
    size_t kept = 0;
    for (size_t i = 0; i < self->label_count; i++)
        if (!kept || self->labels[kept - 1].address != self->labels[i].address) self->labels[kept++] = self->labels[i];
    self->label_count = kept;
    return true;
}

void listing_close(listing *self) {
    for (size_t i = 0; i < self->label_count; i++) free(self->labels[i].shown);
    free(self->labels);
    *self = (listing){};
}

static size_t labels_up_to(const listing *self, uint64_t address) {
    size_t low = 0;
    for (size_t count = self->label_count; count; count /= 2)
        low += self->labels[low + count / 2].address <= address ? count - count / 2 : 0;
    return low;
}

uint64_t listing_next_label(const listing *self, uint64_t address, uint64_t end) {
    size_t next = labels_up_to(self, address);
    return next < self->label_count && self->labels[next].address < end ? self->labels[next].address : end;
}

static label *label_before(const listing *self, uint64_t address) {
    size_t count = labels_up_to(self, address);
    return count ? &self->labels[count - 1] : nullptr;
}

static const char *shown_name(label *l) {
    char *shown = l->shown, *none = nullptr;
    if (shown) return shown;
    if (!(shown = bina_demangle(l->name, false)) && !(shown = strdup(l->name))) return "";
    bina_clean_text(shown, strlen(shown));
    if (!atomic_compare_exchange_strong(&l->shown, &none, shown)) free(shown);
    return l->shown;
}

/* Room for `more` bytes, and for a line after them; nullptr if memory runs out. */
static char *room(page *p, size_t more) {
    if (p->capacity - p->size < more + LONGEST_LINE) {
        size_t capacity = 2 * (p->size + more + LONGEST_LINE);
        char *text = realloc(p->text, capacity);
        p->failed |= !text;
        if (!text) return nullptr;
        p->text = text;
        p->capacity = capacity;
    }
    return p->text + p->size;
}

static void put(page *p, const char *text) {
    size_t size = strlen(text);
    char *out = room(p, size);
    if (out) p->size = (size_t)((char *)mempcpy(out, text, size) - p->text);
}

static void put_clean(page *p, const char *text) {
    size_t start = p->size;
    put(p, text);
    if (!p->failed) bina_clean_text(p->text + start, p->size - start);
}

static void put_hex(page *p, const char *before, uint64_t value) {
    char *out = room(p, 0);
    if (out) p->size = (size_t)(bina_format_hex(stpcpy(out, before), value) - p->text);
}

static void put_label(page *p, label *l, uint64_t address) {
    put(p, " <");
    put(p, shown_name(l));
    put(p, l->suffix);
    if (address != l->address) put_hex(p, "+0x", address - l->address);
    put(p, ">");
}

/* Names the address that an instruction goes to or reads. */
static void put_reference(page *p, const bina_operand *operand) {
    const bina_binary *binary = p->listing->binary;
    uint64_t address = (uint64_t)operand->value;
    if (operand->kind != BINA_TARGET) put_hex(p, "  # 0x", address);
    const char *slot = operand->kind == BINA_TARGET ? nullptr : bina_slot_name(binary, address);
    const bina_section *section = bina_section_at(binary, address);
    label *l = label_before(p->listing, address);
    if (slot) {
        put(p, " <");
        put_clean(p, slot);
        put(p, "@got>");
    } else if (l && section && l->address >= section->address &&
               (section->executable || bina_symbol_at(binary, address))) {
        put_label(p, l, address);
    }
}

static char *spell_bytes(char *out, const uint8_t *bytes, size_t size, bool spaced) {
    for (size_t i = 0; i < size; i++) {
        *out++ = "0123456789abcdef"[bytes[i] >> 4];
        *out++ = "0123456789abcdef"[bytes[i] & 15];
        if (spaced) *out++ = ' ';
    }
    return out;
}

static void mark_source(page *p, uint64_t address) {
    bina_location location = bina_location_at(p->listing->binary, address);
    const bina_location *last = p->mark_count ? &p->marks[p->mark_count - 1].location : nullptr;
    if (!location.file || (last && last->file == location.file && last->line == location.line)) return;
    if (p->mark_count == p->mark_capacity) {
        mark *marks = realloc(p->marks, (2 * p->mark_count + 64) * sizeof *marks);
        p->failed |= !marks;
        if (!marks) return;
        p->marks = marks;
        p->mark_capacity = 2 * p->mark_count + 64;
    }
    p->marks[p->mark_count++] = (mark){p->size, location};
}

/* Most instructions are among a few thousand common ones, and copying a text costs a tenth of printing it. */
static size_t print_remembered(const listing *self, const bina_op *op, const uint8_t *bytes, char *out) {
    typedef struct remembered {
        uint64_t key;
        const bina_isa *isa;
        uint8_t length;
        char text[47];
    } remembered;
    static thread_local remembered recent[1 << RECENT_BITS];
    const bina_isa *isa = self->binary->isa;
    if (op->size >= sizeof(uint64_t) || op->flow != BINA_FLOW_NEXT ||
        (op->operand_count && op->operands[0].kind == BINA_TARGET))
        return bina_print(isa, bytes, op->size, op->address, self->syntax, out, LONGEST_TEXT);
    uint64_t key = (uint64_t)op->size << 1 | self->syntax;
    for (int i = 0; i < op->size; i++) key |= (uint64_t)bytes[i] << 8 * (i + 1);
    remembered *slot = &recent[key * 0x9e3779b97f4a7c15 >> (64 - RECENT_BITS)];
    if (slot->key == key && slot->isa == isa) {
        memcpy(out, slot->text, sizeof slot->text);
        return slot->length;
    }
    size_t length = bina_print(isa, bytes, op->size, op->address, self->syntax, out, LONGEST_TEXT);
    if (length > sizeof slot->text) return length;
    *slot = (remembered){key, isa, (uint8_t)length};
    memcpy(slot->text, out, length);
    return length;
}

typedef void insn_writer(page *p, const bina_op *op, const uint8_t *bytes, bina_ctx *ctx);

static void write_line(page *p, const bina_op *op, const uint8_t *bytes, bina_ctx *unused) {
    const listing *self = p->listing;
    label *l = op->address == p->label_address ? label_before(self, op->address) : nullptr;
    if (l && l->address == op->address) {
        put_hex(p, "\n0x", op->address);
        put_label(p, l, op->address);
        put(p, ":\n");
    }
    if (self->source) mark_source(p, op->address);
    char *out = room(p, 0), digits[16];
    if (!out) return;
    size_t count = (size_t)(bina_format_hex(digits, op->address) - digits);
    memset(out, ' ', ADDRESS_COLUMN);
    out = stpcpy(mempcpy(out + (count < ADDRESS_COLUMN ? ADDRESS_COLUMN - count : 0), digits, count), ":\t");
    if (self->bytes) {
        char *column = (char *)memset(out, ' ', (size_t)3 * BYTES_SHOWN) + (size_t)3 * BYTES_SHOWN - 1;
        out = spell_bytes(out, bytes, op->size, true);
        out = out > column ? out - 1 : column;
        *out++ = '\t';
    }
    out += print_remembered(self, op, bytes, out);
    p->size = (size_t)(out - p->text);
    for (const bina_operand *operand = op->operands; operand < op->operands + op->visible_count; operand++)
        if (operand->kind == BINA_TARGET || operand->flags & BINA_PC_RELATIVE) put_reference(p, operand);
    put(p, "\n");
}

static void write_record(page *p, const bina_op *op, const uint8_t *bytes, bina_ctx *ctx) {
    const listing *self = p->listing;
    const bina_function *function = bina_function_at(self->binary, op->address);
    bina_location location = self->source ? bina_location_at(self->binary, op->address) : (bina_location){};
    char text[LONGEST_TEXT];
    bina_begin(ctx, "instructions");
    bina_put_address(ctx, "address", op->address);
    bina_put_text(ctx, "function", function ? function->name : nullptr);
    bina_put_integer(ctx, "size", op->size);
    *spell_bytes(text, bytes, op->size, false) = '\0';
    if (self->bytes) bina_put_text(ctx, "bytes", text);
    bina_put_text(ctx, "mnemonic", bina_mnemonic_name(self->binary->isa, op->mnemonic));
    bina_print(self->binary->isa, bytes, op->size, op->address, self->syntax, text, sizeof text);
    bina_put_text(ctx, "text", text);
    if (location.file) {
        bina_put_text(ctx, "file", location.file);
        bina_put_integer(ctx, "line", location.line);
    }
    bina_end(ctx);
}

static void sweep(page *p, insn_writer *write, bina_ctx *ctx) {
    const bina_binary *binary = p->listing->binary;
    size_t available = 0;
    const uint8_t *bytes = bina_bytes(binary, p->start, &available);
    uint64_t end = p->end - p->start < available ? p->end : p->start + available;
    for (uint64_t address = p->start; bytes && address < end;) {
        p->label_address = address;
        for (uint64_t stop = listing_next_label(p->listing, address, end); address < stop;) {
            bina_op op;
            bina_decode(binary->isa, bytes + (address - p->start), stop - address, address, &op);
            write(p, &op, bytes + (address - p->start), ctx);
            address += op.size;
        }
    }
}

void page_write(page *p) {
    p->size = p->mark_count = 0;
    if (p->section) {
        put(p, "\nSection ");
        put_clean(p, p->section);
        put(p, ":\n");
    }
    sweep(p, write_line, nullptr);
}

void page_emit(page *p, bina_ctx *ctx) { sweep(p, write_record, ctx); }
