/*
 * Writers apply single changes to the table, at once or when they are flushed.
 */
#ifndef STREAMING_SINK_WRITER_H
#define STREAMING_SINK_WRITER_H

#include "sink/row.h"
#include "sink/target.h"

typedef struct SinkWriter SinkWriter;

struct SinkWriter
{
	/* Starts a batch, which the current context outlasts.  The table is not opened yet. */
	void (*begin)(SinkWriter *writer);

	/* Takes effect after the updates and deletes that came before it. */
	void (*insert)(SinkWriter *writer, const SinkRow *row);

	/*
	 * These wait for whoever has locked the old row.  They do nothing, and
	 * return false, if it has been changed or deleted since it was read.
	 */
	bool (*update)(SinkWriter *writer, const SinkRow *old, const SinkRow *row);
	bool (*delete)(SinkWriter *writer, const SinkRow *old);

	/* Makes all changes visible to a new snapshot, and closes the table. */
	void (*flush)(SinkWriter *writer);

	/* Raises the error that an insert would meet whatever its rows.  May be NULL. */
	void (*probe)(SinkWriter *writer);

	/* Does any kind of change meet this error whatever its rows?  May be NULL. */
	bool (*always_meets)(SinkWriter *writer, const ErrorData *error);

	/* Inserts rows of the table's types, once each, or does nothing and returns false.  May be NULL. */
	bool (*insert_vector)(SinkWriter *writer, const Rows *rows);
};

/* Both live in the current context.  The first is for a target with direct_writes. */
extern SinkWriter *sink_direct_writer_create(const SinkTarget *target);
extern SinkWriter *sink_planned_writer_create(const SinkTarget *target);

static inline SinkWriter *
sink_writer_create(const SinkTarget *target)
{
	return target->direct_writes ? sink_direct_writer_create(target) : sink_planned_writer_create(target);
}

#endif
