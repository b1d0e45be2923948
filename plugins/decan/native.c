/* Makes the instructions of variants. Operands are tables as `insn.operands` has them. */
#include <Zydis/Zydis.h>
#include <bina.h>
#include <lauxlib.h>
#include <string.h>

enum { FIRST_VECTOR = 16, FIRST_MASK = 48 };

static lua_Integer integer_in(lua_State *L, int table, const char *key) {
    lua_getfield(L, table, key);
    lua_Integer value = lua_tointeger(L, -1);
    lua_pop(L, 1);
    return value;
}

static ZydisRegister register_in(lua_State *L, int table, const char *key, lua_Integer size) {
    lua_getfield(L, table, key);
    bina_reg reg = lua_isstring(L, -1) ? bina_reg_named(bina_isa_named("x86-64"), lua_tostring(L, -1)) : BINA_NO_REG;
    lua_pop(L, 1);
    if (reg >= FIRST_MASK)
        return reg == BINA_NO_REG ? ZYDIS_REGISTER_NONE : ZydisRegisterEncode(ZYDIS_REGCLASS_MASK, reg - FIRST_MASK);
    if (reg >= FIRST_VECTOR)
        return ZydisRegisterEncode(size > 32   ? ZYDIS_REGCLASS_ZMM
                                   : size > 16 ? ZYDIS_REGCLASS_YMM
                                               : ZYDIS_REGCLASS_XMM,
                                   reg - FIRST_VECTOR);
    if (size == 1) return ZydisRegisterEncode(ZYDIS_REGCLASS_GPR8, reg < 4 ? reg : reg + 4); /* past ah to bh */
    return ZydisRegisterEncode(size == 2   ? ZYDIS_REGCLASS_GPR16
                               : size == 4 ? ZYDIS_REGCLASS_GPR32
                                           : ZYDIS_REGCLASS_GPR64,
                               reg);
}

/* An integer is an immediate. */
static ZydisEncoderOperand check_operand(lua_State *L, int index) {
    if (lua_isinteger(L, index))
        return (ZydisEncoderOperand){.type = ZYDIS_OPERAND_TYPE_IMMEDIATE, .imm.s = lua_tointeger(L, index)};
    luaL_checktype(L, index, LUA_TTABLE);
    lua_Integer size = integer_in(L, index, "size");
    ZydisRegister reg = register_in(L, index, "register", size);
    if (reg) return (ZydisEncoderOperand){.type = ZYDIS_OPERAND_TYPE_REGISTER, .reg.value = reg};
    ZydisEncoderOperand operand = {.type = ZYDIS_OPERAND_TYPE_MEMORY, .mem.size = (uint16_t)size};
    bool relative = lua_getfield(L, index, "address") != LUA_TNIL;
    operand.mem.displacement = integer_in(L, index, relative ? "address" : "displacement");
    operand.mem.base = relative ? ZYDIS_REGISTER_RIP : register_in(L, index, "base", 8);
    operand.mem.index = register_in(L, index, "index", 8);
    operand.mem.scale = operand.mem.index ? (uint8_t)integer_in(L, index, "scale") : 0;
    lua_pop(L, 1);
    return operand;
}

static int push_encoded(lua_State *L, ZydisEncoderRequest *request, uint64_t address) {
    char bytes[ZYDIS_MAX_INSTRUCTION_LENGTH];
    ZyanUSize size = sizeof bytes;
    if (ZYAN_FAILED(ZydisEncoderEncodeInstructionAbsolute(request, bytes, &size, address))) return 0;
    lua_pushlstring(L, bytes, size);
    return 1;
}

