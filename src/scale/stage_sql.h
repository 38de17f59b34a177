/*
 * The text of a split query's pieces.  It names all that is not in pg_catalog
 * by its schema, and its constants mean the same under any settings.
 */
#ifndef STREAMING_STAGE_SQL_H
#define STREAMING_STAGE_SQL_H

#include "access/tupdesc.h"
#include "nodes/parsenodes.h"

#include "source/source.h"

/* Returns the level for AtEOXact_GUC().  With "own_schema" the extension's functions are found too. */
extern int use_plain_settings(bool own_schema);

extern char *select_sql(const Query *select);

/* For CREATE TABLE. */
extern char *column_definitions_sql(TupleDesc columns);

/* ARRAY[streaming.source(...), ...] */
extern char *sources_sql(const SourceSpec *sources, int count);

/* The same for the tables of the nodes' rows, which have an event time if it is not NULL. */
extern char *part_sources_sql(List *tables, const char *event_time, bool retract);

/* The UNION ALL of a SELECT from each table. */
extern char *union_sql(List *tables, const char *targets, const char *condition);

#endif
