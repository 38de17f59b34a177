# The benchmark's own library, which is never installed.  Read after the project's Makefile.

limit_objects := $(patsubst %.c,%.o,$(call find,test/bench/limits/*.c))

$(limit_objects): %.o: %.c compile.stamp
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(CPPFLAGS) -MMD -MP -c -o $@ $<

# The extension exports only its entry points, so this links a copy of what it calls.
bench_limits.a: $(filter-out src/streaming.o,$(OBJS))
	rm -f $@
	ar qcs $@ $^

bench_limits.so: $(limit_objects) bench_limits.a
	$(CC) $(CFLAGS) -shared -Wl,-Bsymbolic -o $@ $^ $(LDFLAGS) $(LDFLAGS_SL)

-include $(limit_objects:.o=.d)