/* encode(address, mnemonic, operands...) gives the bytes, or nothing if there is no such instruction. */
static int encode(lua_State *L) {
    const char *name = luaL_checkstring(L, 2);
    ZydisEncoderRequest request = {.machine_mode = ZYDIS_MACHINE_MODE_LONG_64, .mnemonic = ZYDIS_MNEMONIC_MAX_VALUE};
    while (request.mnemonic && strcmp(ZydisMnemonicGetString(request.mnemonic), name) != 0) request.mnemonic--;
    luaL_argcheck(L, request.mnemonic, 2, "no such mnemonic");
    luaL_argcheck(L, lua_gettop(L) - 2 < ZYDIS_ENCODER_MAX_OPERANDS, 3, "too many operands");
    for (int i = 3, last = lua_gettop(L); i <= last; i++)
        request.operands[request.operand_count++] = check_operand(L, i);
    if (push_encoded(L, &request, (uint64_t)luaL_checkinteger(L, 1))) return 1;
    /* The forms of AVX-512 spell out their mask. */
    memmove(&request.operands[2], &request.operands[1], (ZYDIS_ENCODER_MAX_OPERANDS - 2) * sizeof *request.operands);
    request.operands[1] = (ZydisEncoderOperand){.type = ZYDIS_OPERAND_TYPE_REGISTER, .reg.value = ZYDIS_REGISTER_K0};
    request.operand_count++;
    return push_encoded(L, &request, (uint64_t)lua_tointeger(L, 1));
}

/* A gather keeps the width of its index, and the size of its elements. */
static void replace_memory(ZydisEncoderOperand *old, ZydisEncoderOperand with) {
    ZydisRegisterClass lanes = ZydisRegisterGetClass(old->mem.index);
    if (ZydisRegisterGetClass(with.mem.index) == ZYDIS_REGCLASS_XMM) {
        with.mem.index = ZydisRegisterEncode(lanes, (uint8_t)ZydisRegisterGetId(with.mem.index));
        with.mem.size = old->mem.size;
    }
    *old = with;
}

/* with_operand(address, bytes, operand) gives the instruction with that in place of its memory operand, or nothing. */
static int with_operand(lua_State *L) {
    size_t size;
    const char *bytes = luaL_checklstring(L, 2, &size);
    const ZydisEncoderOperand operand = check_operand(L, 3);
    ZydisDecoder decoder;
    ZydisDecodedInstruction insn;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZydisEncoderRequest request;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, bytes, size, &insn, operands)) ||
        ZYAN_FAILED(
            ZydisEncoderDecodedInstructionToEncoderRequest(&insn, operands, insn.operand_count_visible, &request)))
        return 0;
    for (unsigned i = 0; i < request.operand_count; i++)
        if (request.operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY) replace_memory(&request.operands[i], operand);
    if (operand.type == ZYDIS_OPERAND_TYPE_REGISTER) request.evex.broadcast = ZYDIS_BROADCAST_MODE_INVALID;
    return push_encoded(L, &request, (uint64_t)luaL_checkinteger(L, 1));
}

static int nop(lua_State *L) {
    char bytes[ZYDIS_MAX_INSTRUCTION_LENGTH];
    lua_Integer size = luaL_checkinteger(L, 1);
    luaL_argcheck(L, size > 0 && size <= (lua_Integer)sizeof bytes, 1, "out of range");
    /* One instruction, however long: the form with 32 bits of displacement, after prefixes. */
    static const char *const forms[] = {"\x90",
                                        "\x66\x90",
                                        "\x0f\x1f\0",
                                        "\x0f\x1f\x40\0",
                                        "\x0f\x1f\x44\0\0",
                                        "\x66\x0f\x1f\x44\0\0",
                                        "\x0f\x1f\x80\0\0\0\0",
                                        "\x0f\x1f\x84\0\0\0\0\0"};
    size_t form = size < 8 ? (size_t)size : 8;
    memset(bytes, 0x66, sizeof bytes);
    memcpy(bytes + size - form, forms[form - 1], form);
    lua_pushlstring(L, bytes, (size_t)size);
    return 1;
}

/* text(address, bytes) gives a list with a line for each instruction. */
static int text(lua_State *L) {
    size_t size;
    const uint8_t *bytes = (const uint8_t *)luaL_checklstring(L, 2, &size);
    const uint64_t address = (uint64_t)luaL_checkinteger(L, 1);
    const bina_isa *isa = bina_isa_named("x86-64");
    bina_op op;
    lua_newtable(L);
    for (size_t at = 0; at < size; at += op.size) {
        char line[128];
        bina_decode(isa, bytes + at, size - at, address + at, &op);
        bina_print(isa, bytes + at, size - at, address + at, BINA_ATT, line, sizeof line);
        lua_pushstring(L, line);
        lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
    }
    return 1;
}

BINA_EXPORT int luaopen_decan_native(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"encode", encode}, {"with_operand", with_operand}, {"nop", nop}, {"text", text}, {}};
    luaL_newlib(L, functions);
    return 1;
}
