/* libFuzzer's entry for the readers of a binary: ELF, unwind and exception tables, jump tables, and the analyses. */
#include <bina/flow.h>

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static void analyse(const bina_function *function) {
    const bina_cfg *cfg = bina_cfg_of(function);
    if (!cfg) return;
    bina_returns(function);
    bina_live(cfg);
    bina_post_dominators(cfg);
    for (const bina_loop *loop = cfg->loops; loop < cfg->loops + cfg->loop_count; loop++) {
        char id[64];
        uint32_t count, *blocks = malloc(loop->block_count * sizeof *blocks);
        bina_loop_id(loop, id, sizeof id);
        bina_dependences(loop, &count);
        bina_path(loop, bina_path_count(loop) - 1, blocks);
        free(blocks);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char path[64];
    bina_error error;
    int fd = memfd_create("input", 0);
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    bina_binary *binary = write(fd, data, size) == (ssize_t)size ? bina_open(path, BINA_NO_DEBUG, &error) : nullptr;
    for (uint32_t i = 0; binary && i < binary->function_count; i++) analyse(&binary->functions[i]);
    bina_close(binary);
    close(fd);
    return 0;
}
