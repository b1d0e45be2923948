/* The probes that take values: records, and calls of a user's function. */
#include "elf/image.h"
#include "patch/codegen.h"
#include "patch/digest.h"
#include "patch/frames.h"
#include "patch/plan.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

static bool register_value(bina_plan *plan, uint64_t reg, probe_value *out) {
    const bina_isa *isa = plan->binary->isa;
    const bina_regs classes[] = {isa->general, isa->vector, isa->mask};
    const value_kind kinds[] = {VALUE_REGISTER, VALUE_VECTOR, VALUE_MASK};
    for (size_t i = 0; i < LENGTH(classes); i++) {
        if (!(classes[i] & BINA_REG(reg))) continue;
        out->kind = kinds[i];
        out->base = (uint8_t)__builtin_popcountll(classes[i] & (BINA_REG(reg) - 1));
        return true;
    }
    return plan_fail(plan, "a probe can take general, vector and mask registers, and the flags as one value");
}

static const bina_operand *memory_operand(const bina_op *op, uint64_t nth) {
    for (unsigned i = 0; i < op->operand_count; i++)
        if (op->operands[i].kind == BINA_MEMORY && nth-- == 0) return &op->operands[i];
    return nullptr;
}

static bool instruction_value(bina_plan *plan, bina_point at, bina_value value, probe_value *out) {
    const codegen *target = codegen_of(plan->binary);
    if (at.kind != BINA_AT_BEFORE || at.index >= graph_of(at.function)->insn_count)
        return plan_fail(plan, "an address, a size, a target or an outcome is known only before an instruction");
    bina_op op;
    bina_decode_at(plan->binary, graph_of(at.function)->insns[at.index].address, &op);
    const bina_operand *operand = memory_operand(&op, value.operand);
    const char *lack = nullptr;
    if (value.kind == BINA_VALUE_TAKEN) {
        *out = (probe_value){VALUE_TAKEN, target->condition(&op, bina_bytes(plan->binary, op.address, &(size_t){}))};
        if (op.flow != BINA_FLOW_BRANCH || out->base == ALWAYS) lack = "is no conditional branch";
    } else if (value.kind == BINA_VALUE_TARGET) {
        if (op.flow != BINA_FLOW_CALL_INDIRECT && op.flow != BINA_FLOW_JUMP_INDIRECT)
            lack = "is no indirect call or jump";
        else if (op.operands[0].kind == BINA_REGISTER)
            register_value(plan, op.operands[0].reg, out);
        else
            *out = target->address(&op.operands[0], VALUE_CONTENTS);
    } else if (!operand) {
        lack = "has no such memory operand";
    } else if (value.kind == BINA_VALUE_SIZE) {
        out->constant = operand->size;
    } else {
        *out = target->address(operand, VALUE_ADDRESS);
    }
    return !lack || plan_fail(plan, "the instruction at 0x%" PRIx64 " %s", op.address, lack);
}

/* Where a probe at the point runs, for the unwind tables. */
static uint64_t address_of_point(const bina_cfg *cfg, bina_point at) {
    switch (at.kind) {
    case BINA_AT_BEFORE: return cfg->insns[at.index].address;
    case BINA_AT_AFTER: return cfg->insns[at.index].address + cfg->insns[at.index].size;
    case BINA_AT_BLOCK: return cfg->blocks[at.index].address;
    case BINA_AT_EDGE: return cfg->blocks[cfg->edges[at.index].to].address;
    default: return cfg->blocks[cfg->loops[at.index].header].address;
    }
}

static bool caller_value(bina_plan *plan, bina_point at, probe_value *out) {
    const image *file = image_of(plan->binary);
    uint64_t column = file->arch->dwarf_stack_pointer;
    int64_t offset = file->arch->entry_frame_size;
    if (at.kind != BINA_AT_ENTRY && at.kind != BINA_AT_EXIT) {
        uint32_t probes = plan->probes.count;
        bool exists = plan_at_point(plan, at, PROBE_COUNT, 0);
        plan->probes.count = probes;
        if (!exists) return false;
        if (!frame_address_at(file, address_of_point(graph_of(at.function), at), &column, &offset))
            return plan_fail(plan, "%s has no unwind rule that gives its caller there", at.function->name);
    }
    *out = (probe_value){VALUE_CONTENTS, codegen_of(plan->binary)->register_of_column(column), NO_REGISTER,
                         .constant = (uint64_t)(offset - file->arch->entry_frame_size)};
    return true;
}

static bool resolve_value(bina_plan *plan, bina_point at, bina_value value, probe_value *out) {
    switch (value.kind) {
    case BINA_VALUE_CONSTANT: out->constant = value.operand; return true;
    case BINA_VALUE_TIME: out->kind = VALUE_TIME; return true;
    case BINA_VALUE_THREAD: out->kind = VALUE_THREAD; return true;
    case BINA_VALUE_STORAGE: out->kind = VALUE_STORAGE; return true;
    case BINA_VALUE_VERSION: out->kind = VALUE_VERSION; return true;
    default: break;
    }
    if (at.kind > BINA_AT_EXIT || !at.function)
        return plan_fail(plan, "outside a function a probe can take constants, the time, the thread and its storage");
    switch (value.kind) {
    case BINA_VALUE_REGISTER: return register_value(plan, value.operand, out);
    case BINA_VALUE_STATIC:
        *out = (probe_value){VALUE_ADDRESS, LOAD_BIAS, NO_REGISTER, .constant = value.operand};
        return true;
    case BINA_VALUE_MACHINE: out->kind = VALUE_MACHINE; return true;
    case BINA_VALUE_COUNTDOWN:
        *out = (probe_value){VALUE_COUNTDOWN, .constant = value.operand};
        return value.operand < plan->counter_count || plan_fail(plan, "a countdown needs a counter that was reserved");
    case BINA_VALUE_FLAGS: out->kind = VALUE_FLAGS; return true;
    case BINA_VALUE_CALLER: return caller_value(plan, at, out);
    default: return instruction_value(plan, at, value, out);
    }
}

