/* The test of eight bytes at once, against one of each byte. */
#include "unit.h"

#include "host/plain.h"

static void any_byte_in_any_place_is_judged_as_it_is_alone(void **) {
    for (size_t size = 1; size <= 20; size++) {
        for (size_t at = 0; at < size * 256; at++) {
            char text[] = "~ !#[]09azAZ~ !#[]09";
            unsigned byte = at % 256;
            text[at / 256] = (char)byte;
            assert_int_equal(is_plain(text, size), byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\');
        }
    }
}

int main() {
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_byte_in_any_place_is_judged_as_it_is_alone)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
