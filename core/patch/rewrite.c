/* Drives a rewrite, and fills in the manifest and the settings of an embedded runtime. */
#include "patch/rewrite.h"

#include "base/error.h"
#include "base/sorted.h"
#include "patch/digest.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/xattr.h>

static bool has_text_relocations(const rewrite *job) {
    size_t count;
    for (const Elf64_Dyn *entry = dynamic_entries(job, &count); count--; entry++)
        if (entry->d_tag == DT_TEXTREL || (entry->d_tag == DT_FLAGS && entry->d_un.d_val & DF_TEXTREL)) return true;
    return false;
}

/* A segment of variables alone takes no bytes, and its offset may lie past the end. */
static bool tables_lie_within(const elf_file *file) {
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)file->bytes;
    if (header->e_phoff > file->size || header->e_phoff % 8 || header->e_phentsize != sizeof(Elf64_Phdr) ||
        header->e_phnum > (file->size - header->e_phoff) / sizeof(Elf64_Phdr))
        return false;
    if (header->e_shoff > file->size || header->e_shoff % 8 ||
        header->e_shnum > (file->size - header->e_shoff) / sizeof(Elf64_Shdr))
        return false;
    const Elf64_Phdr *segments = (const Elf64_Phdr *)(file->bytes + header->e_phoff);
    for (const Elf64_Phdr *s = segments; s < segments + header->e_phnum; s++)
        if (s->p_filesz && (s->p_offset > file->size || s->p_filesz > file->size - s->p_offset)) return false;
    return true;
}

const char *refusal(const elf_file *file, bool in_run) {
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)file->bytes;
    const arch *machine = arch_for_machine(header->e_machine);
    struct stat status;
    if (!machine || !machine->codegen) return "it is for a processor whose programs bina cannot run";
    if (header->e_type != ET_EXEC && header->e_type != ET_DYN) return "it is not linked yet";
    if (!tables_lie_within(file)) return "its headers are damaged";
    if (!fstat(file->fd, &status) && status.st_mode & (S_ISUID | S_ISGID))
        return "it is setuid or setgid, and a copy would not have its rights";
    if (fgetxattr(file->fd, "security.capability", nullptr, 0) > 0) return "it has capabilities, and a copy would not";
    if (elf_section_named(file, ".go.buildinfo") || elf_section_named(file, ".note.go.buildid") ||
        elf_section_named(file, ".gopclntab"))
        return "it is a Go program, whose runtime reads its own code by address";
    const Elf64_Shdr *loader = elf_section_named(file, ".interp");
    const uint8_t *name = loader ? elf_section_bytes(file, loader) : nullptr;
    if (in_run && name && !memmem(name, loader->sh_size, "/ld-linux", strlen("/ld-linux")))
        return "its loader is not glibc's; `bina -m instrument` can still rewrite it";
    if (elf_section_named(file, MANIFEST_SECTION)) return "bina has rewritten it already; use the original";
    return nullptr;
}

uint32_t add_site(rewrite *job, stored_site site, const bina_cfg *cfg, uint32_t insn) {
    site.address = (uint32_t)(cfg->insns[insn].address - job->manifest.low);
    const bina_block *block = &cfg->blocks[cfg->insns[insn].block];
    site.block = (uint32_t)(block->address - job->manifest.low);
    site.loop = block->loop == BINA_NONE
                    ? BINA_NONE
                    : (uint32_t)(cfg->blocks[cfg->loops[block->loop].header].address - job->manifest.low);
    site.function = (uint32_t)(cfg->function->address - job->manifest.low);
    return (uint32_t)(BUFFER_ADD(&job->tables[TABLE_SITES], site) / sizeof site);
}