bool plan_values(bina_plan *plan, bina_point at, const bina_value *values, unsigned count, probe_detail *detail) {
    detail->first = plan->values.count;
    detail->count = count;
    for (unsigned i = 0; i < count; i++) {
        probe_value value = {VALUE_CONSTANT};
        if (!resolve_value(plan, at, values[i], &value)) return false;
        PUSH(&plan->memory, plan->values, value);
    }
    return true;
}

bool plan_record(bina_plan *plan, bina_point at, probe_detail detail, const bina_value *values, unsigned count) {
    if (count > BINA_MAX_VALUES) return plan_fail(plan, "a record holds at most %d values", BINA_MAX_VALUES);
    for (unsigned i = 0; i < count; i++)
        if (values[i].kind >= BINA_VALUE_STORAGE)
            return plan_fail(plan, "only a call can take storage, the version, the machine or a countdown");
    plan->wants.records = true;
    return plan_values(plan, at, values, count, &detail) &&
           plan_at_point(plan, at, PROBE_RECORD, plan_detail(plan, detail));
}

typedef struct {
    bina_point at;
    const bina_value *values;
    unsigned count;
    uint32_t tag;
    const char *library, *name;
} request;

static bool add_record(bina_plan *plan, void *data) {
    const request *r = data;
    return plan_record(plan, r->at, (probe_detail){.site_kind = BINA_SITE_RECORD, .tag = r->tag}, r->values, r->count);
}

bool bina_record(bina_plan *plan, bina_point at, uint32_t tag, const bina_value *values, unsigned count) {
    return plan_try(plan, add_record, &(request){.at = at, .values = values, .count = count, .tag = tag});
}

/* Finds an exported function, and notes what the library needs from outside. */
static uint64_t read_exports(bina_plan *plan, const elf_file *file, const char *name, probe_library *library) {
    const Elf64_Shdr *table = elf_section_named(file, ".dynsym");
    const Elf64_Sym *symbols = table ? (const Elf64_Sym *)elf_section_bytes(file, table) : nullptr;
    uint64_t found = 0;
    for (size_t i = 1; symbols && i < table->sh_size / sizeof *symbols; i++) {
        const char *text = elf_strptr(file->elf, table->sh_link, symbols[i].st_name);
        if (!text) continue;
        if (symbols[i].st_shndx != SHN_UNDEF) {
            if (ELF64_ST_TYPE(symbols[i].st_info) == STT_FUNC && !strcmp(text, name)) found = symbols[i].st_value;
        } else if (ELF64_ST_BIND(symbols[i].st_info) != STB_WEAK && !library->needs) {
            library->needs = arena_format(&plan->memory, "%s", text);
        }
    }
    return found;
}

static bool find_function(bina_plan *plan, const request *r, probe_detail *detail) {
    char path[PATH_MAX];
    if (!realpath(r->library, path)) return plan_fail(plan, "%s: %s", r->library, strerror(errno));
    uint64_t hash = digest_text(path, 0) | 1;
    while (detail->tag < plan->libraries.count && plan->libraries.at[detail->tag].hash != hash) detail->tag++;
    if (detail->tag == MAX_LIBRARIES) return plan_fail(plan, "probes can come from at most %d files", MAX_LIBRARIES);
    if (detail->tag == plan->libraries.count)
        PUSH(&plan->memory, plan->libraries, (probe_library){arena_format(&plan->memory, "%s", path), hash});
    elf_file file = {};
    if (elf_file_open(&file, path, &plan->error))
        detail->function = read_exports(plan, &file, r->name, &plan->libraries.at[detail->tag]);
    elf_file_close(&file);
    return detail->function ||
           plan_fail(plan, "%s exports no function %s; build it with -shared -fPIC", r->library, r->name);
}

static bool add_call(bina_plan *plan, void *data) {
    const request *r = data;
    probe_detail detail = {};
    if (r->count > BINA_MAX_CALL_VALUES) return plan_fail(plan, "a call takes at most %d values", BINA_MAX_CALL_VALUES);
    if (!find_function(plan, r, &detail) || !plan_values(plan, r->at, r->values, r->count, &detail)) return false;
    plan->wants.calls = true;
    if (r->at.kind <= BINA_AT_EXIT) return plan_at_point(plan, r->at, PROBE_CALL, plan_detail(plan, detail));
    if (plan->life_calls.count == MAX_LIFE_CALLS)
        return plan_fail(plan, "at most %d calls can go at the start or end of threads and programs", MAX_LIFE_CALLS);
    detail.event = (uint8_t)(LIFE_THREAD_START + r->at.kind - BINA_AT_THREAD_START);
    PUSH(&plan->memory, plan->life_calls, plan_detail(plan, detail));
    return true;
}

bool bina_call_function(bina_plan *plan, bina_point at, const char *library, const char *name, const bina_value *values,
                        unsigned count) {
    return plan_try(plan, add_call, &(request){at, values, count, .library = library, .name = name});
}

call_description describe_call(const bina_plan *plan, const probe_detail *detail) {
    call_description call = {.library = plan->libraries.at[detail->tag].hash,
                             .function = detail->function,
                             .count = (uint8_t)detail->count,
                             .event = detail->event};
    for (uint32_t i = 0; i < detail->count; i++) call.arguments[i] = plan->values.at[detail->first + i];
    return call;
}
