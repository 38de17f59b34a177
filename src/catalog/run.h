/*
 * Whether a query should run, and what became of its last run.
 *
 * Callers write the start, and workers the run, so neither waits for the other.
 * A start counts only in the database where it was made, and is not dumped:
 * a clone or a restored database runs nothing until it is told to.
 */
#ifndef STREAMING_RUN_H
#define STREAMING_RUN_H

#include "nodes/pg_list.h"
#include "utils/uuid.h"

typedef enum RunState
{
	RUN_STOPPED, /* never started, stopped, or finished by itself */
	RUN_WANTED,
	RUN_FAILED
} RunState;

typedef struct Run
{
	RunState state;
	pg_uuid_t start_id;
	bool begun;		  /* has a worker taken up this start? */
	pg_uuid_t run_id; /* the start's id at first, and a new one for each later worker */
	ErrorData *error; /* the last since the start, or NULL: SQLSTATE, message, detail, hint, context */

	/* Until it has begun: did a data error end the start before it? */
	bool follows_data_error;
} Run;

/* Reads under the latest snapshot. */
extern Run run_read(int32 query);

/* The numbers of the queries that have a start, which may have ended or be a clone's. */
extern List *run_list_started(void);

/* For callers, who hold the query's lock. */
extern void run_request_start(int32 query, const pg_uuid_t *start_id);
extern void run_request_stop(int32 query);
extern void run_delete(int32 query);

/* For the worker.  A state of RUN_STOPPED says that it has finished. */
extern void run_record(int32 query, const Run *run);

extern pg_uuid_t uuid_random(void);
extern char *uuid_to_string(const pg_uuid_t *uuid);

static inline bool
uuid_equals(const pg_uuid_t *a, const pg_uuid_t *b)
{
	return memcmp(a, b, sizeof(pg_uuid_t)) == 0;
}

#endif
