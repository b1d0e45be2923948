/* Register traffic: operands, how often a value is used, and how old it is when it is read. What happens to a value
 * that a piece makes itself is the same in each run; only what crosses into the piece is followed as it runs. */
#include "mica.h"

#include <stdlib.h>

enum { MOST_USES = 127, OLDEST = 1 << (AGES - 1) };

typedef struct incoming_read {
    uint16_t reg, at; /* `at` counts the piece's instructions from 1 */
} incoming_read;

typedef struct last_write {
    uint16_t reg, at;
    uint32_t uses; /* after it, within the piece */
} last_write;

typedef struct register_use {
    incoming_read *reads, *reads_end;
    last_write *writes, *writes_end;
    uint32_t operands, values, uses, read_count, ages[AGES]; /* of each run */
} register_use;

typedef struct register_state {
    uint64_t written; /* by which instruction */
    uint64_t uses;
} register_state;

typedef struct registers {
    register_state of[REGISTER_COUNT];
    uint64_t now, values, uses, ages[OLDEST + 2];
    last_write *own[REGISTER_COUNT]; /* while a piece is summed up */
    pool memory;
} registers;

registers *registers_new() { return zeroed(1, sizeof(registers)); }

static uint64_t capped(uint64_t uses) { return uses < MOST_USES ? uses : MOST_USES; }

static void sum_up_instruction(registers *self, const instruction *insn, uint16_t at, register_use *use) {
    use->operands += insn->operand_count;
    use->read_count += insn->read_count;
    for (const uint16_t *reg = insn->reads; reg < insn->reads + insn->read_count; reg++) {
        last_write *own = self->own[*reg];
        if (!own) *use->reads_end++ = (incoming_read){*reg, at};
        if (own) own->uses++;
        for (int limit = 0; own && limit < AGES; limit++) use->ages[limit] += at - own->at <= 1 << limit;
    }
    for (const uint16_t *reg = insn->writes; reg < insn->writes + insn->write_count; reg++) {
        use->values += self->own[*reg] != nullptr;
        if (!self->own[*reg]) self->own[*reg] = use->writes_end++;
        use->uses += capped(self->own[*reg]->uses);
        *self->own[*reg] = (last_write){*reg, at};
    }
}

static register_use *sum_up(registers *self, const piece *code) {
    size_t reads = 0, writes = 0;
    for (uint32_t i = 0; i < code->count; i++) reads += code->insns[i].read_count, writes += code->insns[i].write_count;
    register_use *use = pool_take(&self->memory, sizeof *use);
    use->reads_end = use->reads = pool_take(&self->memory, reads * sizeof *use->reads);
    use->writes_end = use->writes = pool_take(&self->memory, writes * sizeof *use->writes);
    for (uint32_t i = 0; i < code->count; i++) sum_up_instruction(self, &code->insns[i], (uint16_t)(i + 1), use);
    for (const last_write *each = use->writes; each < use->writes_end; each++) self->own[each->reg] = nullptr;
    return use;
}

void registers_run(registers *self, const stretch *part) {
    uint64_t now = self->now, values = 0, uses = 0;
    for (const step *each = part->steps, *end = each + part->step_count; each < end; each++) {
        if (UNLIKELY(!each->piece->uses)) each->piece->uses = sum_up(self, each->piece);
        const register_use *use = each->piece->uses;
        for (const incoming_read *read = use->reads; read < use->reads_end; read++) {
            uint64_t age = now + read->at - self->of[read->reg].written;
            self->ages[age <= OLDEST ? age : OLDEST + 1]++;
            self->of[read->reg].uses++;
        }
        for (const last_write *write = use->writes; write < use->writes_end; write++) {
            register_state *state = &self->of[write->reg];
            values += (state->written | state->uses) != 0;
            uses += capped(state->uses);
            *state = (register_state){now + write->at, write->uses};
        }
        now += each->piece->count;
    }
    self->now = now;
    self->values += values;
    self->uses += uses;
}

void registers_count(const piece *ran, row *into) {
    if (!ran->uses) return;
    into->reg.operands += ran->runs * ran->uses->operands;
    into->reg.values += ran->runs * ran->uses->values;
    into->reg.uses += ran->runs * ran->uses->uses;
    into->reg.reads += ran->runs * ran->uses->read_count;
    for (int limit = 0; limit < AGES; limit++) into->reg.ages[limit] += ran->runs * ran->uses->ages[limit];
}

void registers_finish(registers *self, row *into) {
    into->reg.values += self->values;
    into->reg.uses += self->uses;
    self->values = self->uses = 0;
    for (unsigned age = 0; age <= OLDEST; age++) {
        for (int limit = 0; limit < AGES; limit++) into->reg.ages[limit] += age <= 1U << limit ? self->ages[age] : 0;
        self->ages[age] = 0;
    }
}

void registers_free(registers *self) {
    pool_free(&self->memory);
    free(self);
}
