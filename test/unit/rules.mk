# Unit tests of plugins link the objects under test.
$(BUILD)/test/streams_test $(BUILD)/test/mica_test: $(addprefix $(BUILD)/obj/plugins/common/streams/,containers.o reuse.o)
$(BUILD)/test/mica_test: $(addprefix $(BUILD)/obj/plugins/mica/,ilp.o ppm.o registers.o memory.o strides.o)
$(BUILD)/test/caches_test: $(addprefix $(BUILD)/obj/plugins/,common/streams/containers.o memprof/caches.o)
$(BUILD)/obj/test/unit/caches_test.o tidy/test/unit/caches_test.c: PUBLIC += -Iplugins -march=x86-64-v2
$(BUILD)/obj/test/unit/mica_test.o: PUBLIC += -Iplugins
