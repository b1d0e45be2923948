/* The length of a run is not known beforehand, so intervals start short and are joined in pairs as they pile up. */
#include "phases.h"

#include <stdlib.h>

/* `places` is all zeros before and after. */
static void join_tallies(tally_list *into, tally_list *from, uint32_t **places, size_t *capacity) {
    for (size_t i = 0; i < into->count; i++) {
        if (into->at[i].index >= *capacity)
            *places = grown(*places, capacity, into->at[i].index + (size_t)1, sizeof **places);
        (*places)[into->at[i].index] = (uint32_t)i + 1;
    }
    size_t known = into->count;
    EACH(each, *from) {
        uint32_t place = each->index < *capacity ? (*places)[each->index] : 0;
        if (place) into->at[place - 1].count += each->count;
        if (!place) APPEND(*into, *each);
    }
    for (size_t i = 0; i < known; i++) (*places)[into->at[i].index] = 0;
    free(from->at);
}

void halve(timeline *self) {
    uint32_t *places = nullptr;
    size_t capacity = 0;
    for (size_t i = 0; i < self->intervals.count; i++) {
        interval *into = &self->intervals.at[i / 2], *from = &self->intervals.at[i];
        if (i % 2 == 0) {
            *into = *from;
            continue;
        }
        into->instructions += from->instructions;
        into->accesses += from->accesses;
        join_tallies(&into->sites, &from->sites, &places, &capacity);
        join_tallies(&into->data, &from->data, &places, &capacity);
        for (int k = 0; k < DIMENSIONS; k++) into->memory[k] += from->memory[k];
        for (int k = 0; k < SKETCH; k++)
            into->sketch[k] = into->sketch[k] > from->sketch[k] ? into->sketch[k] : from->sketch[k];
    }
    free(places);
    self->intervals.count = (self->intervals.count + 1) / 2;
    self->length *= 2;
}

void free_timeline(timeline *self) {
    EACH(each, self->intervals) {
        free(each->sites.at);
        free(each->data.at);
    }
    free(self->intervals.at);
}
