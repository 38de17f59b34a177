/*
 * Sinks: how a batch's output reaches an ordinary table.
 *
 * Everything here runs as the query's owner, whose rights on the table are
 * checked, and inside a transaction with an active snapshot.
 */
#ifndef STREAMING_SINK_H
#define STREAMING_SINK_H

#include "nodes/primnodes.h"

#include "vector/vector.h"

typedef enum SinkMethod
{
	/* Each row is inserted. */
	SINK_APPEND,

	/* A key that the batch writes or removes ends up with just the rows written for it. */
	SINK_BY_KEY,

	/* The table ends up with just the rows written; only the difference is applied. */
	SINK_REPLACE,

	/* A row is inserted, or deleted, as many times as its weight says.  The key is all columns. */
	SINK_WEIGHTED
} SinkMethod;

typedef struct SinkSpec
{
	SinkMethod method;
	TupleDesc columns; /* with distinct names */

	/* For SINK_BY_KEY and SINK_WEIGHTED.  With no key column, all rows have the same key. */
	int nkeys;
	int *keys;			  /* positions in "columns", from 0 */
	bool one_row_per_key; /* a batch writes at most one row for a key */
	bool keys_stay_apart; /* a table whose column could make two keys one is refused */

	bool careful;		/* rows that the table refuses are set aside: see worker/careful.h */
	bool takes_rejects; /* it is the table of that option */
	bool per_node;		/* other Citus nodes run the query too, each for its own shards of the table */
	bool in_parts;		/* for a careful SINK_BY_KEY: see Sink.parts */
} SinkSpec;

static inline bool
sink_spec_has_key(const SinkSpec *spec, int column)
{
	for (int i = 0; i < spec->nkeys; i++)
	{
		if (spec->keys[i] == column)
			return true;
	}
	return false;
}

/* What messages call the table. */
static inline const char *
sink_noun(const SinkSpec *spec)
{
	return spec->takes_rejects ? "rejects table" : "sink";
}

/* Does it find rows through an index? */
static inline bool
sink_is_indexed(const SinkSpec *spec)
{
	return spec->method == SINK_BY_KEY || spec->method == SINK_WEIGHTED;
}

typedef struct Sink Sink;

struct Sink
{
	/* Takes rows of spec->columns.  For SINK_BY_KEY, one with a negative weight removes its key. */
	RowConsumer write;

	/* For SINK_BY_KEY: takes rows of just the key columns, before or after any write of that key. */
	RowConsumer remove;

	/* Starts a batch, and locks the table. */
	void (*begin)(Sink *sink);

	/* Applies what is still buffered; returns how many rows were written, or for SINK_WEIGHTED, changed. */
	int64 (*finish)(Sink *sink);

	/*
	 * Only a careful sink that appends to a table has this.  It writes at once, in
	 * the caller's subtransaction.  From then on in the batch, "write" only counts.
	 */
	RowConsumer write_ahead;

	/*
	 * For a table with spec->in_parts: a sink that is not careful, and takes some
	 * keys as a batch of their own, in the caller's subtransaction.  "write" then
	 * only counts, and "remove" takes effect at once.
	 */
	Sink *parts;

	/* Raises an error that "parts" has met, if a statement meets it with no rows too. */
	void (*raise_unless_of_rows)(Sink *sink, ErrorData *error);
};

/* A column's type and collation as SQL.  Raises an error if no table can hold it. */
extern char *sink_column_type(Form_pg_attribute column);

/* Creates a table that suits the spec, with the index that its method needs. */
extern Oid sink_table_create(RangeVar *name, const SinkSpec *spec);

/*
 * Makes sure that an existing table can serve, or raises an error that says
 * why not.  Columns are matched by name; further ones take their defaults.
 */
extern void sink_table_adopt(Oid relid, const SinkSpec *spec);

/*
 * A sink that lives in the current context, across transactions, until the
 * table's definition changes.  Column i of the spec goes to column attnums[i].
 */
extern Sink *sink_table_open(Oid relid, const SinkSpec *spec, const AttrNumber *attnums);

/* Holds the sorts of this process's sink to so much together, where maintenance_work_mem would allow more. */
extern void sink_limit_sorts(int64 bytes);

#endif
