#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include <bina/binary.h>

/* Sets the message and returns false, so that a check can end in `return fail(error, ...)`. */
[[gnu::format(printf, 2, 3)]] bool fail(bina_error *error, const char *format, ...);

#endif
