/* Times the example of a hint: driver N FILL prints the fewest nanoseconds of one call of f. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { ARRAYS = 5, BYTES = 4 << 20, ROUNDS = 60 };

/* Integers and doubles go in separate registers, so an example may take any leading part of each kind. */
void f(int n, void *a, void *b, void *c, void *d, void *e, double value);

static char memory[ARRAYS][BYTES + 320] __attribute__((aligned(64)));

static void fill(const char *kind, size_t bytes) {
    for (int array = 0; array < ARRAYS; array++)
        for (size_t i = 0; i < bytes / 4; i++) {
            if (!strcmp(kind, "int")) ((int *)memory[array])[i] = (int)lrand48();
            if (!strcmp(kind, "float")) ((float *)memory[array])[i] = 0.5f + (float)drand48();
            if (!strcmp(kind, "double") && i % 2) ((double *)memory[array])[i / 2] = 0.5 + drand48();
        }
}

static double nanoseconds(int n, long calls) {
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (long i = 0; i < calls; i++) f(n, memory[0], memory[1], memory[2], memory[3], memory[4], 1.5);
    clock_gettime(CLOCK_MONOTONIC, &end);
    return (1e9 * (double)(end.tv_sec - start.tv_sec) + (double)(end.tv_nsec - start.tv_nsec)) / (double)calls;
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    int n = (int)strtol(argv[1], NULL, 10);
    fill(argv[2], BYTES);
    long calls = 1 + (long)(100000 / nanoseconds(n, 2));
    double least = nanoseconds(n, calls);
    for (int round = 0; round < ROUNDS; round++) {
        double time = nanoseconds(n, calls);
        if (time < least) least = time;
    }
    return printf("%f\n", least) < 0;
}
