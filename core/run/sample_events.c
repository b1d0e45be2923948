/* Sampling by perf_event_open's CPU clock. An event that threads inherit must be opened on each processor, and each
 * has a ring of its own, so the rings are merged by time: a sample must come after the mapping that it falls in. */
#include "base/error.h"
#include "run/sampler.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    LARGEST_RING = 1 << 22,
    SMALLEST_RING = 1 << 16,
    LOCKED_FOR_ALL = 1 << 19,
    LARGEST_RECORD = 1 << 16,
    PATIENCE_MS = 50
};

typedef struct ring {
    int fd;
    struct perf_event_mmap_page *header;
    const uint8_t *data;
    size_t size;
} ring;

typedef struct events {
    VEC(ring) rings;
    uint64_t record[LARGEST_RECORD / sizeof(uint64_t)];
} events;

typedef struct sample_record {
    struct perf_event_header header;
    int32_t pid, tid;
    uint64_t time, abi, rest[]; /* the registers, the size of the stack, its bytes, and how many of them are real */
} sample_record;

typedef struct map_record {
    struct perf_event_header header;
    int32_t pid, tid;
    uint64_t start, size, offset;
    char path[];
} map_record;

typedef struct task_record {
    struct perf_event_header header;
    int32_t pid, parent, tid, parent_tid;
} task_record;

static uint64_t period_of(const bina_sampler *self) {
    return self->options.faults ? 0 : 1000000000 / self->options.frequency;
}

static int open_event(bina_sampler *self, int processor, size_t ring_size) {
    struct perf_event_attr event = {
        .size = sizeof event,
        .type = PERF_TYPE_SOFTWARE,
        .config = self->options.faults ? PERF_COUNT_SW_PAGE_FAULTS : PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = self->options.faults ? self->options.faults : period_of(self),
        .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        .sample_regs_user = HOST_REGISTERS.event_mask,
        .sample_stack_user = self->options.stack_size,
        .disabled = 1,
        .enable_on_exec = 1,
        .inherit = 1,
        .exclude_kernel = !self->result.kernel,
        .exclude_hv = 1,
        .mmap = 1,
        .comm = 1,
        .task = 1,
        .sample_id_all = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
        .watermark = 1,
        .wakeup_watermark = (uint32_t)ring_size / 4,
    };
    return (int)syscall(SYS_perf_event_open, &event, self->root, processor, -1, PERF_FLAG_FD_CLOEXEC);
}

/* A user may lock little memory, so it settles for what it gets. */
static bool add_ring(bina_sampler *self, events *e, int processor, size_t *size) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    for (;; *size /= 2) {
        int fd = open_event(self, processor, *size);
        if (fd < 0 && self->result.kernel && (errno == EACCES || errno == EPERM)) {
            self->result.kernel = false;
            fd = open_event(self, processor, *size);
        }
        if (fd < 0) return errno == ENODEV; /* the processor is offline */
        uint8_t *memory = mmap(nullptr, page + *size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        if (memory != MAP_FAILED) {
            PUSH(&self->memory, e->rings, (ring){fd, (void *)memory, memory + page, *size});
            return true;
        }
        close(fd);
        if (*size == SMALLEST_RING) return false;
    }
}

static void end(bina_sampler *self) {
    events *e = self->method_state;
    for (uint32_t i = 0; e && i < e->rings.count; i++) {
        const ring *r = &e->rings.at[i];
        munmap(r->header, (size_t)(r->data - (const uint8_t *)r->header) + r->size);
        close(r->fd);
    }
    self->method_state = nullptr;
}

static bool add_rings(bina_sampler *self, size_t size) {
    events *e = self->method_state = NEW(&self->memory, events, 1);
    cpu_set_t allowed;
    bool knows = sched_getaffinity(self->root, sizeof allowed, &allowed) == 0;
    for (int processor = 0; processor < sysconf(_SC_NPROCESSORS_CONF); processor++) {
        size_t least = SMALLEST_RING; /* a rank that is bound to some processors seldom moves to others */
        if (!add_ring(self, e, processor, !knows || CPU_ISSET(processor, &allowed) ? &size : &least)) return false;
    }
    return e->rings.count;
}

