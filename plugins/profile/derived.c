/* What follows from a function's counts: its loops, its calls, and the static data that it uses. */
#include "profile.h"

#include <stdlib.h>
#include <string.h>

loop_counts count_loop(const function_counts *f, const bina_loop *loop) {
    const bina_cfg *cfg = loop->cfg;
    loop_counts result = {.iterations = f->insns[cfg->blocks[loop->header].first_insn]};
    for (const uint32_t *index = loop->blocks; index < loop->blocks + loop->block_count; index++) {
        const bina_block *block = &cfg->blocks[*index];
        for (uint32_t i = 0; i < block->insn_count; i++) result.instructions += f->insns[block->first_insn + i];
        bool from_inside = false; /* by an edge whose count is among the arrivals */
        for (const uint32_t *in = cfg->incoming + block->first_in;
             in < cfg->incoming + block->first_in + block->in_count; in++) {
            bool inside = bina_loop_has(loop, cfg->edges[*in].from), known = f->edges[*in] != BINA_UNKNOWN_COUNT;
            if (known && !inside) result.entries += f->edges[*in];
            from_inside |= inside && !known;
        }
        if (!from_inside) result.entries += f->arrivals[*index];
    }
    return result;
}

/* The function that the loader would bind a name to. What an IFUNC chose is not known. */
static const bina_function *exported_as(const counts *all, const char *name) {
    for (size_t i = 0; i < all->object_count; i++) {
        const bina_binary *binary = all->objects[i].binary;
        for (const bina_symbol *symbol = binary->symbols; symbol < binary->symbols + binary->symbol_count; symbol++)
            if (symbol->global && symbol->kind <= BINA_SYMBOL_IFUNC && symbol->name[0] == name[0] &&
                !strcmp(symbol->name, name))
                return symbol->kind == BINA_SYMBOL_IFUNC ? nullptr : bina_function_at(binary, symbol->address);
    }
    return nullptr;
}

static const bina_function *bound_to(counts *all, const char *name) {
    struct binding *known = &all->bindings[(uintptr_t)name % BINDINGS];
    if (known->name != name) *known = (struct binding){name, exported_as(all, name)};
    return known->function;
}

unsigned stub_length(const bina_binary *binary, const bina_call *call) {
    unsigned length = call->kind == BINA_CALL_STUB;
    bina_op op;
    for (uint64_t at = call->target; length && bina_decode_at(binary, at, &op) && op.flow == BINA_FLOW_NEXT;
         at += op.size)
        length++;
    return length;
}

static call_count direct_call(counts *all, const bina_call *call, uint64_t count) {
    const bina_function *callee = call->ifunc ? nullptr : call->callee;
    if (!call->callee && call->name) callee = bound_to(all, call->name);
    return (call_count){call, callee, call->name ? call->name : callee ? callee->name : nullptr, count};
}

const call_count *count_calls(lua_State *L, counts *all, const function_counts *f, size_t *count) {
    const bina_cfg *cfg = graph(L, f->function);
    call_count *calls = lua_newuserdatauv(L, (cfg->call_count + f->target_count) * sizeof *calls, 0), *next = calls;
    for (const bina_call *call = cfg->calls; call < cfg->calls + cfg->call_count; call++) {
        uint64_t left = call->tail ? f->leavings[cfg->insns[call->insn].block] : f->insns[call->insn];
        for (const call_target *t = f->targets; call->kind == BINA_CALL_INDIRECT && t < f->targets + f->target_count;
             t++) {
            if (t->insn != call->insn || !t->callee || (call > cfg->calls && call[-1].insn == call->insn)) continue;
            *next++ = (call_count){call, t->callee, t->callee->name, t->count};
            left -= t->count < left ? t->count : left;
        }
        if (left) *next++ = direct_call(all, call, left);
    }
    *count = (size_t)(next - calls);
    return calls;
}

/* Where in the file's data an operand points, or 0. Code that is not position-independent spells addresses out. */
static uint64_t static_address(const bina_binary *binary, const bina_operand *operand) {
    bool spelt = !binary->position_independent && !operand->segment && operand->kind != BINA_REGISTER &&
                 operand->kind != BINA_TARGET;
    if (!(operand->flags & BINA_PC_RELATIVE) && !spelt) return 0;
    const bina_section *section = bina_section_at(binary, (uint64_t)operand->value);
    return section && !section->executable ? (uint64_t)operand->value : 0;
}

static data_use use_at(const bina_binary *binary, uint64_t address, const bina_operand *operand) {
    const bina_symbol *symbol = bina_symbol_at(binary, address);
    if (symbol) return (data_use){symbol->address, symbol->size, symbol->name};
    return (data_use){address, operand->kind == BINA_MEMORY ? operand->size : 0, bina_slot_name(binary, address),
                      .through_slot = true};
}

static int by_address(const void *left, const void *right) {
    uint64_t a = ((const data_use *)left)->address, b = ((const data_use *)right)->address;
    return (a > b) - (a < b);
}

static size_t merge_uses(data_use *uses, size_t count) {
    size_t kept = 0;
    qsort(uses, count, sizeof *uses, by_address);
    for (size_t i = 0; i < count; i++) {
        if (!kept || uses[kept - 1].address != uses[i].address) {
            uses[kept++] = uses[i];
            continue;
        }
        uses[kept - 1].reads += uses[i].reads;
        uses[kept - 1].writes += uses[i].writes;
        uses[kept - 1].references += uses[i].references;
    }
    return kept;
}

const data_use *count_data(lua_State *L, const function_counts *f, size_t *count) {
    const bina_cfg *cfg = graph(L, f->function);
    const bina_binary *binary = f->function->binary;
    size_t room = 0;
    for (uint32_t i = 0; i < cfg->insn_count; i++) room += f->insns[i] > 0;
    data_use *uses = lua_newuserdatauv(L, room * sizeof *uses, 0);
    *count = 0;
    for (uint32_t i = 0; i < cfg->insn_count; i++) {
        bina_op op;
        bool may_hold_address = cfg->insns[i].size > sizeof(int32_t) && cfg->insns[i].flow == BINA_FLOW_NEXT;
        if (!f->insns[i] || !may_hold_address || !bina_decode_at(binary, cfg->insns[i].address, &op)) continue;
        for (const bina_operand *operand = op.operands; operand < op.operands + op.visible_count; operand++) {
            uint64_t address = static_address(binary, operand);
            if (!address) continue;
            data_use use = use_at(binary, address, operand);
            use.through_slot &= use.name != nullptr;
            if (operand->kind == BINA_IMMEDIATE && !use.name) continue; /* it may be any number */
            bool accesses = operand->kind == BINA_MEMORY && !use.through_slot;
            use.reads = accesses && operand->flags & BINA_READ ? f->insns[i] : 0;
            use.writes = accesses && operand->flags & BINA_WRITE ? f->insns[i] : 0;
            use.references = accesses ? 0 : f->insns[i];
            uses[(*count)++] = use;
            break;
        }
    }
    *count = merge_uses(uses, *count);
    return uses;
}
