-- The functions whose arguments and results a memory trace records, each with what it does (see streams/calls.h). An
-- event's tag is the position here, from 0, and stored traces hold it: add names at the end only.
local groups = {
  { "allocate", "malloc valloc pvalloc _Znwm _Znam _ZnwmSt11align_val_t _ZnamSt11align_val_t" },
  { "allocate-array", "calloc" },
  { "allocate-aligned", "aligned_alloc memalign" },
  { "allocate-through", "posix_memalign" },
  { "reallocate", "realloc" },
  { "free", "free _ZdlPv _ZdlPvm _ZdaPv _ZdaPvm _ZdlPvSt11align_val_t _ZdlPvmSt11align_val_t _ZdaPvSt11align_val_t" },
  { "map", "mmap" },
  { "remap", "mremap" },
  { "unmap", "munmap" },
  { "create", "pthread_create" },
  { "join", "pthread_join" },
  { "barrier", "pthread_barrier_wait" },
  { "signal", "pthread_cond_signal pthread_cond_broadcast sem_post" },
  { "wait", "pthread_cond_wait pthread_cond_timedwait pthread_cond_clockwait sem_wait sem_timedwait" },
  { "parallel", "GOMP_parallel GOMP_parallel_start GOMP_parallel_end GOMP_parallel_sections GOMP_parallel_reductions" },
  { "parallel", "GOMP_parallel_loop_static GOMP_parallel_loop_dynamic GOMP_parallel_loop_guided" },
  { "parallel", "GOMP_parallel_loop_runtime GOMP_parallel_loop_nonmonotonic_dynamic __kmpc_fork_call" },
  { "parallel", "GOMP_parallel_loop_nonmonotonic_guided GOMP_parallel_loop_maybe_nonmonotonic_runtime" },
  { "team-barrier", "GOMP_barrier GOMP_barrier_cancel GOMP_loop_end GOMP_sections_end __kmpc_barrier" },
}

---@type { names: string[], roles: string[] }
local watched = { names = {}, roles = {} }

for _, group in ipairs(groups) do
  for name in group[2]:gmatch("%S+") do
    table.insert(watched.names, name)
    table.insert(watched.roles, group[1])
  end
end

return watched