size_t add_call_description(rewrite *job, const probe_detail *detail) {
    buffer *data = &job->out.areas[AREA_DATA];
    size_t at = buffer_align(data, 8);
    call_description call = describe_call(job->plan, detail);
    call.path = (int32_t)(job->library_paths[detail->tag] - at);
    BUFFER_ADD(data, call);
    output_fix(&job->out, AREA_DATA, at + offsetof(call_description, address), FIX_64, (location){AREA_DATA, at});
    for (size_t i = 0; i < call.count; i++) {
        size_t field =
            offsetof(call_description, arguments) + i * sizeof(probe_value) + offsetof(probe_value, constant);
        if (call.arguments[i].kind == VALUE_COUNTDOWN)
            output_fix(&job->out, AREA_DATA, at + field, FIX_64, (location){AREA_IDS, 0});
    }
    return at;
}

static size_t add_text(buffer *to, const char *text) { return buffer_add(to, text, strlen(text) + 1); }

static const char *absolute(rewrite *job, const char *path) {
    char folder[PATH_MAX];
    return arena_format(&job->memory, "%s%s%s", path[0] != '/' && realpath(".", folder) ? folder : "",
                        path[0] != '/' ? "/" : "", path);
}

/* The analysis goes by sections, and the loader by segments. */
static bool code_is_loaded(const rewrite *job) {
    const bina_binary *binary = &job->file->binary;
    for (const bina_section *s = binary->sections; s < binary->sections + binary->section_count; s++) {
        if (!s->executable || !s->bytes || !s->size) continue;
        const uint8_t *loaded = loaded_bytes(job, s->address, s->size);
        if (!loaded || loaded - job->bytes.at != s->bytes - job->file->file.bytes) return false;
    }
    return true;
}

static bool check(rewrite *job) {
    const bina_binary *binary = &job->file->binary;
    const char *cause =
        has_text_relocations(job) ? "the loader changes its code (TEXTREL); build it with -fPIC" : nullptr;
    if (!code_is_loaded(job)) cause = "its sections and segments disagree";
    if (cause) return fail(job->error, "%s cannot be rewritten: %s", binary->path, cause);
    bool stock_libc = job->guards && (binary->interpreter || binary->kind == BINA_LIBRARY);
    for (uint32_t i = 0; stock_libc && i < job->plan->life_calls.count; i++) {
        uint8_t event = job->plan->details.at[job->plan->life_calls.at[i]].event;
        if (event == LIFE_THREAD_END || event == LIFE_PROGRAM_END)
            return fail(job->error, "%s does not see threads end when it runs on its own; use a run", binary->path);
    }
    for (uint32_t i = 0; job->embeds_runtime && i < job->plan->libraries.count; i++) {
        const probe_library *library = &job->plan->libraries.at[i];
        if (library->needs)
            return fail(job->error, "%s needs %s, but in %s a probe can use no other library; build it with -nostdlib",
                        library->path, library->needs,
                        job->guards ? "a file that runs on its own" : "a static program");
    }
    return true;
}

static void begin(rewrite *job) {
    const bina_plan *plan = job->plan;
    const bina_binary *binary = plan->binary;
    bool alone = job->options->module;
    job->has_runtime = !alone || plan->counter_count || plan->wants.records || plan->wants.calls || plan->wants.bursts;
    for (uint32_t i = 0; i < plan->probes.count; i++) job->has_runtime |= plan->probes.at[i].kind == PROBE_SWITCH;
    job->guards = alone && job->has_runtime;
    job->embeds_runtime = job->guards || (!alone && binary->kind == BINA_EXECUTABLE && !binary->interpreter);
    job->manifest = (manifest){ABI_MAGIC,
                               ABI_VERSION,
                               job->options->key,
                               digest(job->file->file.bytes, job->file->file.size, 0),
                               .low = binary->section_count ? binary->sections[0].address : 0,
                               .counter_count = plan->counter_count,
                               .open_flags = job->file->debug.elf ? 0 : BINA_NO_DEBUG,
                               .wraps_signals = plan->wants.records || plan->wants.calls};
    job->emitter = (emitter){.target = job->target, .binary = binary, .out = &job->out};
    buffer_add(&job->bytes, job->file->file.bytes, job->file->file.size);
    char real[PATH_MAX];
    add_text(&job->tables[TABLE_TEXT], realpath(binary->path, real) ? real : binary->path);

    buffer *text = &job->out.areas[AREA_TEXT], *data = &job->out.areas[AREA_DATA];
    const blob *runtime = job->embeds_runtime ? &job->target->embedded : &job->target->head;
    buffer_add(text, runtime->start, (size_t)(runtime->end - runtime->start));
    job->ready_distance = buffer_add(data, nullptr, 8);
    for (uint32_t i = 0; i < plan->libraries.count; i++)
        job->library_paths[i] = add_text(data, plan->libraries.at[i].path);
    frames_start(&job->frames, job->file, &job->out);
    uint32_t bounds[2];
    memcpy(bounds, text->at + job->target->frames_offset, sizeof bounds);
    frames_add_runtime(&job->frames, bounds[0], bounds[1]);
}

