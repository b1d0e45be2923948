/* Writes the new .eh_frame with its index, and a call-site table for each moved function that has one. */
#include "patch/frames.h"

#include "base/sorted.h"

#include <dwarf.h>

enum { POINTER = DW_EH_PE_pcrel | DW_EH_PE_sdata4, LARGEST_ADVANCE = 0x3f };

typedef struct written_cie {
    const cie *original;
    uint32_t offset;
    bool moved; /* for new code, whose advances count bytes */
} written_cie;

typedef struct indexed_frame {
    uint64_t start; /* an old address, or an offset in the text */
    location entry;
} indexed_frame;

static buffer *frames_of(frame_writer *self) { return &self->out->areas[AREA_FRAMES]; }

static void end_entry(buffer *frames, size_t start) {
    uint32_t length = (uint32_t)(buffer_align(frames, 4) - start - 4);
    memcpy(frames->at + start, &length, sizeof length);
}

static bool has_lsda(const cie *common) { return common->augmented && common->lsda_encoding != POINTER_OMITTED; }

static uint32_t write_cie(frame_writer *self, const cie *common, bool moved) {
    moved &= common->code_factor != 1;
    for (uint32_t i = self->cies.count; i-- > 0;)
        if (self->cies.at[i].original == common && self->cies.at[i].moved == moved) return self->cies.at[i].offset;
    buffer *frames = frames_of(self);
    size_t start = buffer_add(frames, nullptr, 8);
    buffer_number(frames, 1, 1); /* the version */
    const char *letters = arena_format(&self->memory, "z%s%sR%s", common->personality ? "P" : "",
                                       has_lsda(common) ? "L" : "", common->signal_frame ? "S" : "");
    buffer_add(frames, letters, strlen(letters) + 1);
    buffer_uleb(frames, moved ? 1 : common->code_factor);
    buffer_sleb(frames, common->data_factor);
    buffer_number(frames, common->return_column, 1);
    buffer_uleb(frames, (common->personality ? 5 : 0) + has_lsda(common) + 1);
    if (common->personality) {
        buffer_number(frames, POINTER | (common->personality_encoding & POINTER_INDIRECT), 1);
        output_field(self->out, AREA_FRAMES, FIX_RELATIVE, (location){AREA_OLD, common->personality}, 0);
    }
    if (has_lsda(common)) buffer_number(frames, POINTER, 1);
    buffer_number(frames, POINTER, 1);
    buffer_add(frames, common->program.at, (size_t)(common->program.end - common->program.at));
    end_entry(frames, start);
    PUSH(&self->memory, self->cies, (written_cie){common, (uint32_t)start, moved});
    return (uint32_t)start;
}

/* Writes all but the program. `table` is nullptr without an exception table. */
static size_t begin_fde(frame_writer *self, const cie *common, location code, uint64_t size, const location *table) {
    buffer *frames = frames_of(self);
    uint32_t parent = write_cie(self, common, code.area == AREA_TEXT);
    size_t start = buffer_add(frames, nullptr, 4);
    buffer_number(frames, frames->size - parent, 4);
    output_field(self->out, AREA_FRAMES, FIX_RELATIVE, code, 0);
    buffer_number(frames, size, 4);
    buffer_uleb(frames, has_lsda(common) ? 4 : 0);
    if (table)
        output_field(self->out, AREA_FRAMES, FIX_RELATIVE, *table, 0);
    else if (has_lsda(common))
        buffer_number(frames, 0, 4);
    indexed_frame entry = {code.value, {AREA_FRAMES, start}};
    if (code.area == AREA_TEXT)
        PUSH(&self->memory, self->new_index, entry);
    else
        PUSH(&self->memory, self->old_index, entry);
    return start;
}

void frames_start(frame_writer *self, const image *file, output *out) {
    *self = (frame_writer){.file = file, .out = out};
    self->sorted = COPY(&self->memory, file->fdes.at, file->fdes.count);
    SORT_BY(self->sorted, file->fdes.count, address);
    for (const fde *entry = self->sorted; entry < self->sorted + file->fdes.count; entry++) {
        size_t start = begin_fde(self, entry->cie, (location){AREA_OLD, entry->address}, entry->size,
                                 entry->lsda ? &(location){AREA_OLD, entry->lsda} : nullptr);
        buffer_add(frames_of(self), entry->program, entry->program_size);
        end_entry(frames_of(self), start);
    }
}

