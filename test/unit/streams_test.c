/* The hash table and the reuse distances, against plain arrays. */
#include "unit.h"

#include "plugins/common/streams/reuse.h"

#include <string.h>

enum { KEYS = 500, LINES = 3000 };

static void the_map_holds_what_an_array_does(void **state) {
    map table = {};
    uint64_t seed = 1, values[KEYS] = {};
    for (int i = 0; i < 200000; i++) {
        uint64_t key = next_random(&seed) % KEYS;
        map_entry *entry = map_find(&table, key << 12);
        assert_int_equal(entry ? entry->number : 0, values[key]);
        values[key] = entry && next_random(&seed) % 2 ? 0 : next_random(&seed) | 1;
        if (values[key]) map_at(&table, key << 12)->number = values[key];
        if (!values[key]) map_remove(&table, entry);
    }
    map_free(&table);
}

/* Long enough for the clock to be packed, with near and far reuses. */
static void distances_are_places_in_a_stack(void **state) {
    static reuse fast;
    static uint64_t stack[LINES];
    uint64_t seed = 2, depth = 0;
    for (int i = 0; i < 700000; i++) {
        uint64_t line = next_random(&seed) % (next_random(&seed) % 400 ? 20 : LINES) * 7, at = 0;
        while (at < depth && stack[at] != line) at++;
        assert_int_equal(reuse_distance(&fast, line), at < depth ? at : COLD);
        depth += at == depth;
        memmove(stack + 1, stack, at * sizeof *stack);
        stack[0] = line;
    }
    reuse_free(&fast);
}

static void a_long_cycle_has_its_length_for_distance(void **state) {
    static reuse fast;
    for (uint64_t i = 0, length = 300007; i < 5 * length; i++)
        assert_int_equal(reuse_distance(&fast, i % length), i < length ? COLD : length - 1);
    reuse_free(&fast);
}

int main() {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_map_holds_what_an_array_does),
                                       cmocka_unit_test(distances_are_places_in_a_stack),
                                       cmocka_unit_test(a_long_cycle_has_its_length_for_distance)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
