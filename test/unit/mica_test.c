/* MICA's analyses against a vector that MICA itself gave, and against their definitions on random streams. */
#include "unit.h"

#include "mica/mica.h"

#include <stdlib.h>
#include <string.h>

enum { LENGTH = 10000, NAMES = 16, IDS = 8, BLOCKS = 1100, BASE = 0x10000000 };

typedef struct sample {
    instruction insn;
    memory_access access; /* without flags if there is none */
    branch branch;
} sample;

static sample stream[LENGTH];
static const settings usual = {~0U, 6, 12, {32, 64, 128, 256}};

static instruction with_registers(unsigned reads, unsigned writes, const uint16_t *numbers) {
    instruction made = {.read_count = (uint8_t)reads, .write_count = (uint8_t)writes, .operand_count = 2};
    for (unsigned i = 0; i < MAX_READS; i++) made.reads[i] = i < reads ? numbers[i] : NO_INPUT;
    for (unsigned i = 0; i < MAX_WRITES; i++) made.writes[i] = i < writes ? numbers[reads + i] : NO_OUTPUT;
    return made;
}

static row analyse(const settings *with) {
    static stretch part;
    struct ilp *ilp = ilp_new(with);
    struct ppm *ppm = ppm_new();
    struct registers *registers = registers_new();
    struct memory *memory = memory_new(with);
    static instruction insns[LENGTH];
    static piece pieces[LENGTH];
    piece *next = pieces;
    for (int i = 0, end; i < LENGTH; next++) {
        end = i + 1 + i * i % 151 < LENGTH ? i + 1 + i * i % 151 : LENGTH;
        *next = (piece){&insns[i], (uint32_t)(end - i), 1};
        for (; i < end; i++) {
            insns[i] = stream[i].insn;
            insns[i].accesses = stream[i].access.flags != 0;
            if (insns[i].accesses) part.accesses[part.access_count++] = stream[i].access;
            part.branches[part.branch_count++] = stream[i].branch;
        }
        part.steps[part.step_count++] = (step){next, (uint32_t)part.access_count};
        ilp_run(ilp, &part), ppm_run(ppm, &part), registers_run(registers, &part), memory_run(memory, &part);
        part.step_count = part.access_count = part.branch_count = 0;
    }
    row found = {};
    map ever[4] = {{}};
    ilp_finish(ilp, &found), ppm_finish(ppm, &found), registers_finish(registers, &found);
    for (const piece *each = pieces; each < next; each++) registers_count(each, &found);
    memory_finish(memory, &found, ever);
    ilp_free(ilp), ppm_free(ppm), registers_free(registers), memory_free(memory);
    for (int i = 0; i < 4; i++) map_free(&ever[i]);
    return found;
}

#define ASSERT_COLUMNS(field, ...) assert_memory_equal(&(field), ((uint64_t[]){__VA_ARGS__}), sizeof(field))

static void the_published_vector_matches(void **state) {
    uint32_t x = 1;
    for (uint32_t i = 0; i < LENGTH; i++) {
        x = 1664525 * x + 1013904223;
        unsigned k = x >> 22 & 3;
        stream[i] = (sample){with_registers(1, 1, (uint16_t[]){x >> 28, x >> 24 & 15}),
                             {BASE + 4 * (x >> 8 & 0x3fff), i & 1, 8, k < 2 ? 1 << k : 0},
                             {i & 1, i & 1 ? i % 7 != 0 : k != 0}};
    }
    row found = analyse(&usual);
    ASSERT_COLUMNS(found.cycles, 969, 779, 666, 604);
    ASSERT_COLUMNS(found.ppm, 2009, 2017, 2037, 2029, 2079, 1532, 2222, 1585, 1913, 1755, 2075, 2269, 10000, 3338,
                   2000);
    ASSERT_COLUMNS(found.reg, 20000, 9993, 9985, 10000, 594, 1196, 2304, 4034, 6440, 8736, 9807);
    ASSERT_COLUMNS(found.strides, 2560, 0, 1, 6, 44, 314, 1920, 2558, 0, 0, 6, 46, 313, 1920, 2559, 2434, 0, 1, 7, 51,
                   327, 1855, 2432, 0, 1, 4, 48, 326, 1843, 2433);
    ASSERT_COLUMNS(found.stack, 2732, 962, 8, 9, 12, 21, 59, 76, 151, 286, 542, 606, 0, 0, 0, 0, 0, 0, 0, 0, 0);
}

static void randomize(uint64_t seed) {
    for (int i = 0; i < LENGTH; i++) {
        uint16_t numbers[MAX_READS + MAX_WRITES];
        uint64_t first = next_random(&seed), bits = next_random(&seed);
        for (unsigned k = 0; k < MAX_READS + MAX_WRITES; k++)
            numbers[k] = (first + k * (1 + 2 * (first >> 62))) % NAMES;
        uint32_t id = bits % IDS;
        stream[i] =
            (sample){with_registers((bits >> 8) % 6, (bits >> 16) % 4, numbers),
                     {BASE + next_random(&seed) % (1 << (bits >> 60)), id, 1 << (bits >> 24) % 7, (bits >> 32) % 4},
                     {id, next_random(&seed) % (2 + 100 * (id % 3)) != 0}};
    }
}

