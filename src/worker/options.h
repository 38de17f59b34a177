/*
 * A query's options, read from the form that users give and the catalog keeps.
 * Bad input raises an error with a hint.
 */
#ifndef STREAMING_OPTIONS_H
#define STREAMING_OPTIONS_H

#include "utils/jsonb.h"

#include "plan/plan.h"
#include "state/provider.h"

typedef struct QueryOptions
{
	const KnownProvider *provider; /* parsing does not load it */
	int partitions;
	int64 retain_batches;
	int64 state_ttl;		 /* in microseconds, or 0 */
	int64 max_state_bytes;	 /* or 0 */
	int64 max_backlog_bytes; /* or NO_BACKLOG_LIMIT */
	char *foreach_batch;	 /* or NULL */
	char *rejects;			 /* the table's name as it was given, or NULL */
	ShardScope shards;
	char *watermark_column;	 /* or NULL */
	bool greatest_watermark; /* watermark_policy is max */
	bool skip_errors;		 /* on_error is skip */
	bool dedup_within_watermark;
} QueryOptions;

extern QueryOptions options_parse(Jsonb *given);

/* These raise no error, so that a query with damaged options can be dropped. */
extern const KnownProvider *options_provider(Jsonb *stored);
extern bool options_in_cluster(Jsonb *stored);

/*
 * What to store: the stored options, if any, but for those that are given.  A JSON null gives one
 * its default.  The default provider and partitions are written in, so that later defaults do not apply.
 */
extern Jsonb *options_merge(Jsonb *stored, Jsonb *given);

/* The name of an option that differs, and on which the meaning of state depends; or NULL. */
extern const char *options_change_of_state(QueryOptions before, QueryOptions after);

#endif
