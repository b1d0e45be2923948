/* Registers: Zydis's aliases, and the names. */
#include "arch-x86_64/x86.h"

#include <strings.h>

static const char *const flag_names[] = {"cf", "pf", "af", "zf", "sf", "of", "x87", "other"};

bina_reg x86_reg(ZydisRegister alias) {
    switch (ZydisRegisterGetClass(alias)) {
    case ZYDIS_REGCLASS_GPR8:
    case ZYDIS_REGCLASS_GPR16:
    case ZYDIS_REGCLASS_GPR32:
    case ZYDIS_REGCLASS_GPR64:
        return (bina_reg)ZydisRegisterGetId(ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, alias));
    case ZYDIS_REGCLASS_XMM:
    case ZYDIS_REGCLASS_YMM:
    case ZYDIS_REGCLASS_ZMM: return ZMM0 + ZydisRegisterGetId(alias);
    case ZYDIS_REGCLASS_MASK: return K0 + ZydisRegisterGetId(alias);
    case ZYDIS_REGCLASS_X87:
    case ZYDIS_REGCLASS_MMX: return X87;
    case ZYDIS_REGCLASS_IP:
    case ZYDIS_REGCLASS_FLAGS: return BINA_NO_REG;
    default: return alias == ZYDIS_REGISTER_NONE ? BINA_NO_REG : OTHER_STATE;
    }
}

const char *x86_reg_name(bina_reg reg) {
    if (reg < ZMM0) return ZydisRegisterGetString(ZYDIS_REGISTER_RAX + reg);
    if (reg < K0) return ZydisRegisterGetString(ZYDIS_REGISTER_ZMM0 + reg - ZMM0);
    if (reg < CF) return ZydisRegisterGetString(ZYDIS_REGISTER_K0 + reg - K0);
    return reg < BINA_REG_COUNT ? flag_names[reg - CF] : nullptr;
}

const char *x86_alias_name(uint16_t alias) { return alias ? ZydisRegisterGetString(alias) : nullptr; }

bina_reg x86_reg_named(const char *name) {
    name += *name == '%';
    for (int reg = CF; reg < BINA_REG_COUNT; reg++)
        if (!strcasecmp(name, flag_names[reg - CF])) return reg;
    for (ZydisRegister alias = 1; alias <= ZYDIS_REGISTER_MAX_VALUE; alias++)
        if (!strcasecmp(name, ZydisRegisterGetString(alias))) return x86_reg(alias);
    return BINA_NO_REG;
}
