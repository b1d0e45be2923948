$(BUILD)/obj/plugins/memprof/%.o tidy/plugins/memprof/%.c: PUBLIC += -msse4.1
