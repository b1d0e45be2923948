-- Whose time it is: the program's, or that of a library that the program called.
local categories = {}

--- In the order in which they are shown.
categories.NAMES = { "program", "math", "openmp", "mpi", "io", "system" }

---@param words string
---@return table<string, true>
local function set_of(words)
  local set = {}
  for word in words:gmatch("%S+") do
    set[word] = true
  end
  return set
end

-- Globs for the name of an object's file, without `lib`.
categories.LIBRARIES = {
  openmp = "gomp[.-]* omp.* omp5.* iomp5.* nvomp.*",
  mpi = "mpi[._-]* mpich* mpifort* mpicxx* mpiwrapper* open-pal* open-rte* pmi* mca_* uc[pstm].* fabric.* psm*",
  math = "m.so* m-2* mvec* *blas* *lapack* blis* mkl_* fftw* imf.* svml.* sleef* amdlibm* gsl.* quadmath*",
  io = "hdf5* netcdf* pnetcdf* adios*",
  system = "c.so* c-2* pthread* dl.* rt.* stdc++* c++* gcc_s* gfortran* ifcore* hwloc* event* numa.* ld-* ld.so* [[]*",
}

-- Patterns for the functions of those libraries, which a static program has inside it.
local FUNCTIONS = {
  openmp = { "^GOMP_", "^gomp_", "^__kmp", "^omp_[gs]et_" },
  mpi = { "^P?MPI_", "^p?mpi_.*_$", "^MPID", "^MPIR_", "^ompi_", "^opal_" },
  math = { "^__ieee754_", "^_ZGV%a[NM]%d", "^__svml_", "^_gfortran_matmul" },
  io = {
    "^_IO_",
    "^_gfortran_st_",
    "^_gfortran_transfer_",
    "^_*v?[fds]?printf",
    "^_*[%w_]*fscanf",
    "^_ZN?S[oi]",
    "^_ZNSt13basic_filebuf",
  },
  system = { "^__libc_start", "^_start$", "^start_thread$", "^_*clone3?$" },
}
local MATH = set_of(
  "exp exp2 exp10 expm1 log log2 log10 log1p pow cbrt hypot fmod erf erfc "
    .. "sin cos tan sincos asin acos atan atan2 sinh cosh tanh"
)
local IO = set_of(
  "read write pread pread64 pwrite pwrite64 readv writev open open64 openat close fsync fdatasync lseek lseek64 "
    .. "fread fwrite fopen fclose fflush fgets fputs fputc puts getline getdelim putchar"
)

---@param path string
---@return string?
function categories.of_object(path)
  local name = bina.sys.basename(path):gsub("^lib", "")
  for _, category in ipairs(categories.NAMES) do
    for glob in (categories.LIBRARIES[category] or ""):gmatch("%S+") do
      if (path:find("%.so") or path:find("^%[")) and bina.sys.match(glob, name) then
        return category
      end
    end
  end
end

---@param name string
---@param in_system boolean
---@return string?
local function of_function(name, in_system)
  for _, category in ipairs(categories.NAMES) do
    for _, pattern in ipairs(FUNCTIONS[category] or {}) do
      if name:find(pattern) then
        return category
      end
    end
  end
  local bare = name:gsub("^_+GI_", ""):gsub("^_+libc_", ""):gsub("^_+", ""):gsub("_nocancel$", "")
  if name:find("^__") and MATH[bare:match("^(%w-)f?_")] then
    return "math"
  end
  return in_system and IO[bare] and "io" or nil
end

--- The category of one function.
---@param object string
---@param name string
---@return string
function categories.of(object, name)
  local by_object = object ~= "[generated code]" and categories.of_object(object) or nil
  if by_object and by_object ~= "system" then
    return by_object
  end
  return of_function(name, by_object == "system") or by_object or "program"
end

--- The category of a stack is that of the library which the program entered: a memcpy inside MPI is MPI's time.
--- Also gives the position of the innermost frame of the program's own.
---@param places sample.Place[]
---@return string
---@return integer?
function categories.of_stack(places)
  local category = places[1].owner.category
  for i, place in ipairs(places) do
    local own = place.owner.category
    if own == "program" then
      return category, i
    end
    -- A library's threads wait in the OpenMP runtime, and what the runtime calls is not its own work.
    category = (own == "system" or own == "openmp" and category == "math") and category or own
  end
  return category, nil
end

return categories
