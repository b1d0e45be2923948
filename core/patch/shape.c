#include "patch/shape.h"

#include "patch/codegen.h"

#include <string.h>

static bool can_clone(const bina_cfg *cfg, const bina_table *table) {
    const bina_binary *binary = cfg->function->binary;
    const bina_section *section = bina_section_at(binary, table->address);
    if (table->load == BINA_NONE || !section || !section->bytes) return false;
    /* The load gets one new displacement, so it can serve one table of one jump. */
    for (const bina_table *other = cfg->tables; other < cfg->tables + cfg->table_count; other++)
        if (other != table && other->load == table->load) return false;
    if (section->writable && strncmp(section->name, ".data.rel.ro", strlen(".data.rel.ro")) != 0) return false;
    return codegen_of(binary)->can_clone(cfg, table);
}

bool jump_is_cloned(const bina_cfg *cfg, uint32_t block) {
    uint32_t jump = last_insn(&cfg->blocks[block]), tables = 0;
    if (cfg->blocks[block].flags & BINA_BLOCK_UNRESOLVED) return false;
    for (const bina_table *table = cfg->tables; table < cfg->tables + cfg->table_count; table++) {
        if (table->jump != jump) continue;
        if (!can_clone(cfg, table)) return false;
        tables++;
    }
    return tables > 0;
}

bool edge_is_direct(const bina_cfg *cfg, const bina_edge *edge) {
    return edge->kind == BINA_EDGE_TABLE ? jump_is_cloned(cfg, edge->from) : edge->kind <= BINA_EDGE_JUMP;
}

static bool jumps_into_old_code(const bina_cfg *cfg, uint32_t index) {
    const bina_block *block = &cfg->blocks[index];
    if (block->flags & BINA_BLOCK_UNREACHED || cfg->insns[last_insn(block)].flow != BINA_FLOW_JUMP_INDIRECT)
        return false;
    if (jump_is_cloned(cfg, index)) return false;
    return block->out_count || !(block->flags & BINA_BLOCK_EXIT) ||
           cfg->flags & (BINA_BLOCK_LABEL | BINA_BLOCK_UNREACHED);
}

/* Small numbers decode as instructions that start with zeros, and compilers make none of those. */
bool looks_like_data(const bina_cfg *cfg) {
    if (cfg->flags & (BINA_BLOCK_INVALID | BINA_BLOCK_OVERLAPS)) return true;
    for (const bina_insn *insn = cfg->insns; insn < cfg->insns + cfg->insn_count; insn++) {
        const uint8_t *bytes = bytes_at(cfg->function->binary, insn->address);
        if (insn->size >= 2 && !bytes[0] && !bytes[1]) return true;
    }
    return false;
}

shape shape_of(const bina_cfg *cfg) {
    shape self = {cfg};
    for (uint32_t block = 0; block < cfg->block_count && !self.open; block++)
        self.open = jumps_into_old_code(cfg, block);
    self.has_data = self.open && looks_like_data(cfg);
    return self;
}

bool block_is_moved(const shape *self, uint32_t block) {
    return !(self->cfg->blocks[block].flags & BINA_BLOCK_UNREACHED) || (self->open && !self->has_data);
}

static bool is_surely_code(const bina_cfg *cfg, const bina_block *block) {
    for (uint32_t i = 0; i < block->in_count; i++)
        if (cfg->edges[cfg->incoming[block->first_in + i]].kind == BINA_EDGE_TABLE) return true;
    return false;
}

bool block_is_redirected(const shape *self, uint32_t index) {
    const bina_block *block = &self->cfg->blocks[index];
    if (!block_is_moved(self, index)) return false;
    return block->flags & BINA_BLOCK_ENTRY || (self->open && (!self->has_data || is_surely_code(self->cfg, block)));
}
