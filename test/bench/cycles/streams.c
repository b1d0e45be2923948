/* Streaming kernels over BYTES of data in all. Each is position-independent and needs no constant from memory, so that
 * its bytes can be timed on their own. */
#ifndef BYTES
#define BYTES (1 << 20)
#endif

#define KERNEL(name, arrays, statement)                                                                                \
    void name(long passes, double *data) {                                                                             \
        enum { N = BYTES / 8 / (arrays) / 64 * 64, APART = N + 136 };                                                  \
        double *restrict a = data + 8, *restrict b = a + APART, *restrict c = b + APART, *restrict d = c + APART;      \
        double s = data[0], sum = 0;                                                                                   \
        (void)d, (void)s;                                                                                              \
        for (long pass = 0; pass < passes; pass++) {                                                                   \
            _Pragma("omp simd reduction(+ : sum)") for (long i = 0; i < N; i++) statement;                             \
            __asm__ volatile("" ::: "memory");                                                                         \
        }                                                                                                              \
        data[1] = sum;                                                                                                 \
    }

KERNEL(sum, 1, sum += a[i])
KERNEL(dot, 2, sum += a[i] * b[i])
KERNEL(fill, 1, a[i] = s)
KERNEL(update, 1, a[i] *= s)
KERNEL(scale, 2, a[i] = s * b[i])
KERNEL(daxpy, 2, a[i] += s * b[i])
KERNEL(triad, 3, a[i] = b[i] + s * c[i])
KERNEL(schoenauer, 4, a[i] = b[i] + c[i] * d[i])
KERNEL(stencil, 2, a[i] = s * (b[i - 1] + b[i] + b[i + 1]))
KERNEL(two_updates, 4, (a[i] += s * c[i], b[i] += s * d[i]))
