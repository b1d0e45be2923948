/* Looks at every function before any is moved: which can and should move, and which break the usual assumptions. */
#include "base/sorted.h"
#include "patch/rewrite.h"
#include "patch/shape.h"

enum { FLAG_LOOKAHEAD = 8 };

/* Whether the instructions from this one on read a flag before they set it. */
static bool reads_old_flags(const bina_cfg *cfg, uint32_t first) {
    const bina_binary *binary = cfg->function->binary;
    bina_regs old = binary->isa->flags;
    uint64_t address = cfg->insns[first].address;
    for (uint32_t i = first; old && i < first + FLAG_LOOKAHEAD && i < cfg->insn_count; i++) {
        bina_op op;
        if (cfg->insns[i].address != address || !bina_decode_at(binary, address, &op)) break;
        if (op.flags & BINA_OP_SYSCALL) break;
        if (op.reads & old & ~(op.flow == BINA_FLOW_NEXT ? op.writes & ~op.kills : 0)) return true;
        if (op.flow != BINA_FLOW_NEXT) break;
        old &= ~op.writes;
        address += op.size;
    }
    return false;
}

static void find_passed_flags(rewrite *job, const bina_cfg *cfg) {
    function_facts *facts = &job->facts[cfg->function->index];
    if (reads_old_flags(cfg, 0)) facts->passes_flags = true;
    for (const bina_call *call = cfg->calls; call < cfg->calls + cfg->call_count; call++) {
        uint32_t next = call->insn + 1;
        if (call->tail || !call->returns || next == cfg->insn_count || !reads_old_flags(cfg, next)) continue;
        facts->passes_flags = true;
        if (call->callee) job->facts[call->callee->index].passes_flags = true;
    }
}

static const char *find_obstacle(const rewrite *job, const bina_cfg *cfg, function_facts *facts) {
    const bina_binary *binary = &job->file->binary;
    const shape form = shape_of(cfg);
    if (!cfg->block_count) return "it has no instructions";
    if (job->holds_v8 && !frames_find(&job->frames, cfg->function->address))
        return "it is built into V8, which knows its frames by their return addresses";
    if (cfg->function->guessed && looks_like_data(cfg)) return "nothing calls it by name, and it may be data";
    if (form.open || cfg->flags & (BINA_BLOCK_UNREACHED | BINA_BLOCK_OVERLAPS)) facts->runs_in_place = true;
    for (uint32_t i = 0; i < cfg->insn_count; i++) {
        const bina_insn *insn = &cfg->insns[i];
        if (!block_is_moved(&form, insn->block)) continue;
        if (insn->flow == BINA_FLOW_INVALID) return "it has bytes that do not decode";
        bool syscall = insn->size == 2 && job->target->is_syscall(bytes_at(binary, insn->address), insn->size);
        facts->has_syscall |= syscall;
        const char *obstacle = syscall || insn->flow != BINA_FLOW_NEXT ? job->target->obstacle(cfg, i) : nullptr;
        if (obstacle) return obstacle;
    }
    /* An address that is taken and never jumped to here may still be returned to. */
    for (const bina_block *block = cfg->blocks; block < cfg->blocks + cfg->block_count; block++)
        if (block->flags & BINA_BLOCK_LABEL) facts->runs_in_place = true;
    return nullptr;
}

static void find_references(rewrite *job, const bina_cfg *cfg) {
    const bina_binary *binary = &job->file->binary;
    for (const bina_insn *insn = cfg->insns; insn < cfg->insns + cfg->insn_count; insn++) {
        if (insn->flow != BINA_FLOW_NEXT || insn->size <= sizeof(int32_t)) continue;
        arch_step step;
        size_t available;
        const uint8_t *bytes = bina_bytes(binary, insn->address, &available);
        job->file->arch->step(bytes, available, insn->address, &step);
        const bina_section *section = step.target ? bina_section_at(binary, step.target) : nullptr;
        if (section && section->executable && section->bytes)
            job->references[bytes_at(binary, step.target) - job->file->file.bytes] |=
                step.takes_address ? ADDRESS_TAKEN : BYTES_READ;
    }
}

static void survey_function(size_t index, void *data) {
    rewrite *job = data;
    function_facts *facts = &job->facts[index];
    const bina_cfg *cfg = bina_cfg_of(&job->file->binary.functions[index]);
    facts->obstacle = cfg ? find_obstacle(job, cfg, facts) : "there was no memory to analyse it";
    if (cfg) find_references(job, cfg);
    if (cfg && cfg->block_count && job->has_runtime) find_passed_flags(job, cfg);
}

/* What a function that passes flags calls or jumps to may hand them on. */
static void spread_passed_flags(rewrite *job) {
    const bina_binary *binary = &job->file->binary;
    for (bool changed = true; changed;) {
        changed = false;
        for (uint32_t i = 0; i < binary->function_count; i++) {
            const bina_cfg *cfg = graph_of(&binary->functions[i]);
            for (const bina_call *call = cfg->calls; call < cfg->calls + cfg->call_count; call++) {
                function_facts *callee = call->callee ? &job->facts[call->callee->index] : nullptr;
                if (!callee || !call->tail || callee->passes_flags == job->facts[i].passes_flags) continue;
                callee->passes_flags = job->facts[i].passes_flags = changed = true;
            }
        }
    }
}

static void find_inner_targets(rewrite *job, const bina_cfg *cfg) {
    for (const bina_call *call = cfg->calls; call < cfg->calls + cfg->call_count; call++) {
        if (call->kind != BINA_CALL_DIRECT || !call->callee || call->target == call->callee->address) continue;
        const bina_cfg *other = graph_of(call->callee);
        uint32_t block = bina_block_at(other, call->target);
        if (block != BINA_NONE && other->blocks[block].address == call->target &&
            other->blocks[block].flags & BINA_BLOCK_ENTRY)
            continue;
        job->facts[call->callee->index].runs_in_place = true;
        PUSH(&job->memory, job->inner_targets, call->target);
    }
}

static void sort_probes(rewrite *job) {
    const bina_plan *plan = job->plan;
    job->probes = COPY(&job->memory, plan->probes.at, plan->probes.count);
    SORT_BY(job->probes, plan->probes.count, where);
    for (uint32_t i = 0; i < plan->probes.count; i++) {
        function_facts *facts = &job->facts[job->probes[i].where / place_key(1, 0, 0)];
        if (!facts->probe_count++) facts->first_probe = i;
    }
}

void survey(rewrite *job) {
    const bina_binary *binary = &job->file->binary;
    job->facts = NEW(&job->memory, function_facts, binary->function_count);
    job->references = arena_alloc(&job->memory, job->file->file.size, 1);
    job->holds_v8 = bina_function_named(binary, "_ZN2v82V810GetVersionEv");
    sort_probes(job);
    bina_parallel(binary->function_count, survey_function, job);
    spread_passed_flags(job);
    for (uint32_t i = 0; i < binary->function_count; i++) {
        function_facts *facts = &job->facts[i];
        facts->wanted = job->plan->wants.move_all || facts->probe_count;
        facts->moved = !facts->obstacle && (facts->wanted || (facts->has_syscall && job->has_runtime));
        /* A file on its own attaches as soon as it starts. */
        if (job->guards && binary->functions[i].address == binary->entry) facts->moved = !facts->obstacle;
        find_inner_targets(job, graph_of(&binary->functions[i]));
    }
}
