-- The functions whose arguments and results a memory trace records. An event's tag is the position here, from 0, and
-- stored traces hold it: add names at the end only.
return { "malloc", "calloc", "realloc", "free" }
