/* The decoder against Zydis alone, and its operand data against the processor: random instructions are run on random
 * states, and must read and write no more than they claim. */
#include "unit.h"

#include "arch-x86_64/x86.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

enum { LONGEST = 15, CANDIDATES = 400000, RUNS_PER_MNEMONIC = 24, MEMORY = 1024, RET = 0xc3 };

typedef struct machine {
    uint64_t general[16], flags, unused[3];
    uint64_t vectors[16][4];
    alignas(64) uint8_t memory[MEMORY];
} machine;

machine under_test;
uint8_t *code_under_test;
void run_code();

__asm__(".text\n"
        "run_code:\n"
        ".irp r, rbx, rbp, r12, r13, r14, r15\n push %\\r\n .endr\n"
        ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n vmovdqu under_test+160+32*\\n(%rip), %ymm\\n\n .endr\n"
        "push under_test+128(%rip)\n popf\n"
        ".set at, 0\n .irp r, rax,rcx,rdx,rbx,none,rbp,rsi,rdi,r8,r9,r10,r11,r12,r13,r14,r15\n"
        ".ifnc \\r, none\n mov under_test+at(%rip), %\\r\n .endif\n .set at, at + 8\n .endr\n"
        "call *code_under_test(%rip)\n"
        ".set at, 0\n .irp r, rax,rcx,rdx,rbx,none,rbp,rsi,rdi,r8,r9,r10,r11,r12,r13,r14,r15\n"
        ".ifnc \\r, none\n mov %\\r, under_test+at(%rip)\n .endif\n .set at, at + 8\n .endr\n"
        "pushf\n pop under_test+128(%rip)\n"
        ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n vmovdqu %ymm\\n, under_test+160+32*\\n(%rip)\n .endr\n"
        ".irp r, r15, r14, r13, r12, rbp, rbx\n pop %\\r\n .endr\n"
        "vzeroupper\n ret\n");

static const uint64_t flag_bits[] = {1 << 0, 1 << 2, 1 << 4, 1 << 6, 1 << 7, 1 << 11};
static sigjmp_buf on_fault;

static void random_instruction(uint64_t *seed, uint8_t bytes[2 * LONGEST]) {
    static const char *const starts[] = {"",         "\x48",     "\x66",         "\xf3",         "\x0f",
                                         "\x48\x0f", "\x66\x0f", "\xf2\x0f",     "\xf3\x0f",     "\x66\x0f\x38",
                                         "\xc5",     "\xc4\xe2", "\x66\x0f\x3a", "\xf3\x0f\x38", "\xc4\xe3",
                                         "\x62\xf1", "\x62\xf2"};
    for (int i = 0; i < 2 * LONGEST; i++) bytes[i] = next_random(seed) % 8 ? (uint8_t)next_random(seed) : 0;
    const char *start = starts[next_random(seed) % (sizeof starts / sizeof *starts)];
    for (size_t i = 0; start[i]; i++) bytes[i] = (uint8_t)start[i];
}

static bool same_operand(const bina_operand *a, const bina_operand *b) {
    return !memcmp(a, b, offsetof(bina_operand, index_alias) + sizeof a->index_alias) && a->value == b->value;
}

/* With no bytes to spare after an instruction, the decoder does without its memo. */
static void the_memo_agrees_with_zydis(void **state) {
    uint64_t seed = 1;
    for (int i = 0; i < CANDIDATES; i++) {
        uint8_t bytes[2 * LONGEST];
        bina_op fast, plain;
        arch_step step;
        random_instruction(&seed, bytes);
        arch_x86_64.step(bytes, sizeof bytes, 0x1000, &step);
        bool valid = arch_x86_64.decode(bytes, sizeof bytes, 0x1000, &fast);
        assert_int_equal(arch_x86_64.decode(bytes, valid ? fast.size : LONGEST - 1, 0x1000, &plain), valid);
        assert_true(step.size == plain.size && step.flow == plain.flow && step.mnemonic == plain.mnemonic);
        assert_true(fast.reads == plain.reads && fast.writes == plain.writes && fast.kills == plain.kills);
        assert_true(fast.flags == plain.flags && fast.operand_count == plain.operand_count);
        for (int k = 0; k < plain.operand_count; k++) {
            const bina_operand *operand = &plain.operands[k];
            assert_true(same_operand(&fast.operands[k], operand));
            if (operand->kind == BINA_TARGET || operand->flags & BINA_PC_RELATIVE)
                assert_int_equal(step.target, operand->value);
        }
    }
}