static void move_functions(rewrite *job) {
    const bina_binary *binary = &job->file->binary;
    for (uint32_t i = 0; i < binary->function_count; i++) {
        const function_facts *facts = &job->facts[i];
        const bina_function *function = &binary->functions[i];
        if (facts->moved) move_function(job, function);
        job->manifest.functions += facts->wanted;
        job->manifest.moved += facts->wanted && facts->moved;
        if (!facts->wanted || facts->moved) continue;
        buffer *text = &job->tables[TABLE_TEXT];
        stored_skip skip = {function->address, (uint32_t)add_text(text, function->name), 0};
        skip.reason = (uint32_t)add_text(text, facts->obstacle);
        BUFFER_ADD(&job->tables[TABLE_SKIPPED], skip);
    }
}

static bool number_ids(rewrite *job) {
    manifest *m = &job->manifest;
    size_t sites = job->tables[TABLE_SITES].size / sizeof(stored_site);
    m->id_count = sites > m->counter_count ? (uint32_t)sites : m->counter_count;
    m->first_id = m->id_count > WINDOW_IDS ? BINA_NONE : job->options->place_ids(job->options->data, m->id_count);
    job->out.first_id = m->first_id;
    buffer *groups = &job->tables[TABLE_GROUPS];
    buffer_add(groups, job->plan->groups.at, job->plan->groups.count * sizeof(counter_group));
    SORT_BY((counter_group *)groups->at, job->plan->groups.count, tag);
    return m->first_id != BINA_NONE ||
           fail(job->error, "%s does not fit: a run has room for %d counters or event sites; use --only",
                job->file->binary.path, WINDOW_IDS);
}

/* Addresses in the data are left as offsets, for finish_settings. */
static embedded_settings begin_settings(rewrite *job) {
    const bina_plan *plan = job->plan;
    const manifest *m = &job->manifest;
    buffer *data = &job->out.areas[AREA_DATA];
    embedded_settings settings = {.entry = plan->binary->entry,
                                  .key = m->key,
                                  .first_id = m->first_id,
                                  .id_count = m->id_count,
                                  .counter_count = m->counter_count,
                                  .wrap_signals = m->wraps_signals,
                                  .records = plan->wants.records};
    if (!job->guards) return settings;
    snprintf(settings.module, sizeof settings.module, "%s", job->options->module);
    settings.path = add_text(data, absolute(job, job->options->path));
    settings.life_calls = buffer_align(data, 8);
    settings.life_call_count = plan->life_calls.count;
    for (uint32_t i = 0; i < plan->life_calls.count; i++)
        add_call_description(job, &plan->details.at[plan->life_calls.at[i]]);
    return settings;
}

static void finish_settings(rewrite *job, embedded_settings settings) {
    uint64_t data = job->out.addresses[AREA_DATA], distance = job->ready - (data + job->ready_distance);
    settings.address = job->segment;
    settings.ready = job->ready;
    settings.path += data;
    settings.life_calls += data;
    memcpy(job->out.areas[AREA_TEXT].at, &settings, sizeof settings);
    memcpy(job->out.areas[AREA_DATA].at + job->ready_distance, &distance, sizeof distance);
}

