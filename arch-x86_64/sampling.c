/* How Linux hands over the registers of an x86-64 thread. */
#include "run/sampler.h"

/* DWARF's numbers. */
enum { AX, DX, CX, BX, SI, DI, BP, SP, R8, R9, R10, R11, R12, R13, R14, R15, IP, NO = UINT8_MAX };

const host_registers HOST_REGISTERS = {
    .event_mask = 0xff01ff, /* all but the flags and the segments */
    .event_columns = {AX, BX, CX, DX, SI, DI, BP, SP, IP, R8, R9, R10, R11, R12, R13, R14, R15},
    .ptrace_columns = {R15, R14, R13, R12, BP, BX, R11, R10, R9, R8, AX, CX, DX, SI, DI, NO,
                       IP,  NO,  NO,  SP,  NO, NO, NO,  NO,  NO, NO, NO, NO, NO, NO, NO, NO},
    .stack_pointer = SP,
    .program_counter = IP,
    .shortest_call = 2,
    .longest_call = 7,
};