static bool is_safe(const bina_op *op) {
    bina_regs followed = (X86_GENERAL & ~BINA_REG(RSP)) | (bina_regs)0xffff << ZMM0 | X86_FLAGS;
    bina_regs direction = op->class_ == BINA_CLASS_STRING ? BINA_REG(OTHER_STATE) : 0;
    bool harmless = op->class_ != BINA_CLASS_OTHER || op->mnemonic == ZYDIS_MNEMONIC_VZEROALL ||
                    op->mnemonic == ZYDIS_MNEMONIC_LAHF || op->mnemonic == ZYDIS_MNEMONIC_SAHF ||
                    op->mnemonic == ZYDIS_MNEMONIC_CMC;
    if (op->flow != BINA_FLOW_NEXT || op->encoding > BINA_VEX || !harmless || op->class_ == BINA_CLASS_SYSTEM ||
        op->class_ == BINA_CLASS_BRANCH || (op->reads | op->writes) & ~followed & ~direction)
        return false;
    for (const bina_operand *each = op->operands; each < op->operands + op->operand_count; each++) {
        if (each->kind != BINA_MEMORY) continue;
        bool by_bit = op->class_ == BINA_CLASS_BITS && op->operands[1].kind == BINA_REGISTER; /* reaches anywhere */
        if (each->base >= ZMM0 || each->index != BINA_NO_REG || each->segment || op->displacement_size > 1 || by_bit ||
            ZydisRegisterGetClass(each->base_alias) != ZYDIS_REGCLASS_GPR64)
            return false;
    }
    return true;
}

static void randomize(machine *state, const bina_op *op, uint64_t *seed) {
    for (size_t i = 0; i < sizeof *state / 8; i++) ((uint64_t *)state)[i] = next_random(seed);
    for (int i = 0; i < 16; i++)
        if (next_random(seed) % 4 == 0) state->general[i] = 0;
    state->flags &= 0x8d5;
    if (op->flags & BINA_OP_REPEATED) state->general[RCX] %= 3;
    for (const bina_operand *each = op->operands; each < op->operands + op->operand_count; each++)
        if (each->kind == BINA_MEMORY)
            state->general[each->base] =
                (uintptr_t)under_test.memory + MEMORY / 2 - each->value + each->base % 2 * 128L;
}

static void leave_fault(int signal) { siglongjmp(on_fault, 1); }

static bool execute(const machine *before, machine *after) {
    under_test = *before;
    if (sigsetjmp(on_fault, 1)) return false;
    run_code();
    *after = under_test;
    return true;
}

static bool differs(const machine *a, const machine *b, bina_reg reg, size_t vector_bytes) {
    if (reg < ZMM0) return a->general[reg] != b->general[reg];
    if (reg < K0) return memcmp(a->vectors[reg - ZMM0], b->vectors[reg - ZMM0], vector_bytes) != 0;
    return (a->flags ^ b->flags) & flag_bits[reg - CF];
}

static void flip(machine *state, bina_reg reg) {
    if (reg < ZMM0) state->general[reg] = ~state->general[reg];
    for (int i = 0; i < 4 && reg >= ZMM0 && reg < K0; i++) state->vectors[reg - ZMM0][i] ^= UINT64_MAX;
    if (reg >= CF) state->flags ^= flag_bits[reg - CF];
}

