/* Register traffic: operands, how often a value is used, and how old it is when it is read. */
#include "mica.h"

enum { MOST_USES = 127, OLDEST = 1 << (AGES - 1) };

typedef struct register_state {
    uint64_t written; /* by which instruction */
    uint64_t uses;
} register_state;

typedef struct registers {
    register_state of[REGISTER_COUNT];
    uint64_t now, operands, values, uses, reads;
    uint64_t ages[USUAL_READS][OLDEST + 2]; /* one table for each position, so that no count waits for another */
} registers;

registers *registers_new(void) { return zeroed(1, sizeof(registers)); }

static inline void note_read(registers *self, uint64_t *ages, uint16_t reg, uint64_t now) {
    uint64_t age = now - self->of[reg].written;
    ages[age <= OLDEST ? age : OLDEST + 1] += reg != NO_INPUT;
    self->of[reg].uses++;
}

/* Returns the old value's uses; `values` counts it if there was one. */
static inline uint64_t note_write(registers *self, uint16_t reg, uint64_t now, uint64_t *values) {
    register_state old = self->of[reg];
    self->of[reg] = (register_state){now};
    *values += (reg != NO_OUTPUT) & ((old.written | old.uses) != 0);
    return old.uses < MOST_USES ? old.uses : MOST_USES;
}

void registers_run(registers *self, const stretch *part) {
    uint64_t now = self->now, operands = 0, reads = 0, values = 0, uses = 0;
    for (const step *each = part->steps; each < part->steps + part->step_count; each++) {
        const instruction *insn = each->insn;
        now++;
        operands += insn->operand_count;
        reads += insn->read_count;
        for (int i = 0; i < 2; i++) note_read(self, self->ages[i], insn->reads[i], now);
        for (int i = 2; UNLIKELY(i < insn->read_count); i++) note_read(self, self->ages[2], insn->reads[i], now);
        uses += note_write(self, insn->writes[0], now, &values);
        for (int i = 1; UNLIKELY(i < insn->write_count); i++) uses += note_write(self, insn->writes[i], now, &values);
    }
    self->now = now;
    self->operands += operands;
    self->reads += reads;
    self->values += values;
    self->uses += uses;
}

void registers_finish(registers *self, row *into) {
    into->reg.operands = self->operands;
    into->reg.values = self->values;
    into->reg.uses = self->uses;
    into->reg.reads = self->reads;
    self->operands = self->values = self->uses = self->reads = 0;
    for (int table = 0; table < USUAL_READS; table++) {
        for (unsigned age = 0; age <= OLDEST; age++) {
            for (int limit = 0; limit < AGES; limit++)
                into->reg.ages[limit] += age <= 1U << limit ? self->ages[table][age] : 0;
            self->ages[table][age] = 0;
        }
    }
}
