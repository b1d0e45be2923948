/* Work in a library that bad input may crash. */
#ifndef BASE_GUARD_H
#define BASE_GUARD_H

typedef enum outcome { FINISHED, RAN_OUT_OF_MEMORY, CRASHED } outcome;

/* An `attempt` that a bad access or division in this thread also ends. What crashed must never be called again. */
outcome attempt_guarded(void (*work)(void *data), void *data);

#endif