static bool is_tested(int reg) { return reg != RSP && (reg < ZMM0 + 16 || (reg >= CF && reg <= OF)); }

static void expect(bool holds, const bina_op *op, const char *what, int reg) {
    char text[128];
    if (holds) return;
    arch_x86_64.print(code_under_test, op->size, 0, BINA_ATT, text, sizeof text);
    fail_msg("%s: %s %s", text, what, reg < BINA_REG_COUNT ? x86_reg_name((bina_reg)reg) : "memory");
}

static void check_writes(const bina_op *op, const machine *before, const machine *after) {
    machine allowed = *before;
    for (int reg = 0; reg < BINA_REG_COUNT; reg++)
        if (is_tested(reg)) expect(op->writes & BINA_REG(reg) || !differs(before, after, reg, 32), op, "writes", reg);
    for (const bina_operand *each = op->operands; each < op->operands + op->operand_count; each++) {
        if (each->kind != BINA_MEMORY || !(each->flags & BINA_WRITE)) continue;
        size_t at = before->general[each->base] + each->value - (uintptr_t)under_test.memory;
        memcpy(allowed.memory + at, after->memory + at, (size_t)each->size * (op->flags & BINA_OP_REPEATED ? 2 : 1));
    }
    expect(!memcmp(allowed.memory, after->memory, MEMORY), op, "writes", BINA_NO_REG);
}

/* A register that is not read changes nothing else, and if it is killed, not itself either. */
static void check_reads(const bina_op *op, uint64_t undefined, const machine *before, const machine *after) {
    for (int reg = 0; reg < BINA_REG_COUNT; reg++) {
        machine changed = *before, result;
        if (!is_tested(reg) || op->reads & BINA_REG(reg)) continue;
        flip(&changed, reg);
        if (!execute(&changed, &result)) return expect(false, op, "faults by", reg);
        for (int other = 0; other < BINA_REG_COUNT; other++) {
            bool free = other >= CF && other <= OF && undefined & flag_bits[other - CF];
            if (!is_tested(other) || free || (other == reg && !(op->kills & BINA_REG(reg)))) continue;
            expect(!differs(after, &result, other, op->encoding == BINA_LEGACY ? 16 : 32), op, "reads", reg);
        }
        expect(!memcmp(after->memory, result.memory, MEMORY), op, "reads", reg);
    }
}

static void instructions_read_and_write_what_they_claim(void **state) {
    static unsigned runs[ZYDIS_MNEMONIC_MAX_VALUE + 1];
    if (!__builtin_cpu_supports("avx")) skip();
    code_under_test = mmap(nullptr, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(code_under_test != MAP_FAILED);
    for (const int *each = (int[]){SIGILL, SIGFPE, SIGSEGV, SIGBUS, 0}; *each; each++)
        sigaction(*each, &(struct sigaction){.sa_handler = leave_fault}, nullptr);
    uint64_t seed = 2;
    unsigned mnemonics = 0;
    for (int i = 0; i < 2 * CANDIDATES; i++) {
        uint8_t bytes[2 * LONGEST];
        bina_op op;
        x86_insn plain;
        machine before, after;
        random_instruction(&seed, bytes);
        if (!arch_x86_64.decode(bytes, sizeof bytes, 0, &op) || runs[op.mnemonic] == RUNS_PER_MNEMONIC || !is_safe(&op))
            continue;
        mnemonics += !runs[op.mnemonic]++;
        memcpy(code_under_test, bytes, op.size);
        code_under_test[op.size] = RET;
        randomize(&before, &op, &seed);
        if (!execute(&before, &after)) continue;
        x86_read(bytes, sizeof bytes, &plain);
        check_writes(&op, &before, &after);
        check_reads(&op, plain.insn.cpu_flags ? plain.insn.cpu_flags->undefined : 0, &before, &after);
    }
    assert_true(mnemonics > 600);
}

int main() {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_memo_agrees_with_zydis),
                                       cmocka_unit_test(instructions_read_and_write_what_they_claim)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
