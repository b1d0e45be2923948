/* Kernels that judge the cycle model and are never used to tune it; kernel.h has the rules. */
#include "kernel.h"

KERNEL(axpby, double, double, 24) { EACH(i) a[i] = 0.3 * b[i] - 1.2 * c[i]; }
KERNEL(relax, float, float, 8) { EACH(i) a[i] = 0.5f * (a[i] + b[i]); }
KERNEL(add_shorts, i16, i16, 6) { EACH(i) a[i] = (i16)(b[i] + c[i]); }
KERNEL(distance2, float, float, 8) {
    float s = 0;
    EACH(i) s += (b[i] - c[i]) * (b[i] - c[i]);
    *a = s;
}
KERNEL(parity, u64, u64, 16) {
    u64 s = 0;
    EACH(i) s ^= b[i] & ~c[i];
    *a = s;
}
KERNEL(count_equal, i32, u8, 2) {
    i32 k = 0;
    EACH(i) k += b[i] == c[i];
    *a = k;
}
KERNEL(biquad, float, float, 8) {
    float p = 1, q = 1;
    EACH(i) {
        float y = b[i] + 0.5f * p - 0.2f * q;
        q = p, a[i] = p = y;
    }
}
KERNEL(lcg_floats, float, float, 4) {
    u32 s = OPAQUE(1u);
    EACH(i) a[i] = (float)((s = s * 1664525 + 1013904223) >> 8) + 1;
}
KERNEL(lag3, float, float, 8) {
    volatile float *u = a;
    EACH(i) u[i] = 0.25f * u[i - 3] + b[i] * b[i];
}
KERNEL(running_max, i32, i32, 8) {
    i32 m = 0;
    EACH(i) a[i] = m = b[i] > m ? b[i] : m;
}
KERNEL(gradient, double, double, 16) { EACH(i) a[i] = 0.5 * (b[i + 1] - b[i - 1]); }
KERNEL(wave, float, float, 12) {
    EACH(i) a[i] = 2 * b[i] - c[i] + 0.1f * (b[i - 2] + b[i + 2] - 4 * (b[i - 1] + b[i + 1]));
}
KERNEL(harmonic, float, float, 12) { EACH(i) a[i] = b[i] * c[i] / (b[i] + c[i]); }
KERNEL(root_sum, double, double, 8) {
    double s = 0;
    EACH(i) s += __builtin_sqrt(b[i]);
    *a = s;
}
KERNEL(widen, double, float, 16) { EACH(i) a[i] = (double)b[i] * c[i]; }
KERNEL(pixels_to_float, float, u8, 5) { EACH(i) a[i] = b[i] * (1 / 255.0f) + 1; }
KERNEL(pade, double, double, 16) {
    EACH(i) {
        double t = b[i];
        a[i] = (120 + t * (60 + t * (12 + t))) / (120 + t * (-60 + t * (12 - t)));
    }
}
KERNEL(chebyshev, double, double, 16) {
    EACH(i) {
        double p = 1, q = b[i];
        UNROLLED(k, 6) {
            double r = 2 * b[i] * q - p;
            p = q, q = r;
        }
        a[i] = q;
    }
}
KERNEL(rotate_pairs, float, float, 16) {
    EACH(i) {
        a[2 * i] = 0.8f * b[2 * i] - 0.6f * b[2 * i + 1];
        a[2 * i + 1] = 0.6f * b[2 * i] + 0.8f * b[2 * i + 1];
    }
}
KERNEL(matrix3, double, double, 48) {
    EACH(i)
    UNROLLED(r, 3) a[3 * i + r] = c[3 * r] * b[3 * i] + c[3 * r + 1] * b[3 * i + 1] + c[3 * r + 2] * b[3 * i + 2];
}
KERNEL(interpolate, float, float, 13) { EACH(i) a[i] = b[x[i]] + c[i] * (b[x[i] + 1] - b[x[i]]); }
KERNEL(pair_sums, double, double, 24) { EACH(i) a[i] = b[2 * i] + b[2 * i + 1]; }
KERNEL(gray, u8, u8, 4) { EACH(i) a[i] = (u8)((b[3 * i] + 2 * b[3 * i + 1] + b[3 * i + 2]) >> 2); }
KERNEL(djb2, u32, u8, 2) {
    u32 h = 5381;
    EACH(i) h = h * 33 + b[i];
    *a = h;
}
KERNEL(splitmix, u64, u64, 16) {
    EACH(i) {
        u64 z = (b[i] ^ b[i] >> 30) * 0xbf58476d1ce4e5b9;
        a[i] = z ^ z >> 27;
    }
}
KERNEL(zigzag, u32, i32, 8) { EACH(i) a[i] = (u32)b[i] << 1 ^ (u32)(b[i] >> 31); }
KERNEL(clamp_shorts, i16, i32, 6) { EACH(i) a[i] = (i16)(b[i] < -900 ? -900 : b[i] > 900 ? 900 : b[i]); }
KERNEL(sgemm_3x3, float, float, 12 + 3 * VECTOR_BYTES) {
    const vfloat *panel = (const vfloat *)c;
    vfloat tile[9] = {0};
    EACH(k) UNROLLED(t, 9) tile[t] += b[3 * k + t / 3] * panel[3 * k + t % 3];
    UNROLLED(t, 9)((vfloat *)a)[t] = tile[t];
}
KERNEL(gravity, double, double, 24) {
    double fx = 0, fy = 0;
    EACH(i) {
        double dx = b[i] - 2, dy = c[i] + 1, r2 = dx * dx + dy * dy, k = 1 / (r2 * __builtin_sqrt(r2));
        fx += k * dx, fy += k * dy;
    }
    a[0] = fx, a[1] = fy;
}
KERNEL(add_with_carry, u64, u64, 24) {
    u64 carry = 0;
    EACH(i) {
        unsigned __int128 s = (unsigned __int128)b[i] + c[i] + carry;
        a[i] = (u64)s, carry = (u64)(s >> 64);
    }
}
