#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include <bina/binary.h>

/* Sets the message and returns false, so that a check can end in `return fail(error, ...)`. */
bool fail(bina_error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
