/* Kernels that judge the cycle model and are never used to tune it; kernel.h has the rules. */
#include "kernel.h"

KERNEL(kinetic_energy, double, double, 16) {
    double s = 0;
    EACH(i) s += 0.5 * c[i] * b[i] * b[i];
    *a = s;
}
KERNEL(ideal_gas, double, double, 24) { EACH(i) a[i] = 0.4 * (b[i] + 2 - 0.5 * c[i] * c[i]); }
KERNEL(sound_speed, float, float, 12) { EACH(i) a[i] = __builtin_sqrtf(1.4f * b[i] / c[i]); }
KERNEL(momentum_step, float, float, 12) { EACH(i) a[i] = 0.9f * a[i] + 0.1f * b[i] * c[i]; }
KERNEL(leaky_relu, float, float, 8) {
    EACH(i) {
        float v = b[i] - 1, low = 0.1f * v;
        a[i] = v > low ? v : low;
    }
}
KERNEL(residual_norm, double, double, 16) {
    double s = 0;
    EACH(i) {
        double r = c[i] - (2 * b[i] - b[i - 1] - b[i + 1]);
        s += r * r;
    }
    *a = s;
}
KERNEL(spread, float, float, 4) {
    float low = 9, high = 0;
    EACH(i) low = b[i] < low ? b[i] : low, high = b[i] > high ? b[i] : high;
    *a = high - low;
}
KERNEL(fourth_order, double, double, 16) { EACH(i) a[i] = 8 * (b[i + 1] - b[i - 1]) - (b[i + 2] - b[i - 2]) + 20; }
KERNEL(curl, float, float, 12) { EACH(i) a[i] = 0.3f * (b[i + 32] - b[i]) - 0.2f * (c[i + 1] - c[i]) + 1; }
KERNEL(restrict_grid, double, double, 24) { EACH(i) a[i] = 0.25 * (b[2 * i - 1] + b[2 * i + 1]) + 0.5 * b[2 * i]; }
KERNEL(prolong_grid, float, float, 12) { EACH(i) a[2 * i] = b[i], a[2 * i + 1] = 0.5f * (b[i] + b[i + 1]); }
KERNEL(power_spectrum, float, float, 12) { EACH(i) a[i] = b[2 * i] * b[2 * i] + b[2 * i + 1] * b[2 * i + 1]; }
KERNEL(determinants, double, double, 40) { EACH(i) a[i] = b[4 * i] * b[4 * i + 3] - b[4 * i + 1] * b[4 * i + 2] + 3; }
KERNEL(exp_series, float, float, 8) {
    EACH(i) {
        float t = 0.125f * b[i], p = 1 + t * (1 + t * (0.5f + t * (0.1667f + t * 0.0417f)));
        UNROLLED(k, 3) p *= p;
        a[i] = p;
    }
}
KERNEL(monod, double, double, 24) { EACH(i) a[i] = 2 * c[i] * b[i] / (0.3 + b[i]); }
KERNEL(rosenbrock, double, double, 8) {
    double s = 0;
    EACH(i) {
        double p = b[i + 1] - b[i] * b[i], q = 1 - b[i];
        s += 100 * p * p + q * q;
    }
    *a = s;
}
KERNEL(running_mean, float, float, 8) {
    float m = 1;
    EACH(i) a[i] = m += 0.05f * (b[i] - m);
}
KERNEL(clenshaw, double, double, 8) {
    double p = 0, q = 0;
    EACH(i) {
        double r = b[i] + 0.6 * p - 0.5 * q;
        q = p, p = r;
    }
    *a = p;
}
KERNEL(lag2_product, double, double, 16) {
    volatile double *u = a;
    EACH(i) u[i] = 0.4 * u[i - 2] * b[i] + 0.5;
}
KERNEL(edge_differences, double, double, 13) { EACH(i) a[i] = b[x[i]] - b[x[i + 1]] + 2; }
KERNEL(spread_values, i64, i64, 13) { EACH(i) a[x[i]] = b[i] + 1; }
KERNEL(accumulate_floats, double, float, 12) { EACH(i) a[i] = 0.5 * a[i] + b[i]; }
KERNEL(cell_index, i32, float, 12) { EACH(i) a[i] = 64 * (i32)(40 * b[i]) + (i32)(40 * c[i]); }
KERNEL(count_in_range, i32, i32, 4) {
    i32 k = 0;
    EACH(i) k += b[i] > -1000000 && b[i] < 900000000;
    *a = k;
}
KERNEL(min_plus, i32, i32, 12) {
    EACH(i) {
        i32 p = (b[i] >> 2) + 5, q = c[i] >> 2;
        a[i] = p < q ? p : q;
    }
}
KERNEL(absolute_shorts, u16, i16, 4) { EACH(i) a[i] = (u16)(b[i] < 0 ? -b[i] : b[i]); }
KERNEL(threshold_bytes, u8, u8, 3) { EACH(i) a[i] = b[i] > c[i] ? 255 : 0; }
KERNEL(spread_bits, u32, u16, 6) {
    EACH(i) {
        u32 v = b[i];
        v = (v | v << 8) & 0x00ff00ff, v = (v | v << 4) & 0x0f0f0f0f;
        a[i] = (v | v << 2) & 0x33333333;
    }
}
KERNEL(majority, u64, u64, 24) { EACH(i) a[i] = (b[i] & c[i]) | (b[i + 8] & (b[i] | c[i])); }
KERNEL(rotating_hash, u32, u32, 4) {
    u32 h = 1;
    EACH(i) h = rotl32(h ^ b[i] * 0xcc9e2d51, 13) * 5 + 0xe6546b64;
    *a = h;
}
KERNEL(byte_energy, u32, u8, 2) {
    u32 s = 0;
    EACH(i) s += (u32)((b[i] - c[i]) * (b[i] - c[i]));
    *a = s;
}
KERNEL(sgemm_5x2, float, float, 20 + 2 * VECTOR_BYTES) {
    const vfloat *panel = (const vfloat *)c;
    vfloat tile[10] = {0};
    EACH(k) UNROLLED(t, 10) tile[t] += b[5 * k + t / 2] * panel[2 * k + t % 2];
    UNROLLED(t, 10)((vfloat *)a)[t] = tile[t];
}
