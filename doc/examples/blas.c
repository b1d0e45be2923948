/* Four stretches of BLAS calls that differ in the kernel, the size, the operands, or all three.
 * Build: cc -O2 -g blas.c -lblas.  Run: ./blas kernel|size|operands|all */
#include <string.h>

void cblas_daxpy(int n, double alpha, const double *x, int x_step, double *y, int y_step);
double cblas_ddot(int n, const double *x, int x_step, const double *y, int y_step);
void cblas_drot(int n, double *x, int x_step, double *y, int y_step, double c, double s);
void cblas_dswap(int n, double *x, int x_step, double *y, int y_step);

enum { STRETCHES = 4, SMALLEST = 512, LARGEST = SMALLEST << 2 * (STRETCHES - 1), WORK = 1 << 23 };

static double xs[STRETCHES][LARGEST], ys[STRETCHES][LARGEST];

static void call(int kernel, int n, double *x, double *y) {
    if (kernel == 0) cblas_daxpy(n, 0.5, x, 1, y, 1);
    if (kernel == 1) cblas_ddot(n, x, 1, y, 1);
    if (kernel == 2) cblas_drot(n, x, 1, y, 1, 0.6, 0.8);
    if (kernel == 3) cblas_dswap(n, x, 1, y, 1);
}

static int varies(const char *asked, const char *what) { return !strcmp(asked, what) || !strcmp(asked, "all"); }

int main(int argc, char **argv) {
    const char *asked = argc > 1 ? argv[1] : "all";
    for (int stretch = 0; stretch < STRETCHES; stretch++) {
        int kernel = varies(asked, "kernel") ? stretch : 0, pair = varies(asked, "operands") ? stretch : 0;
        int n = varies(asked, "size") ? SMALLEST << 2 * stretch : SMALLEST;
        for (int done = 0; done < WORK; done += n) call(kernel, n, xs[pair], ys[pair]);
    }
    return 0;
}
