/* A thread's state for a site, made when the site first runs, and the function or loop that the site is in. */
#include "memprof.h"

static uint32_t region_for(memprof *self, code_region wanted) {
    uint64_t address = wanted.header ? wanted.header : wanted.function;
    map_entry *known =
        map_at(&self->region_index, (uint64_t)wanted.object->index << 49 ^ address << 1 ^ (wanted.header != 0));
    if (!known->number && self->regions.count < DATA_KEY) {
        APPEND(self->regions, wanted);
        known->number = self->regions.count;
    }
    return known->number ? (uint32_t)known->number - 1 : 0;
}

static uint32_t region_of_loop(memprof *self, const bina_site *site, const bina_cfg *cfg, uint32_t loop) {
    if (loop == BINA_NONE) return region_for(self, (code_region){site->object, site->function, 0, BINA_NONE});
    uint32_t parent = region_of_loop(self, site, cfg, cfg->loops[loop].parent);
    return region_for(
        self, (code_region){site->object, site->function, cfg->blocks[cfg->loops[loop].header].address, parent});
}

static const bina_loop *loop_of_site(const bina_site *site) {
    const bina_binary *binary = site->loop ? bina_object_binary(site->object) : nullptr;
    const bina_function *function = binary ? bina_function_at(binary, site->function) : nullptr;
    const bina_cfg *cfg = function ? bina_cfg_of(function) : nullptr;
    uint32_t block = cfg ? bina_block_at(cfg, site->block) : BINA_NONE;
    return block != BINA_NONE && cfg->blocks[block].loop != BINA_NONE ? &cfg->loops[cfg->blocks[block].loop] : nullptr;
}

static uint32_t find_region(memprof *self, const bina_site *site) {
    const bina_loop *loop = loop_of_site(site);
    pthread_mutex_lock(&self->map.lock);
    uint32_t region = region_of_loop(self, site, loop ? loop->cfg : nullptr, loop ? loop->index : BINA_NONE);
    pthread_mutex_unlock(&self->map.lock);
    return region;
}

static void prepare_accesses(profiler *self, site_state *state, const bina_site *site) {
    const memprof *owner = self->owner;
    uint32_t region = find_region(self->owner, site);
    state->key = (uint64_t)(region + 1) << 42 | scramble(region) % RECENT_LINES;
    state->in_runtime = is_runtime(site->object->path);
    state->follows_reuse = owner->exact_reuse && (!owner->selected.count ||
                                                  (site->object->main && map_find(&owner->selected, site->function)));
    state->tallies = pool_take(&self->memory, site->access_count * sizeof(tally));
    for (unsigned i = 0; i < site->access_count; i++) {
        const bina_site_access *access = &site->accesses[i];
        bool on_stack = access->flags & BINA_ACCESS_STACK,
             has_strides = site->loop && !on_stack && site->kind == BINA_SITE_CODE;
        state->tallies[i] = (tally){site, access, region};
        if (access->flags & BINA_ACCESS_RETURN) break;
        state->slots[state->count++] =
            (slot){.mask = has_strides ? UINT64_MAX : 0,
                   .room = access->size > LINE_BYTES ? 0 : LINE_BYTES + 1 - (access->size ? access->size : 1),
                   .kind = access->flags % 4,
                   .shared = !on_stack};
        if (state->in_runtime) state->runtime_kinds += (uint64_t)1 << KIND_BITS * (access->flags % 4 - 1);
        if (has_strides) state->tallies[i].history = pool_take(&self->memory, sizeof(stride_history));
    }
}

site_state *prepare_site(profiler *self, const bina_site *site) {
    site_state *state = pool_take(&self->memory, sizeof *state + site->access_count * sizeof(slot));
    state->site = site;
    if (site->access_count) prepare_accesses(self, state, site);
    RESERVE(self->sites, site->index + (size_t)1);
    self->sites.count = self->sites.capacity;
    return self->sites.at[site->index] = state;
}