const fde *frames_find(const frame_writer *self, uint64_t address) {
    if (self->current && address - self->current->address < self->current->size) return self->current;
    const fde *entry = FLOOR(self->sorted, self->file->fdes.count, address, address);
    return entry && address - entry->address < entry->size ? entry : nullptr;
}

static void read_entry(frame_writer *self, const fde *entry) {
    if (entry == self->current) return;
    self->current = entry;
    read_frame_table(entry, &self->memory, &self->table);
    self->sites.count = 0;
    if (!entry->lsda || !lsda_open(self->file, entry, &self->exceptions)) return;
    for (call_site site; lsda_next(&self->exceptions, &site);) PUSH(&self->memory, self->sites, site);
}

/* Consecutive marks of one function that share an old entry. */
typedef struct {
    const mark *first, *end;
    uint32_t end_offset;
    uint32_t pad_base; /* before the function, since a landing pad at offset 0 would be none */
    const arrival *pads;
    uint32_t pad_count;
} stretch;

static const call_site *site_at(const frame_writer *self, uint64_t address) {
    const call_site *site = FLOOR(self->sites.at, self->sites.count, address, address);
    return site && address - site->address < site->size ? site : nullptr;
}

static void long_uleb(output *out, uint64_t old_address, int64_t addend) {
    output_field(out, AREA_DATA, FIX_ULEB, (location){AREA_OLD, old_address}, addend);
}

static void write_call_site(frame_writer *self, const stretch *s, const call_site *site, uint32_t from, uint32_t to,
                            index_vec *actions) {
    buffer *data = &self->out->areas[AREA_DATA];
    buffer_uleb(data, from - s->first->offset);
    buffer_uleb(data, to - from);
    const arrival *pad = FLOOR(s->pads, s->pad_count, address, site->landing_pad);
    if (!site->landing_pad) {
        buffer_uleb(data, 0);
    } else if (pad && pad->address == site->landing_pad) {
        buffer_uleb(data, pad->offset - s->pad_base);
    } else { /* it is not part of this function, and is reached at its old address */
        output_fix(self->out, AREA_DATA, data->size, FIX_BACKWARDS, (location){AREA_TEXT, s->pad_base});
        long_uleb(self->out, site->landing_pad, 0);
    }
    if (site->action) {
        PUSH(&self->memory, *actions, (uint32_t)data->size);
        long_uleb(self->out, self->exceptions.actions + site->action, 0);
    } else {
        buffer_uleb(data, 0);
    }
}

/* Only the call sites are new. The actions and types stay where they are: the offsets that lead to them are unsigned,
 * but wrap around as addresses do. */
static size_t write_lsda(frame_writer *self, const stretch *s) {
    buffer *data = &self->out->areas[AREA_DATA];
    size_t start = data->size;
    buffer_number(data, POINTER, 1);
    output_field(self->out, AREA_DATA, FIX_RELATIVE, (location){AREA_TEXT, s->pad_base}, 0);
    buffer_number(data, self->exceptions.types ? self->exceptions.type_encoding : POINTER_OMITTED, 1);
    if (self->exceptions.types) long_uleb(self->out, self->exceptions.types, -LONG_ULEB);
    buffer_number(data, DW_EH_PE_uleb128, 1);
    size_t length_at = buffer_add(data, nullptr, 4);

    index_vec actions = {};
    for (const mark *m = s->first, *next; m < s->end; m = next) {
        const call_site *site = site_at(self, m->origin);
        for (next = m + 1; next < s->end && site_at(self, next->origin) == site;) next++;
        uint32_t end = next < s->end ? next->offset : s->end_offset;
        if (site && end > m->offset) write_call_site(self, s, site, m->offset, end, &actions);
    }
    size_t length = data->size - length_at - 4;
    for (int i = 0; i < 4; i++) data->at[length_at + i] = (length >> 7 * i & 0x7f) | (i < 3) << 7;
    for (uint32_t i = 0; i < actions.count; i++) { /* these count from the end of the call sites */
        int64_t addend = (int64_t)actions.at[i] - (int64_t)data->size;
        memcpy(data->at + actions.at[i], &addend, sizeof addend);
    }
    return start;
}

