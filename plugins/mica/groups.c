/* What the analyses need to know of a static instruction: its registers, and the groups of the mix that it is in. */
#include "mica.h"

#include <fnmatch.h>
#include <string.h>

enum { FIRST_ALIAS = BINA_REG_COUNT };

static bool only_registers(const bina_op *op) {
    for (int i = 0; i < op->operand_count; i++)
        if (op->operands[i].kind != BINA_REGISTER) return false;
    return true;
}

static bool is_special(const char *name, const char *mnemonic, const bina_op *op) {
    bool computes = op->class_ >= BINA_CLASS_ADD && op->class_ <= BINA_CLASS_MINMAX;
    if (!strcasecmp(name, "mem_read")) return op->flags & BINA_OP_LOAD;
    if (!strcasecmp(name, "mem_write")) return op->flags & BINA_OP_STORE;
    if (!strcasecmp(name, "reg_transfer")) return !strcmp(mnemonic, "mov") && only_registers(op);
    if (!strcasecmp(name, "float")) return op->flags & BINA_OP_FLOAT && computes;
    if (!strcasecmp(name, "integer"))
        return !(op->flags & (BINA_OP_FLOAT | BINA_OP_SIMD)) && op->class_ >= BINA_CLASS_ADD &&
               op->class_ <= BINA_CLASS_SELECT;
    return op->flags & BINA_OP_PACKED;
}

/* XED's names hold what Zydis keeps in prefixes: RET_NEAR, ADD_LOCK, REP_MOVSB. */
static bool is_opcode(const char *name, const char *mnemonic, const bina_op *op) {
    const char *bar = strchr(name, '_');
    if (!bar) return !strcasecmp(name, mnemonic);
    if (!strncasecmp(name, "rep", 3)) return op->flags & BINA_OP_REPEATED && !strcasecmp(bar + 1, mnemonic);
    bool fits = !strcasecmp(bar, "_lock") ? op->flags & BINA_OP_ATOMIC : strcasecmp(bar, "_far") != 0;
    return fits && strlen(mnemonic) == (size_t)(bar - name) && !strncasecmp(name, mnemonic, strlen(mnemonic));
}

static bool matches(const member *rule, const char *mnemonic, const bina_op *op) {
    switch (rule->kind) {
    case BY_CATEGORY: return !strcasecmp(rule->name, op->category);
    case BY_OPCODE: return is_opcode(rule->name, mnemonic, op);
    case BY_SPECIAL: return is_special(rule->name, mnemonic, op);
    case BY_EXTENSION: return !fnmatch(rule->name, op->extension, FNM_CASEFOLD);
    default: return !strcasecmp(rule->name, bina_class_name(op->class_));
    }
}

static uint64_t groups_of(classifier *self, const bina_isa *isa, const bina_op *op) {
    uint64_t key =
        scramble((uintptr_t)op->extension) << 35 ^ (uint64_t)op->flags << 17 ^ op->mnemonic << 1 ^ only_registers(op);
    map_entry *known = map_at(&self->known, key & INT64_MAX);
    if (known->number) return known->number;
    bool matched = false;
    EACH(rule, self->members) {
        if (!matches(rule, bina_mnemonic_name(isa, op->mnemonic), op)) continue;
        known->number |= (uint64_t)1 << rule->group;
        matched |= strcasecmp(rule->name, "reg_transfer") != 0;
    }
    return known->number |= (uint64_t)!matched << UNMATCHED;
}

static void add_register(uint16_t *list, uint8_t *count, unsigned most, unsigned number) {
    for (unsigned i = 0; i < *count; i++)
        if (list[i] == number) return;
    if (number < NO_INPUT && *count < most) list[(*count)++] = (uint16_t)number;
}

/* The flags and the segments are left out. The x87 and MMX registers always go by their names. */
static unsigned number_of(const settings *with, const bina_isa *isa, bina_reg reg, uint16_t alias) {
    bool plain = BINA_REG(reg) & (isa->general | isa->vector | isa->mask);
    if (!plain && strcmp(bina_reg_name(isa, reg), "x87") != 0) return NO_INPUT;
    return with->aliases_apart || !plain ? (unsigned)FIRST_ALIAS + alias : reg;
}

instruction describe(classifier *groups, const settings *with, const bina_isa *isa, const bina_op *op) {
    instruction made = {.size = op->size, .is_branch = op->flow == BINA_FLOW_BRANCH, .category = op->category};
    made.groups = groups_of(groups, isa, op);
    made.operand_count = ((op->reads | op->writes) & isa->flags) != 0;
    bool reads_its_idiom = with->aliases_apart && op->flags & (BINA_OP_ZERO_IDIOM | BINA_OP_ONES_IDIOM);
    for (const bina_operand *each = op->operands;
         each < op->operands + op->operand_count && with->analyses & (ILP | REGISTERS); each++) {
        if (each->base != BINA_NO_REG)
            add_register(made.reads, &made.read_count, MAX_READS, number_of(with, isa, each->base, each->base_alias));
        if (each->index != BINA_NO_REG)
            add_register(made.reads, &made.read_count, MAX_READS, number_of(with, isa, each->index, each->index_alias));
        if (each->kind != BINA_REGISTER) continue;
        unsigned number = number_of(with, isa, each->reg, each->alias);
        made.operand_count++;
        if (each->flags & BINA_READ || (reads_its_idiom && each != op->operands))
            add_register(made.reads, &made.read_count, MAX_READS, number);
        if (each->flags & BINA_WRITE) add_register(made.writes, &made.write_count, MAX_WRITES, number);
    }
    for (int i = made.read_count; i < MAX_READS; i++) made.reads[i] = NO_INPUT;
    for (int i = made.write_count; i < MAX_WRITES; i++) made.writes[i] = NO_OUTPUT;
    return made;
}

void count_mix(mica *owner, const instruction *insn, uint64_t runs, row *into) {
    into->instructions += runs;
    for (uint64_t left = insn->groups; left; left &= left - 1) into->groups[__builtin_ctzll(left)] += runs;
    if (insn->groups >> UNMATCHED)
        map_at(&owner->unmatched, (uintptr_t)insn->category)->pointer = (void *)insn->category;
}
