#include "spool.h"

#include <errno.h>

enum { SPILL_SIZE = 1 << 20, COPY_SIZE = 1 << 16 };

static void write_pending(spool *s, FILE *file) {
    size_t size = s->pending.size;
    if (!s->error && (!file || (size && fwrite(s->pending.bytes, 1, size, file) != size))) s->error = errno;
    s->pending.size = 0;
}

void spool_spill(spool *s) {
    if (s->pending.size < SPILL_SIZE) return;
    if (!s->file) s->file = tmpfile();
    write_pending(s, s->file);
}

FILE *spool_rewind(spool *s) {
    if (s->file) {
        write_pending(s, s->file);
        if (fseek(s->file, 0, SEEK_SET) != 0) s->error = errno;
    } else if (!(s->file = fmemopen(s->pending.bytes, s->pending.size, "r"))) {
        s->error = errno;
    }
    return s->error ? nullptr : s->file;
}

int spool_drain(spool *s, FILE *out) {
    if (s->direct || !s->file) {
        write_pending(s, out);
        return s->error;
    }
    FILE *in = spool_rewind(s);
    for (char *chunk = buffer_room(&s->pending, COPY_SIZE); in && !s->error && !feof(in);) {
        s->pending.size = fread(chunk, 1, COPY_SIZE, in);
        if (ferror(in)) s->error = errno;
        write_pending(s, out);
    }
    return s->error;
}

void spool_free(spool *s) {
    if (s->file && !s->direct) fclose(s->file);
    buffer_free(&s->pending);
    *s = (spool){};
}