static bool start(bina_sampler *self, bina_error *error) {
    self->result.kernel = true;
    size_t size = sysconf(_SC_NPROCESSORS_CONF) > 8 ? LARGEST_RING / 4 : LARGEST_RING;
    if (add_rings(self, size)) return true;
    end(self); /* perhaps the first rings left nothing for the last */
    return add_rings(self, LOCKED_FOR_ALL / 2) || fail(error, "perf_event_open: %s", strerror(errno));
}

static void copy_out(const ring *r, uint64_t position, void *to, size_t size) {
    size_t offset = position % r->size, first = size < r->size - offset ? size : r->size - offset;
    memcpy(mempcpy(to, r->data + offset, first), r->data, size - first);
}

/* The time of a ring's next record, which is the last word of all but a sample; UINT64_MAX if it has none. */
static uint64_t next_time(const ring *r, struct perf_event_header *header) {
    uint64_t tail = r->header->data_tail, time;
    if (tail == __atomic_load_n(&r->header->data_head, __ATOMIC_ACQUIRE)) return UINT64_MAX;
    copy_out(r, tail, header, sizeof *header);
    size_t offset = header->type == PERF_RECORD_SAMPLE ? offsetof(sample_record, time) : header->size - sizeof time;
    copy_out(r, tail + offset, &time, sizeof time);
    return time;
}

static void take_sample(bina_sampler *self, const sample_record *record) {
    if (record->abi != PERF_SAMPLE_REGS_ABI_64) return;
    snapshot moment = {record->pid, record->tid, period_of(self)};
    int count = __builtin_popcountll(HOST_REGISTERS.event_mask);
    for (int i = 0; i < count; i++) moment.registers[HOST_REGISTERS.event_columns[i]] = record->rest[i];
    const uint64_t *stack = &record->rest[count + 1], room = record->rest[count];
    moment.stack = (const uint8_t *)stack;
    moment.stack_size = room ? stack[room / sizeof *stack] : 0;
    sampler_add(self, &moment);
}

static void take_record(bina_sampler *self, const void *record) {
    const struct perf_event_header *header = record;
    const map_record *map = record;
    const task_record *task = record;
    switch (header->type) {
    case PERF_RECORD_SAMPLE: take_sample(self, record); break;
    case PERF_RECORD_MMAP: sampler_map(self, map->pid, map->start, map->size, map->offset, map->path); break;
    case PERF_RECORD_COMM:
        if (header->misc & PERF_RECORD_MISC_COMM_EXEC) sampler_forget(self, task->pid);
        break;
    case PERF_RECORD_FORK:
        if (task->pid != task->parent) sampler_fork(self, task->parent, task->pid);
        sampler_thread(self, task->pid, task->tid);
        break;
    case PERF_RECORD_LOST: self->result.lost += ((const uint64_t *)record)[2]; break;
    default: break;
    }
}

/* Takes the records up to now in the order of time. Later ones may yet be preceded by some on another ring. */
static void drain(bina_sampler *self, events *e) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    for (;;) {
        uint64_t earliest = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
        const ring *first = nullptr;
        struct perf_event_header header;
        for (const ring *r = e->rings.at; r < e->rings.at + e->rings.count; r++) {
            uint64_t time = next_time(r, &header);
            if (time < earliest) earliest = time, first = r;
        }
        if (!first) return;
        next_time(first, &header);
        copy_out(first, first->header->data_tail, e->record, header.size);
        __atomic_store_n(&first->header->data_tail, first->header->data_tail + header.size, __ATOMIC_RELEASE);
        take_record(self, e->record);
    }
}

static void watch(bina_sampler *self) {
    events *e = self->method_state;
    struct pollfd *waits = NEW(&self->memory, struct pollfd, e->rings.count + 1);
    waits[0] = (struct pollfd){self->stop, POLLIN};
    for (uint32_t i = 0; i < e->rings.count; i++) waits[i + 1] = (struct pollfd){e->rings.at[i].fd, POLLIN};
    while (!waits[0].revents) {
        poll(waits, e->rings.count + 1, PATIENCE_MS);
        drain(self, e);
        for (uint32_t i = 1; i <= e->rings.count; i++)
            if (waits[i].revents & POLLHUP) waits[i].fd = -1;
    }
}

const sample_method BY_EVENTS = {start, watch, end};
