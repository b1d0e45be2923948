/* k-means with seeded k-means++ starts: the best of several. */
#include "phases.h"

#include <math.h>
#include <string.h>

enum { MOST_ROUNDS = 100 };

typedef struct problem {
    size_t count, dimensions, k;
    const double *points;
    double *centres, *distances;
    uint64_t *labels, *sizes;
    uint64_t seed;
} problem;

static double squared_distance(const problem *self, size_t point, size_t centre) {
    const double *a = self->points + point * self->dimensions, *b = self->centres + centre * self->dimensions;
    double sum = 0;
    for (size_t i = 0; i < self->dimensions; i++) sum += (a[i] - b[i]) * (a[i] - b[i]);
    return sum;
}

/* Each next centre is a point, drawn by its squared distance from those so far. */
static void choose_starts(problem *self) {
    for (size_t i = 0; i < self->count; i++) self->distances[i] = 1;
    for (size_t centre = 0; centre < self->k; centre++) {
        double total = 0;
        for (size_t i = 0; i < self->count; i++) total += self->distances[i];
        double left = total * ldexp((double)(mix(++self->seed) >> 11), -53);
        size_t chosen = 0;
        while (chosen + 1 < self->count && (left -= self->distances[chosen]) >= 0) chosen++;
        memcpy(self->centres + centre * self->dimensions, self->points + chosen * self->dimensions,
               self->dimensions * sizeof(double));
        for (size_t i = 0; i < self->count; i++)
            self->distances[i] =
                centre ? fmin(self->distances[i], squared_distance(self, i, centre)) : squared_distance(self, i, 0);
    }
}

/* Returns whether any label changed. */
static bool assign(problem *self) {
    bool changed = false;
    for (size_t i = 0; i < self->count; i++) {
        uint64_t best = 0;
        self->distances[i] = INFINITY;
        for (size_t centre = 0; centre < self->k; centre++) {
            double distance = squared_distance(self, i, centre);
            if (distance < self->distances[i]) self->distances[i] = distance, best = centre;
        }
        changed |= self->labels[i] != best + 1;
        self->labels[i] = best + 1;
    }
    return changed;
}

static void move_centres(problem *self) {
    memset(self->sizes, 0, self->k * sizeof *self->sizes);
    for (size_t i = 0; i < self->count; i++) {
        double *centre = self->centres + (self->labels[i] - 1) * self->dimensions,
               size = (double)++self->sizes[self->labels[i] - 1];
        for (size_t d = 0; d < self->dimensions; d++)
            centre[d] += (self->points[i * self->dimensions + d] - centre[d]) / size;
    }
}

static double solve(problem *self) {
    double total = 0;
    memset(self->labels, 0, self->count * sizeof *self->labels);
    choose_starts(self);
    for (int round = 0; assign(self) && round < MOST_ROUNDS; round++) move_centres(self);
    for (size_t i = 0; i < self->count; i++) total += self->distances[i];
    return total;
}

static void *scratch(lua_State *L, size_t count) { return lua_newuserdatauv(L, count * sizeof(double), 0); }

int cluster(lua_State *L) {
    lua_Integer count = luaL_len(L, 1), k = luaL_checkinteger(L, 2), restarts = luaL_checkinteger(L, 3);
    luaL_argcheck(L, k >= 1 && k <= count && restarts >= 1 && lua_geti(L, 1, 1) == LUA_TTABLE, 2,
                  "needs from 1 to as many as the points");
    problem self = {(size_t)count, (size_t)luaL_len(L, -1), (size_t)k};
    double *points = scratch(L, self.count * self.dimensions), least = INFINITY;
    for (size_t i = 0; i < self.count * self.dimensions; i++, lua_pop(L, 2)) {
        lua_geti(L, 1, (lua_Integer)(i / self.dimensions) + 1);
        lua_geti(L, -1, (lua_Integer)(i % self.dimensions) + 1);
        points[i] = lua_tonumber(L, -1);
    }
    self = (problem){self.count,
                     self.dimensions,
                     self.k,
                     points,
                     scratch(L, self.k * self.dimensions),
                     scratch(L, self.count),
                     scratch(L, self.count),
                     scratch(L, self.k)};
    lua_pushnil(L);
    while (restarts--) {
        double total = solve(&self);
        if (total >= least) continue;
        least = total;
        lua_pop(L, 1);
        push_integers(L, self.labels, self.count);
    }
    lua_pushnumber(L, least);
    return 2;
}
