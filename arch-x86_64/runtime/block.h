/* The thread block that %gs points to, as both the probes and the runtime see it. */
#ifndef BINA_RUNTIME_BLOCK_H
#define BINA_RUNTIME_BLOCK_H

#define RED_ZONE 128

/* The first page is wiped by fork, and holds only the thread pointer of the block's owner. */
#define GS_OWNER 0
#define GS_PRIVATE 4096
#define GS_SELF GS_PRIVATE
#define GS_LIMIT (GS_PRIVATE + 8)
#define GS_HOOKS (GS_PRIVATE + 16)
#define GS_SPILLS (GS_PRIVATE + 64)
#define GS_SLOT 8192

/* Places in head.S: the embedded runtime's settings, a jump to each of its entry points, and more. */
#define BLOB_ENTER 128
#define BLOB_START 136
#define BLOB_FRAMES 144 /* two 32-bit offsets: where its unwind table starts and ends */
#define BLOB_CALL_HANDLER 152

/* The frame of the signal wrapper starts with an interrupted_probe. */
#define SIGNAL_ARGUMENTS 704
#define SIGNAL_RESUME 728
#define SIGNAL_ROOM 744

#ifndef __ASSEMBLER__

/* A probe calls a hook with %rsp lowered by RED_ZONE. The hook keeps all state, and raises %rsp again. Where it
 * takes an operand, that is the displacement of a 7-byte nop after the call. */
typedef enum { HOOK_FLUSH, HOOK_TARGET, HOOK_CALL, HOOK_BEFORE_SYSCALL, HOOK_AFTER_SYSCALL, HOOK_COUNT } hook;

enum { OPERAND_BYTES = 7, SPILL_COUNT = 16 };

/* The conditions of jcc are 0 to 15; these follow them. */
enum { IF_RCX_ZERO = 16, IF_ECX_ZERO, IF_LOOP, IF_LOOP_EQUAL, IF_LOOP_UNEQUAL };

#endif
#endif
