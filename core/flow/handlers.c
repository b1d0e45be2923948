/* Where the exceptions of a function's calls land. */
#include "base/sorted.h"
#include "flow/program.h"

static void add_sites(const bina_function *function, const fde *entry, arena *memory, site_vec *sites) {
    lsda table;
    if (!lsda_open(image_of(function->binary), entry, &table)) return;
    for (call_site site; lsda_next(&table, &site);)
        if (site.landing_pad && offset_in(function, site.landing_pad) != BINA_NONE) PUSH(memory, *sites, site);
}

site_vec handlers_of(const bina_function *function, arena *memory) {
    const program *self = program_of(function->binary);
    site_vec sites = {};
    for (const bina_range *part = function->parts; part < function->parts + function->part_count; part++) {
        size_t i = COUNT_UP_TO(self->handlers.at, self->handlers.count, address, part->address + part->size - 1);
        while (i-- && self->handlers.at[i].address >= part->address)
            add_sites(function, self->handlers.at[i].entry, memory, &sites);
    }
    SORT_BY(sites.at, sites.count, address);
    return sites;
}
