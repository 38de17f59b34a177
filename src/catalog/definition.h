/*
 * Query definitions: what create_query was given, and what it decided.
 *
 * Reads use the latest snapshot, and return copies in the current context.
 */
#ifndef STREAMING_DEFINITION_H
#define STREAMING_DEFINITION_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"
#include "utils/array.h"
#include "utils/jsonb.h"
#include "utils/snapshot.h"
#include "utils/uuid.h"

/* It also stands for the query's rows in those of our tables that have no format of their own. */
#define DEFINITION_FORMAT 1

typedef struct Definition
{
	int32 query;
	int32 format;
	char *name;
	pg_uuid_t id;
	Oid view;	   /* holds the SELECT; its owner owns the query */
	List *sources; /* the tables' OIDs, in order */
	Oid sink;	   /* InvalidOid with option foreach_batch */
	Oid sink_view; /* selects the sink's columns, in the order of the query's; nothing if there is no sink */
	char *output_mode;
	char *trigger;
	Jsonb *options;
	ArrayType *settings;
	char *time_zone; /* in which event times are local; NULL if they are timestamptz */
	bool vectorize;
	char *fingerprint;
	List *row_secured; /* the tables under whose policies it was created */
	TimestampTz altered_at;
	int64 moved_version; /* of the state, when it was last moved or rewritten without its past; or 0 */
	int64 first_batch;	 /* under the present SELECT */
	bool partial_groups; /* may stored groups lack aggregates that were added later? */
	bool made_sink;		 /* did create_query make the table? */
	bool chose_mode;	 /* was the output mode left to create_query? */
	Oid rejects;		 /* the table of that option, or InvalidOid */
	Oid rejects_view;	 /* selects its columns; InvalidOid with it */
} Definition;

/* False before CREATE EXTENSION and after DROP EXTENSION. */
extern bool definitions_exist(void);

extern int32 definition_next_number(void);
extern void definition_insert(const Definition *definition);

/* Stores it again, with the time.  The caller holds the query's lock. */
extern void definition_update(const Definition *definition);

/* A query that a later release made can be listed, stopped and dropped.  Call this before running or changing one. */
extern void definition_check_format(const Definition *definition);

extern void definition_delete(int32 query);

/* These three return NULL if there is none. */
extern Definition *definition_read(int32 query);
extern Definition *definition_read_under(int32 query, Snapshot snapshot);
extern Definition *definition_find(const char *name);

extern List *definition_list(void);

/* InvalidOid if the query's view is gone. */
extern Oid definition_owner(const Definition *definition);

#endif
