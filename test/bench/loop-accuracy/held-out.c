/* Kernels that judge the cycle model and are never used to tune it; kernel.h has the rules. */
#include "kernel.h"

KERNEL(lerp, float, float, 12) { EACH(i) a[i] = b[i] + 0.3f * (c[i] - b[i]); }
KERNEL(square_difference, double, double, 24) { EACH(i) a[i] = (b[i] + c[i]) * (b[i] - c[i]) + 3; }
KERNEL(mask_words, u32, u32, 12) { EACH(i) a[i] = (b[i] & 0x00ff00ff) | (c[i] & 0xff00ff00); }
KERNEL(average_bytes, u8, u8, 3) { EACH(i) a[i] = (u8)((b[i] + c[i] + 1) >> 1); }
KERNEL(one_norm, double, double, 8) {
    double s = 0;
    EACH(i) s += __builtin_fabs(b[i] - 1);
    *a = s;
}
KERNEL(trapezoids, float, float, 8) {
    float s = 0;
    EACH(i) s += 0.5f * (b[i] + b[i + 1]) * c[i];
    *a = s;
}
KERNEL(smallest, double, double, 8) {
    double m = 9;
    EACH(i) m = b[i] < m ? b[i] : m;
    *a = m;
}
KERNEL(count_odd, i32, i32, 4) {
    i32 k = 0;
    EACH(i) k += b[i] & 1;
    *a = k;
}
KERNEL(fletcher, u64, u16, 2) {
    u64 p = 0, q = 0;
    EACH(i) p += b[i], q += p;
    *a = p + (q << 32);
}
KERNEL(polynomial_hash, u64, u32, 4) {
    u64 h = 7;
    EACH(i) h = h * 1000003 + b[i];
    *a = h;
}
KERNEL(oscillator, double, double, 8) {
    double p = 1, v = 0.5;
    EACH(i) v -= 0.01 * p, a[i] = (p += 0.01 * v) + 3;
}
KERNEL(continued_fraction, float, float, 4) {
    float y = 1;
    EACH(i) y = b[i] + 1 / y;
    *a = y;
}
KERNEL(back_substitute, double, double, 24) { EACH(i) a[i] = b[i] - 0.3 * c[i] * a[i - 1] + 1; }
KERNEL(lag4_ints, i64, i64, 16) {
    volatile i64 *u = a;
    EACH(i) u[i] = (u[i - 4] >> 1) + (b[i] >> 2);
}
KERNEL(second_difference, double, double, 16) { EACH(i) a[i] = b[i - 1] - 2 * b[i] + b[i + 1] + 5; }
KERNEL(blur5, float, float, 8) {
    EACH(i) a[i] = 0.1f * (b[i - 2] + b[i + 2]) + 0.2f * (b[i - 1] + b[i + 1]) + 0.4f * b[i];
}
KERNEL(upwind, double, double, 24) { EACH(i) a[i] = b[i] - 0.1 * c[i] * (b[i] - b[i - 1]); }
KERNEL(softsign, float, float, 8) { EACH(i) a[i] = b[i] / (1 + __builtin_fabsf(b[i])); }
KERNEL(geometric_mean, double, double, 24) { EACH(i) a[i] = __builtin_sqrt(b[i] * c[i]); }
KERNEL(smoothstep, float, float, 8) { EACH(i) a[i] = b[i] * b[i] * b[i] * (10 + b[i] * (6 * b[i] - 15)); }
KERNEL(sine_series, double, double, 16) {
    EACH(i) {
        double t = b[i] * b[i];
        a[i] = b[i] * (1 + t * (-1 / 6.0 + t * (1 / 120.0 + t * (-1 / 5040.0 + t / 362880))));
    }
}
KERNEL(shorts_to_float, float, i16, 6) { EACH(i) a[i] = b[i] * 0x1p-15f + 2; }
KERNEL(doubles_to_int, i32, double, 12) { EACH(i) a[i] = (i32)(1000 * b[i]); }
KERNEL(complex_scale, double, double, 32) {
    EACH(i) {
        a[2 * i] = 0.6 * b[2 * i] + 0.1 * b[2 * i + 1];
        a[2 * i + 1] = 0.6 * b[2 * i + 1] - 0.1 * b[2 * i];
    }
}
KERNEL(squared_lengths, float, float, 16) {
    EACH(i) a[i] = b[3 * i] * b[3 * i] + b[3 * i + 1] * b[3 * i + 1] + b[3 * i + 2] * b[3 * i + 2];
}
KERNEL(every_fourth, double, double, 40) { EACH(i) a[i] = b[4 * i] + 1; }
KERNEL(permute_ints, i32, i32, 9) { EACH(i) a[i] = b[x[i]] + 1; }
KERNEL(gather_sum, float, float, 5) {
    float s = 0;
    EACH(i) s += b[x[i]];
    *a = s;
}
KERNEL(gray_code, u64, u64, 16) { EACH(i) a[i] = b[i] ^ b[i] >> 1; }
KERNEL(third, i32, i32, 8) { EACH(i) a[i] = b[i] / 3; }
KERNEL(rgb565, u16, u32, 6) { EACH(i) a[i] = (u16)((b[i] >> 8 & 0xf800) | (b[i] >> 5 & 0x7e0) | (b[i] >> 3 & 31)); }
KERNEL(dgemm_6x1, double, double, 48 + VECTOR_BYTES) {
    const vdouble *panel = (const vdouble *)c;
    vdouble tile[6] = {0};
    EACH(k) UNROLLED(t, 6) tile[t] += b[6 * k + t] * panel[k];
    UNROLLED(t, 6)((vdouble *)a)[t] = tile[t];
}
