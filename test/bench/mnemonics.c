/* What scripts/mnemonics.lua does, through the C API. */
#include <bina.h>

static int run(bina_ctx *ctx) {
    static int64_t counts[UINT16_MAX + 1];
    size_t count;
    const bina_function *const *functions = bina_selected_functions(ctx, &count);
    for (size_t i = 0; i < count; i++) {
        const bina_cfg *cfg = bina_cfg_of(functions[i]);
        if (!cfg) return bina_fail(ctx, "out of memory");
        for (uint32_t k = 0; k < cfg->insn_count; k++) counts[cfg->insns[k].mnemonic]++;
        bina_release(functions[i]);
    }
    for (uint32_t mnemonic = 0; mnemonic <= UINT16_MAX; mnemonic++) {
        if (!counts[mnemonic]) continue;
        bina_begin(ctx, "mnemonics");
        bina_put_text(ctx, "name", bina_mnemonic_name(bina_ctx_binary(ctx)->isa, (uint16_t)mnemonic));
        bina_put_integer(ctx, "count", counts[mnemonic]);
        bina_end(ctx);
    }
    return 0;
}

const bina_plugin bina_plugin_entry = {.abi = BINA_ABI, .summary = "how often each mnemonic occurs", .run = run};
