/*
 * What the parts of a sink know about its table.
 */
#ifndef STREAMING_SINK_TARGET_H
#define STREAMING_SINK_TARGET_H

#include "utils/rel.h"

#include "sink/sink.h"

typedef struct SinkTarget
{
	MemoryContext context; /* lasts until the table's definition changes */
	const SinkSpec *spec;
	Oid relid;
	char *name;				   /* qualified and quoted */
	const AttrNumber *attnums; /* where each column of the spec goes */
	TupleDesc desc;			   /* those columns as the table has them, in the spec's order */
	Expr **casts;			   /* for each, a cast of a CaseTestExpr, or NULL */
	bool direct_reads;		   /* are all its rows in one relation, with no policy to hide any? */
	bool direct_writes;		   /* is there also nothing to a write but constraints and indexes? */
	bool has_shards;		   /* does Citus manage it? */
	bool is_shard;
} SinkTarget;

/* Describes the table in the current context; an error if it cannot serve. */
extern SinkTarget *sink_target_create(Relation table, const SinkSpec *spec, const AttrNumber *attnums);

/* Raises an error unless the current user may do all that the method needs. */
extern void sink_target_check_rights(const SinkTarget *target);

/*
 * Statements name the table, and no lock keeps its schema from being renamed.
 * After them, this raises an error that is retried if they may have met another.
 */
extern void sink_target_check_name(const SinkTarget *target);

/* The quoted name of a column of the spec. */
extern const char *sink_target_column(const SinkTarget *target, int column);

/* Which column of the spec goes to this column of the table?  -1 if none. */
extern int sink_target_position(const SinkTarget *target, AttrNumber attnum);

/* Is an INSERT that leaves this column out bound to fail? */
extern bool sink_column_needs_value(Relation table, AttrNumber attnum);

#endif
