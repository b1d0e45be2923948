/* More kernels for developing the cycle model; kernel.h has the rules. */
#include "kernel.h"

KERNEL(copy_scaled, double, double, 16) { EACH(i) a[i] = 1.1 * b[i]; }
KERNEL(fill_ramp, i32, i32, 4) { EACH(i) a[i] = 3 * (i32)i + 1; }
KERNEL(schoenauer, float, float, 16) { EACH(i) a[i] = b[i] + c[i] * b[i + 512]; }
KERNEL(two_outputs, double, double, 32) {
    EACH(i) {
        a[2 * i] = b[i] + c[i];
        a[2 * i + 1] = b[i] - c[i];
    }
}
KERNEL(reverse_copy, u32, u32, 8) { EACH(i) a[i] = b[n - i]; }
KERNEL(kahan_sum, double, double, 8) {
    double s = 0, lost = 0;
    EACH(i) {
        double y = b[i] - lost, t = s + y;
        lost = (t - s) - y;
        s = t;
    }
    *a = s;
}
KERNEL(mean_and_square, float, float, 4) {
    float s = 0, q = 0;
    EACH(i) s += b[i], q += b[i] * b[i];
    a[0] = s, a[1] = q;
}
KERNEL(count_above, i64, double, 8) {
    i64 k = 0;
    EACH(i) k += b[i] > 1.0;
    *a = k;
}
KERNEL(int_extremes, i32, i32, 4) {
    i32 lo = 0, hi = 0;
    EACH(i) lo = b[i] < lo ? b[i] : lo, hi = b[i] > hi ? b[i] : hi;
    a[0] = lo, a[1] = hi;
}
KERNEL(bit_count, u64, u64, 8) {
    u64 k = 0;
    EACH(i) {
        u64 v = b[i] - (b[i] >> 1 & 0x5555555555555555);
        v = (v & 0x3333333333333333) + (v >> 2 & 0x3333333333333333);
        k += ((v + (v >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
    }
    *a = k;
}
KERNEL(thomas_forward, double, double, 24) {
    double p = 0.3;
    EACH(i) a[i] = p = c[i] / (4 + b[i] - p);
}
KERNEL(seidel, double, double, 16) { EACH(i) a[i] = 0.3 * (a[i - 1] + a[i + 1] + b[i]); }
KERNEL(memory_counter, u64, u64, 8) {
    volatile u64 *t = a;
    EACH(i) *t += b[i];
}
KERNEL(lagged_ints, u32, u32, 8) {
    volatile u32 *u = a;
    EACH(i) u[i] = u[i - 1] * 5 + b[i];
}
KERNEL(fir8, float, float, 8) {
    EACH(i) {
        float s = 0;
        UNROLLED(k, 8) s += b[i + k] * (0.1f + k);
        a[i] = s;
    }
}
KERNEL(star7, double, double, 24) {
    EACH(i) a[i] = 0.4 * b[i] + 0.1 * (b[i - 1] + b[i + 1] + b[i - 16] + b[i + 16] + b[i - 160] + b[i + 160]);
}
KERNEL(lennard_jones, double, double, 24) {
    EACH(i) {
        double r = 1 / (b[i] * b[i] + c[i] * c[i]), r6 = r * r * r;
        a[i] = r6 * (48 * r6 - 24) * r;
    }
}
KERNEL(normalize3, float, float, 24) {
    EACH(i) {
        float k = 1 / __builtin_sqrtf(b[3 * i] * b[3 * i] + b[3 * i + 1] * b[3 * i + 1] + b[3 * i + 2] * b[3 * i + 2]);
        UNROLLED(d, 3) a[3 * i + d] = k * b[3 * i + d];
    }
}
KERNEL(narrow, float, double, 12) { EACH(i) a[i] = (float)b[i]; }
KERNEL(quantize, i32, float, 8) { EACH(i) a[i] = (i32)(b[i] * 100); }
KERNEL(mixed_precision, float, float, 12) { EACH(i) a[i] = 0.9 * b[i] + 0.1 * c[i]; }
KERNEL(estrin, double, double, 16) {
    EACH(i) {
        double t = b[i], t2 = t * t, t4 = t2 * t2;
        a[i] = (1 + 0.5 * t + t2 * (0.3 + 0.2 * t)) + t4 * (0.1 + 0.07 * t + t2 * (0.05 + 0.01 * t));
    }
}
KERNEL(horner14, float, float, 8) {
    EACH(i) {
        float p = 0.11f;
        UNROLLED(k, 14) p = p * b[i] + 1.0f / (k + 3);
        a[i] = p;
    }
}
KERNEL(sparse_dot, double, double, 13) {
    double s = 0;
    EACH(i) s += b[i] * c[x[i]];
    *a = s;
}
KERNEL(scatter, float, float, 9) { EACH(i) a[x[i]] = b[i]; }
KERNEL(table_lookup, i32, u8, 6) { EACH(i) a[i] = x[b[i]]; }
KERNEL(murmur, u32, u32, 8) {
    EACH(i) {
        u32 h = b[i];
        h = (h ^ h >> 16) * 0x85ebca6b;
        h = (h ^ h >> 13) * 0xc2b2ae35;
        a[i] = h ^ h >> 16;
    }
}
KERNEL(adler, u32, u8, 2) {
    u32 p = 1, q = 0;
    EACH(i) p += b[i], q += p;
    *a = p ^ q;
}
KERNEL(modulo_constant, u32, u32, 8) { EACH(i) a[i] = b[i] % 1000003; }
KERNEL(wide_multiply, u64, u64, 24) { EACH(i) a[i] = (u64)((unsigned __int128)b[i] * c[i] >> 64); }
KERNEL(blend_bytes, u8, u8, 3) { EACH(i) a[i] = (u8)((77 * b[i] + 179 * c[i]) >> 8); }
KERNEL(swap_bytes, u32, u32, 8) { EACH(i) a[i] = __builtin_bswap32(b[i]); }
KERNEL(dot16, i32, i16, 4) {
    i32 s = 0;
    EACH(i) s += b[i] * c[i];
    *a = s;
}
KERNEL(cross, double, double, 72) {
    EACH(i) UNROLLED(d, 3) {
        long p = 3 * i + (d + 1) % 3, q = 3 * i + (d + 2) % 3;
        a[3 * i + d] = b[p] * c[q] - b[q] * c[p];
    }
}
KERNEL(butterfly, float, float, 32) {
    EACH(i) {
        float p = b[4 * i] + b[4 * i + 2], q = b[4 * i] - b[4 * i + 2];
        float r = b[4 * i + 1] + b[4 * i + 3], s = b[4 * i + 1] - b[4 * i + 3];
        a[4 * i] = p + r, a[4 * i + 1] = q + s, a[4 * i + 2] = p - r, a[4 * i + 3] = q - s;
    }
}
KERNEL(quarter_round, u32, u32, 16) {
    u32 p = 1, q = 2, r = 3, s = 4;
    EACH(i) {
        p += q + b[i], s = rotl32(s ^ p, 16), r += s, q = rotl32(q ^ r, 12);
        p += q, s = rotl32(s ^ p, 8), r += s, q = rotl32(q ^ r, 7);
    }
    *a = p + q + r + s;
}
KERNEL(fill_constant, double, double, 8) { EACH(i) a[i] = 2.5; }
KERNEL(negate_in_place, float, float, 4) { EACH(i) a[i] = -a[i]; }
KERNEL(sum_three, i32, i32, 16) { EACH(i) a[i] = b[i] + c[i] + x[i % 256]; }
KERNEL(select_larger, double, double, 24) { EACH(i) a[i] = b[i] > c[i] ? b[i] : c[i]; }
KERNEL(select_ints, i64, i64, 24) { EACH(i) a[i] = b[i] < c[i] ? b[i] : c[i]; }
KERNEL(sum_bytes, u64, u8, 2) {
    u64 s = 0;
    EACH(i) s += b[i];
    *a = s;
}
KERNEL(sum_squares64, u64, u32, 4) {
    u64 s = 0;
    EACH(i) s += (u64)b[i] * b[i];
    *a = s;
}
KERNEL(product, double, double, 8) {
    double p = 1;
    EACH(i) p *= 1 + (b[i] - 1) * 0.01;
    *a = p;
}
KERNEL(weighted_moments, double, double, 16) {
    double w = 0, m = 0, q = 0;
    EACH(i) w += c[i], m += c[i] * b[i], q += c[i] * b[i] * b[i];
    a[0] = w, a[1] = m, a[2] = q;
}
KERNEL(complex_dot, float, float, 16) {
    float re = 0, im = 0;
    EACH(i) {
        re += b[2 * i] * c[2 * i] + b[2 * i + 1] * c[2 * i + 1];
        im += b[2 * i] * c[2 * i + 1] - b[2 * i + 1] * c[2 * i];
    }
    a[0] = re, a[1] = im;
}
KERNEL(newton_root, float, float, 8) {
    EACH(i) {
        float y = 1;
        UNROLLED(k, 3) y *= 1.5f - 0.5f * b[i] * y * y;
        a[i] = y;
    }
}
KERNEL(logistic, double, double, 8) {
    double y = 0.3;
    EACH(i) a[i] = y = 3.2 * y * (1 - y);
}
KERNEL(verlet, double, double, 32) {
    EACH(i) {
        a[2 * i + 1] = 0.5 * a[2 * i + 1] + 0.1 * b[i] / c[i];
        a[2 * i] = 0.5 * a[2 * i] + 0.1 * a[2 * i + 1];
    }
}
KERNEL(box9, float, float, 12) {
    EACH(i) {
        float s = 0;
        UNROLLED(k, 9) s += b[i + k % 3 + 64 * (k / 3)];
        a[i] = s / 9;
    }
}
KERNEL(differences, i16, i16, 4) { EACH(i) a[i] = (i16)(b[i + 1] - b[i]); }
KERNEL(saturate_bytes, u8, u8, 3) { EACH(i) a[i] = (u8)(b[i] + c[i] > 255 ? 255 : b[i] + c[i]); }
KERNEL(pack_bytes, u8, u32, 5) { EACH(i) a[i] = (u8)(b[i] >> 3); }
KERNEL(fixed_point, i16, i16, 6) { EACH(i) a[i] = (i16)(b[i] * c[i] >> 15); }
KERNEL(hex_digits, u8, u8, 3) {
    EACH(i) {
        a[2 * i] = (u8)((b[i] >> 4) + 'a');
        a[2 * i + 1] = (u8)((b[i] & 15) + 'a');
    }
}
KERNEL(divide_ints, u32, u32, 12) { EACH(i) a[i] = b[i] / (c[i] >> 12 | 1); }
KERNEL(shift_by_data, u64, u64, 24) { EACH(i) a[i] = b[i] << (c[i] & 31); }
KERNEL(leading_zeros, u32, u32, 8) { EACH(i) a[i] = (u32)__builtin_clz(b[i] | 1); }
KERNEL(histogram, u32, u32, 5) { EACH(i) a[x[i]] += 1; }
KERNEL(scatter_add, double, double, 13) { EACH(i) a[x[i]] = 0.5 * a[x[i]] + b[i]; }
KERNEL(double_lookup, i32, i32, 8) { EACH(i) a[i] = x[x[i]]; }
KERNEL(column_sum, double, double, 40) {
    double s = 0;
    EACH(i) s += b[5 * i];
    *a = s;
}
KERNEL(swap_arrays, float, float, 8) {
    EACH(i) {
        float t = a[i];
        a[i] = b[i], b[i] = t;
    }
}
KERNEL(transpose2, double, double, 64) { EACH(i) UNROLLED(k, 4) a[4 * i + k] = b[4 * i + k % 2 * 2 + k / 2]; }
KERNEL(fibonacci_mix, u64, u64, 8) {
    u64 p = 1, q = 1;
    EACH(i) {
        u64 r = p + (q ^ q >> 9);
        a[i] = r, p = q, q = r;
    }
}
KERNEL(two_hashes, u64, u64, 16) {
    u64 p = 1, q = 2;
    EACH(i) p = rotl64(p + b[i] * 0xc2b2ae3d27d4eb4f, 31) * 9, q = rotl64(q + c[i] * 0x9e3779b185ebca87, 27) * 5;
    *a = p ^ q;
}
KERNEL(longs_to_double, double, i64, 16) { EACH(i) a[i] = (double)(b[i] | 1); }
KERNEL(fraction, double, double, 16) { EACH(i) a[i] = 10 * b[i] - (i32)(10 * b[i]) + 1; }
KERNEL(gemv4, double, double, 48) {
    EACH(i) a[i] = 0.5 * a[i] + 0.1 * b[i] + 0.2 * b[i + 520] + 0.3 * c[i] + 0.4 * c[i + 520];
}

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