static void write_advance(buffer *frames, uint32_t distance) {
    if (distance > LARGEST_ADVANCE) {
        buffer_number(frames, distance > UINT8_MAX ? DW_CFA_advance_loc4 : DW_CFA_advance_loc1, 1);
        buffer_number(frames, distance, distance > UINT8_MAX ? 4 : 1);
    } else if (distance) {
        buffer_number(frames, DW_CFA_advance_loc | distance, 1);
    }
}

static void write_stretch(frame_writer *self, const fde *entry, const stretch *s) {
    read_entry(self, entry);
    buffer *frames = frames_of(self);
    const location table = {AREA_DATA, entry->lsda ? write_lsda(self, s) : 0};
    size_t start = begin_fde(self, entry->cie, (location){AREA_TEXT, s->first->offset},
                             s->end_offset - s->first->offset, entry->lsda ? &table : nullptr);
    frame_row written = self->table.initial;
    const frame_row *source = nullptr;
    uint32_t offset = s->first->offset, depth = 0;
    for (const mark *m = s->first; m < s->end; m++) {
        const frame_row *old = frame_row_at(&self->table, m->origin);
        if ((old == source && m->depth == depth) || m->offset == (m + 1 < s->end ? m[1].offset : s->end_offset))
            continue;
        frame_row row = *old;
        if (row.column == self->file->arch->dwarf_stack_pointer) row.offset += m->depth;
        write_advance(frames, m->offset - offset);
        write_frame_change(frames, &self->table, entry->cie, &written, &row);
        written = row, source = old, offset = m->offset, depth = m->depth;
    }
    end_entry(frames, start);
}

void frames_add_function(frame_writer *self, const emitter *e, uint32_t start, const arrival *pads,
                         uint32_t pad_count) {
    const mark *marks = (const mark *)e->marks.at, *end = marks + e->marks.size / sizeof *marks;
    stretch s = {.pad_base = start - 1, .pads = pads, .pad_count = pad_count};
    for (s.first = marks; s.first < end; s.first = s.end) {
        const fde *entry = frames_find(self, s.first->origin);
        if (entry) read_entry(self, entry);
        for (s.end = s.first + 1; s.end < end && frames_find(self, s.end->origin) == entry;) s.end++;
        s.end_offset = s.end < end ? s.end->offset : (uint32_t)self->out->areas[AREA_TEXT].size;
        if (entry && s.end_offset > s.first->offset) write_stretch(self, entry, &s);
    }
}

void frames_add_runtime(frame_writer *self, uint32_t start, uint32_t end) {
    const uint8_t *text = self->out->areas[AREA_TEXT].at;
    struct {
        uint32_t length, parent;
        int32_t code;
    } head;
    for (uint32_t at = start; at + sizeof head <= end; at += 4 + head.length) {
        memcpy(&head, text + at, sizeof head);
        if (head.parent)
            PUSH(&self->memory, self->new_index, (indexed_frame){(uint32_t)(at + 8 + head.code), {AREA_TEXT, at}});
    }
}

static void write_index(output *out, area code, indexed_frame *entries, uint32_t count) {
    SORT_BY(entries, count, start);
    for (uint32_t i = 0; i < count; i++) { /* both count from the start of the index */
        const location fields[] = {{code, entries[i].start}, entries[i].entry};
        for (size_t f = 0; f < LENGTH(fields); f++)
            output_field(out, AREA_FRAME_INDEX, FIX_RELATIVE, fields[f], (int64_t)out->areas[AREA_FRAME_INDEX].size);
    }
}

void frames_finish(frame_writer *self, bool new_code_first) {
    buffer_number(frames_of(self), 0, 4);
    buffer *index = &self->out->areas[AREA_FRAME_INDEX];
    const uint8_t head[] = {1, POINTER, DW_EH_PE_udata4, DW_EH_PE_datarel | DW_EH_PE_sdata4};
    BUFFER_ADD(index, head);
    output_field(self->out, AREA_FRAME_INDEX, FIX_RELATIVE, (location){AREA_FRAMES, 0}, 0);
    buffer_number(index, self->old_index.count + self->new_index.count, 4);
    if (!new_code_first) write_index(self->out, AREA_OLD, self->old_index.at, self->old_index.count);
    write_index(self->out, AREA_TEXT, self->new_index.at, self->new_index.count);
    if (new_code_first) write_index(self->out, AREA_OLD, self->old_index.at, self->old_index.count);
}
