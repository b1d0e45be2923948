/* memprof's caches, against lists in the order of use. */
#include "unit.h"

#include "plugins/memprof/caches.h"

#include <string.h>

enum { MOST_SETS = 8, MOST_WAYS = 40, FAR_BIT = 34 };

static bool use_list(uint64_t *list, uint32_t ways, uint64_t line) {
    uint32_t at = 0;
    while (at < ways - 1 && list[at] != line) at++;
    bool hit = list[at] == line;
    memmove(list + 1, list, at * sizeof *list);
    list[0] = line;
    return hit;
}

/* The private cache starts late, so that its time is turned back on the way. */
static void each_shape_keeps_the_lines_used_last(void **state) {
    for (uint64_t seed = 1, ways = 1; ways <= MOST_WAYS; ways++) {
        const cache_shape shape = {1 + (uint32_t)(next_random(&seed) % MOST_SETS), (uint32_t)ways};
        cache own = make_cache(shape, false), shared = make_cache(shape, true);
        uint64_t lists[MOST_SETS][MOST_WAYS] = {};
        own.now = LATE - 5000;
        for (int i = 0; i < 10000; i++) {
            uint64_t line = 1 + next_random(&seed) % (shape.sets * ways);
            line += next_random(&seed) % 2 << FAR_BIT;
            const bool hit = use_list(lists[line % shape.sets], shape.ways, line);
            assert_int_equal(use_private_cache(&own, line), hit);
            assert_int_equal(use_shared_cache(&shared, line, i % 2), hit);
        }
        assert_true(own.now < LATE);
        free_cache(&own);
        free_cache(&shared);
    }
}

int main() {
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_shape_keeps_the_lines_used_last)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
