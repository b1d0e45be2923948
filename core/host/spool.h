/* Output that must wait its turn: in memory while it is small, then in a temporary file. */
#ifndef HOST_SPOOL_H
#define HOST_SPOOL_H

#include "buffer.h"

#include <stdio.h>

typedef struct spool {
    buffer pending;
    FILE *file;
    bool direct; /* `file` is the real output and not ours, so nothing has to wait */
    int error;   /* the errno of the first write that failed */
} spool;

/* Call after adding to `pending`. */
void spool_spill(spool *s);

/* A stream of all that was added, valid until spool_free; nullptr if `error` is set. Not for a direct spool. */
FILE *spool_rewind(spool *s);

/* Sends what is left to `out`. Returns 0 or an errno. */
int spool_drain(spool *s, FILE *out);

void spool_free(spool *s);

#endif
