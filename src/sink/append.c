/*
 * SINK_APPEND: each row goes straight to the writer.
 */
#include "postgres.h"

#include "sink/method.h"

typedef struct Append
{
	SinkApplier base;
	SinkWriter *writer;
} Append;

static void
append_add(SinkApplier *self, SinkRow *row)
{
	SinkWriter *writer = ((Append *) self)->writer;

	writer->insert(writer, row);
}

SinkApplier *
sink_append_create(SinkWriter *writer)
{
	Append *append = palloc0(sizeof(Append));

	append->base.add = append_add;
	append->writer = writer;
	return &append->base;
}
