/* The program of `make demo` and of the manual's examples: a few loops, each slow in a way of its own.
 * Usage: particles [STEPS] */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* As if each were in a file of its own. */
#define KERNEL __attribute__((noipa))

enum { COUNT = 2000, SIDE = 256 };

static float position[COUNT], speed[COUNT];
static double field[SIDE][SIDE], smoothed[SIDE][SIDE];

KERNEL void push(float *restrict x, const float *restrict v, float dt, int n) {
    for (int i = 0; i < n; i++) x[i] += dt * v[i];
}

KERNEL void rescale(float *v, float temperature, int n) {
    for (int i = 0; i < n; i++) v[i] /= temperature;
}

KERNEL float energy(const float *v, int n) {
    float sum = 0;
    for (int i = 0; i < n; i++) sum += v[i] * v[i];
    return sum;
}

KERNEL void damp(float *v, const float *x, int n) {
    for (int i = 0; i < n; i++) v[i] *= expf(-1e-6f * x[i]);
}

KERNEL void smooth(double (*out)[SIDE], double (*in)[SIDE], int n) {
    for (int j = 1; j < n - 1; j++)
        for (int i = 1; i < n - 1; i++)
            out[i][j] = 0.25 * (in[i - 1][j] + in[i + 1][j] + in[i][j - 1] + in[i][j + 1]);
}

int main(int argc, char **argv) {
    int steps = argc > 1 ? atoi(argv[1]) : 200;
    float total = 0;
    for (int i = 0; i < COUNT; i++) speed[i] = 1 + (float)(i % 7);
    field[SIDE / 2][SIDE / 2] = 1;
    for (int step = 0; step < steps; step++) {
        for (int substep = 0; substep < 20; substep++) {
            push(position, speed, 0.01f, COUNT);
            rescale(speed, 1.00001f, COUNT);
            total += energy(speed, COUNT);
        }
        damp(speed, position, COUNT);
        smooth(smoothed, field, SIDE);
        smooth(field, smoothed, SIDE);
    }
    printf("%g %g\n", total, field[SIDE / 2][SIDE / 2]);
    return 0;
}