static bina_coverage coverage_of(rewrite *job) {
    const stored_skip *skips = (const stored_skip *)job->tables[TABLE_SKIPPED].at;
    const manifest *m = &job->manifest;
    const char *text = arena_copy(&job->plan->memory, job->tables[TABLE_TEXT].at, job->tables[TABLE_TEXT].size, 1);
    bina_skipped *skipped = NEW(&job->plan->memory, bina_skipped, m->functions - m->moved);
    for (uint32_t i = 0; i < m->functions - m->moved; i++)
        skipped[i] = (bina_skipped){text + skips[i].name, text + skips[i].reason, skips[i].address};
    return (bina_coverage){m->functions, m->moved, skipped, m->functions - m->moved, m->unredirected};
}

typedef struct {
    rewrite job;
    bina_coverage coverage;
    bool done;
} outcome;

static void run_steps(void *data) {
    outcome *result = data;
    rewrite *job = &result->job;
    begin(job);
    if (!check(job)) return;
    survey(job);
    move_functions(job);
    if (!number_ids(job)) return;
    embedded_settings settings = begin_settings(job);
    expand_origin(job);
    if (!place_segment(job)) return;
    if (job->embeds_runtime) finish_settings(job, settings);
    job->manifest.text = job->segment;
    job->manifest.text_size = job->out.areas[AREA_TEXT].size;
    if (!output_resolve(&job->out)) {
        fail(job->error, "%s cannot be rewritten: its code and data span over 2 GiB", job->file->binary.path);
        return;
    }
    redirect_old_code(job);
    result->coverage = coverage_of(job);
    result->done = write_elf(job);
}

bool rewrite_file(bina_plan *plan, const rewrite_options *options, bina_coverage *coverage, bina_error *error) {
    image *file = image_of(plan->binary);
    if (bina_plan_error(plan)) return fail(error, "%s", bina_plan_error(plan));
    const char *cause = refusal(&file->file, !options->module);
    if (cause) return fail(error, "%s cannot be rewritten: %s", file->binary.path, cause);
    outcome result = {{plan, options, file, codegen_of(plan->binary), error}};
    rewrite *job = &result.job;
    if (!attempt(run_steps, &result)) fail(error, "there is not enough memory to rewrite %s", file->binary.path);
    if (coverage) *coverage = result.coverage;
    output_release(&job->out);
    emitter_free(&job->emitter);
    for (manifest_table t = 0; t < TABLE_COUNT; t++) free(job->tables[t].at);
    free(job->bytes.at);
    arena_free(&job->frames.memory);
    arena_free(&job->memory);
    return result.done;
}

/* A program takes the first ids, and has no `key`. Libraries are scattered over the upper ones. */
static uint32_t place_alone(void *key, uint32_t count) {
    uint32_t units = (WINDOW_IDS - count) / UNIT_IDS;
    return key && units ? (uint32_t)(units - *(uint64_t *)key % (units - units / 8)) * UNIT_IDS : 0;
}

bool bina_plan_write(bina_plan *plan, const char *path, const char *module, bina_coverage *coverage,
                     bina_error *error) {
    const image *file = image_of(plan->binary);
    struct stat old, new;
    if (!fstat(file->file.fd, &old) && !stat(path, &new) && old.st_dev == new.st_dev && old.st_ino == new.st_ino)
        return fail(error, "%s is the original, which bina never changes; choose another name", path);
    if (strlen(module) >= sizeof(embedded_settings){}.module || strchr(module, '/'))
        return fail(error, "the module name \"%s\" is too long or has a slash", module);
    uint64_t key = digest_text(path, digest(file->file.bytes, file->file.size, plan_digest(plan)));
    const rewrite_options options = {path, module, key, place_alone,
                                     plan->binary->kind == BINA_LIBRARY ? &key : nullptr};
    return rewrite_file(plan, &options, coverage, error);
}