static uint64_t most(uint64_t a, uint64_t b) { return a > b ? a : b; }
static uint64_t first_block(const memory_access *of) { return (of->address - BASE) / 64; }
static uint64_t last_block(const memory_access *of) { return (of->address - BASE + of->size - 1) / 64; }

static uint64_t naive_cycles(unsigned window) {
    static uint64_t queue[LENGTH];
    uint64_t clock = 0, registers[NAMES] = {}, blocks[BLOCKS] = {};
    for (unsigned i = 0, front = 0; i < LENGTH; i++) {
        const sample *each = &stream[i];
        uint64_t time = clock;
        for (int k = 0; k < each->insn.read_count; k++) time = most(time, registers[each->insn.reads[k]]);
        for (uint64_t b = first_block(&each->access); each->access.flags & 1 && b <= last_block(&each->access); b++)
            time = most(time, blocks[b]);
        for (int k = 0; k < each->insn.write_count; k++) registers[each->insn.writes[k]] = time + 1;
        for (uint64_t b = first_block(&each->access); each->access.flags & 2 && b <= last_block(&each->access); b++)
            blocks[b] = time + 1;
        queue[i] = time;
        if (i + 1 - front < window) continue;
        for (clock++; front <= i && queue[front] < clock;) front++;
    }
    return clock;
}

static uint64_t naive_mispredictions(int length, bool own_history, bool own_tables) {
    static int8_t tables[IDS][13][1 << 12];
    uint64_t wrong = 0, histories[IDS] = {};
    memset(tables, own_tables ? -1 : 0, sizeof tables);
    for (const sample *each = stream; each < stream + LENGTH; each++) {
        uint64_t *history = &histories[own_history ? each->branch.id : 0];
        int8_t (*own)[1 << 12] = tables[own_tables ? each->branch.id : 0];
        int order = length, vote = each->branch.taken ? 1 : -1;
        while (order && !own[order][*history % (1U << order)]) order--;
        wrong += (own[order][*history % (1U << order)] > 0) != each->branch.taken;
        for (; order <= length; order++) {
            int8_t *counter = &own[order][*history % (1U << order)];
            if (*counter != 127 * vote) *counter = (int8_t)(*counter + vote ? *counter + vote : vote);
        }
        *history = *history << 1 | each->branch.taken;
    }
    return wrong;
}

static void naive_registers(row *into) {
    uint64_t written[NAMES] = {}, uses[NAMES] = {};
    for (uint64_t now = 1; now <= LENGTH; now++) {
        const instruction *insn = &stream[now - 1].insn;
        into->reg.operands += insn->operand_count;
        for (const uint16_t *reg = insn->reads; reg < insn->reads + insn->read_count; uses[*reg++]++, into->reg.reads++)
            for (int limit = 0; limit < AGES; limit++) into->reg.ages[limit] += now - written[*reg] <= 1U << limit;
        for (const uint16_t *reg = insn->writes; reg < insn->writes + insn->write_count; reg++) {
            into->reg.values += written[*reg] || uses[*reg];
            into->reg.uses += uses[*reg] < 127 ? uses[*reg] : 127;
            written[*reg] = now, uses[*reg] = 0;
        }
    }
}

static void naive_memory(row *into) {
    static const uint64_t limits[] = {0, 8, 64, 512, 4096, 32768, 262144};
    uint64_t last[2][IDS + 1] = {{}};
    bool blocks[BLOCKS] = {}, pages[BLOCKS / 64 + 1] = {};
    for (const sample *each = stream; each < stream + LENGTH; each++) {
        const memory_access *of = &each->access;
        for (int i = 0; i < 4; i++) {
            int kind = i / 2, global = i % 2;
            uint64_t *before = &last[kind][global ? IDS : of->operand];
            if (!(of->flags >> kind & 1)) continue;
            into->strides[kind][0] += global;
            for (int k = 0; k < 7; k++)
                into->strides[kind][1 + 7 * global + k] += (uint64_t)labs((long)(of->address - *before)) <= limits[k];
            *before = of->address + of->size - 1;
        }
        for (uint64_t b = first_block(of); of->flags && b <= last_block(of); b++) {
            into->footprint[0] += !blocks[b], into->footprint[1] += !pages[b / 64];
            blocks[b] = pages[b / 64] = true;
        }
    }
}

static void each_analysis_equals_its_definition(void **state) {
    for (uint64_t seed = 0; seed < 12; seed++) {
        settings with = {~0U, 6, 12, {1 + (uint32_t)seed, 20, 64, 1000}};
        row naive = {};
        randomize(seed);
        row found = analyse(&with);
        for (int i = 0; i < WINDOWS; i++) assert_int_equal(found.cycles[i], naive_cycles(with.windows[i]));
        for (int i = 0; i < 12; i++)
            assert_int_equal(found.ppm.mispredictions[i], naive_mispredictions(4 + i / 4 * 4, i % 2, i % 4 / 2));
        naive_registers(&naive);
        naive_memory(&naive);
        assert_memory_equal(&found.reg, &naive.reg, sizeof naive.reg);
        assert_memory_equal(found.strides, naive.strides, sizeof naive.strides);
        assert_memory_equal(found.footprint, naive.footprint, sizeof naive.footprint);
    }
}

int main() {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_published_vector_matches),
                                       cmocka_unit_test(each_analysis_equals_its_definition)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
