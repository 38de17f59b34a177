/*
 * Tables as sources: registering them for a query, and opening them.
 */
#ifndef STREAMING_TABLE_SOURCE_H
#define STREAMING_TABLE_SOURCE_H

#include "nodes/pg_list.h"
#include "utils/relcache.h"

#include "source/source.h"

/*
 * Raises an error unless the current user may stream from this relation: its
 * kind, the SELECT and TRIGGER rights, and row security.
 */
extern void table_source_check(Oid relid);

/* What a retract source needs beyond that.  The caller has locked out its writers. */
extern void table_source_check_retractable(Relation relation);

/* Parses an event_time argument; raises an error with a hint if it cannot serve. */
extern Expr *table_source_parse_event_time(Oid relid, const char *text);

/*
 * Starts capture for a query owned by the current user: waits for the tables'
 * open writers, and blocks new ones until the transaction ends.  columns[i]
 * holds the attribute numbers that the query reads from source i; those of the
 * event time are added here, and with "whole_rows" all.  The history of small tables is copied at once.
 */
extern void table_sources_register(int32 query, const SourceSpec *specs, Bitmapset **columns, int count, bool whole_rows, ShardScope scope);

/* What a query asked of its sources, which are these tables.  Needs no intact capture. */
extern SourceSpec *table_sources_specs(int32 query, List *relids);

/* Registers a query as if it were new: deletes its rows, mends its capture, and lifts its need for a reset. */
extern void table_sources_register_anew(int32 query, const SourceSpec *specs, Bitmapset **columns, int count, bool whole_rows, ShardScope scope);

/*
 * Gives a query's sources other settings and columns, and keeps their offsets; the
 * tables and event times stay.  "committed" are its positions, or NULL before the
 * first batch.  If anything changes, writers are locked out as by registration.  The
 * backlog must have the columns that are read, but may lack the rest of whole rows.
 */
extern void table_sources_alter(int32 query, const SourceSpec *specs, Bitmapset **columns, bool whole_rows, char **committed);

/*
 * Undoes registration, also when a table or view is already gone.  The last query of a
 * table takes its trigger and change log along.  "cascades" says that other DDL is dropping the query.
 */
extern void table_sources_unregister(int32 query, bool cascades);

/*
 * A query's sources in order, as Source pointers that live in the current
 * context, across transactions.  Checks no rights.
 */
extern List *table_sources_open(int32 query, bool use_kernels);

/* Does any of them retract, so that their query is a maintained one? */
extern bool table_sources_retract(List *sources);

extern bool table_sources_have_event_time(List *sources);

/* Hands a newly opened source what an earlier opening has learned of its chunks. */
extern void table_source_resume(Source *self, const Source *earlier);

/*
 * Copies the history that registration left for the worker, under one new
 * snapshot.  Returns false if there was none.  Commit before reading on.
 */
extern bool table_sources_copy_history(List *sources);

/* The rows of a source's history, which must have been copied. */
extern int64 table_source_history_size(Source *self);

/* The offset so many rows after "start"; the history must have that many left. */
extern SourceOffset table_source_history_offset(SourceOffset start, int64 rows);

typedef enum GiveUpReason
{
	GIVE_UP_BACKLOG_LIMIT,
	GIVE_UP_CAPTURE_GAP,
	GIVE_UP_REDEFINED,
	GIVE_UP_SHARDS_MOVED
} GiveUpReason;

/*
 * Marks a query as needing a reset, unless it is marked or gone.  Once this
 * transaction commits the query is failed, and no rows are kept for it.  Needs
 * no right and no lock, and waits for nothing.  "detail" is the error's.
 */
extern void table_source_give_up_because(int32 query, GiveUpReason reason, const char *detail);

/* Raises the error that such a mark would hold, and makes none. */
extern void table_source_report_give_up(int32 query, GiveUpReason reason, const char *detail);

/*
 * These delete the rows that only this query holds.  The caller holds its lock.
 * The first returns false if it left some for a later call; for the second, the
 * worker must have gone.
 */
extern bool table_sources_discard_log(int32 query);
extern void table_sources_discard_history(int32 query);

/* Deletes the chunks of a capture that its queries have released and left.  Returns false if another process is trimming. */
extern bool table_sources_trim_leftovers(int32 capture);

/*
 * The size of the logged rows that the active snapshot shows after "count"
 * committed positions, or with none, after what was released.  Stops counting
 * once that is more than enough.
 */
extern int64 table_sources_logged_bytes(int32 query, char **committed, int count, int64 enough);

/* Tells writers of a query's max_backlog_bytes, which may be NO_BACKLOG_LIMIT. */
extern void table_sources_limit_backlog(int32 query, int64 bytes);

/* The queries, as an integer list, that have this relation as a source or as a source's view. */
extern List *table_source_queries(Oid relid);

/* The queries, as an integer list, of which a source's table or view no longer exists. */
extern List *table_source_broken_queries(void);

#endif
