/*
 * Fuzz targets, which libFuzzer drives inside a single-user server.  So decoders
 * meet the real catalogs, memory contexts and error handling.
 *
 * An input's first byte picks one of a target's variants, such as a set of
 * columns.  The rest is what its decoder reads.
 */
#ifndef STREAMING_FUZZ_H
#define STREAMING_FUZZ_H

#include "vector/record.h"

typedef struct FuzzTarget
{
	int nvariants;

	/* Gives add_seed() what the real writers make.  Its memory lasts. */
	void (*prepare)(int variant);

	/* May change the input, which is aligned and has no byte to spare. */
	void (*decode)(int variant, char *input, Size size);
} FuzzTarget;

/* Each file of targets/ defines one, under the file's name. */
#define FUZZ_TARGET(name) __attribute__((visibility("default"))) const FuzzTarget fuzz_target_##name

/* The run fails if a seed cannot be decoded. */
extern void add_seed(int variant, const char *data, Size size);

/* Ends the run as a crash would, if something that must hold does not. */
#define REQUIRE(condition) ((condition) ? (void) 0 : report_broken(#condition, __FILE__, __LINE__))
extern void report_broken(const char *condition, const char *file, int line) __attribute__((noreturn));

/* samples.c.  Expressions over the table that schema.sql fills. */
typedef struct Samples
{
	TupleDesc desc;
	Rows *rows;
} Samples;

extern Samples samples_select(const char *columns);

/* Reads each byte of each value where the sanitizer sees it. */
extern void touch_bytes(Bytes bytes);
extern void touch_vector(const Vector *vector, int count, int16 typlen, bool by_value);
extern void touch_columns(const Vector *columns, int count, TupleDesc desc);

#endif
