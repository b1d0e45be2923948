$(BUILD)/obj/plugins/mica/ilp.o tidy/plugins/mica/ilp.c: PUBLIC += -msse4.1
