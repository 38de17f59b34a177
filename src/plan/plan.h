/*
 * Planning: a parsed SELECT becomes a tree of operators, or a refusal.
 */
#ifndef STREAMING_PLAN_H
#define STREAMING_PLAN_H

#include "nodes/parsenodes.h"

#include "operator/operator.h"
#include "sink/sink.h"
#include "source/source.h"

typedef enum OutputMode
{
	OUTPUT_DEFAULT, /* in a request only: update where rows can change, else append */
	OUTPUT_APPEND,
	OUTPUT_UPDATE,
	OUTPUT_COMPLETE
} OutputMode;

typedef struct PlanRequest
{
	const char *name; /* of the query, for messages */
	Query *query;	  /* from the parser or a view, not yet rewritten; left as it is */
	int nsources;
	const SourceSpec *sources;
	OutputMode mode;
	bool vectorize;			/* may fragments run as kernels? */
	bool native_aggregates; /* decides the stored form, so fixed for the query's life */
	bool partial_groups;	/* may stored groups lack aggregates that were added later? */
	bool dedup_within_watermark;
	bool screened; /* must single source rows be found, to be set aside? */
	bool skip_errors;
	bool keeps_rejects;
	int partitions;
	int64 state_ttl;	/* in microseconds, or 0 */
	bool refill;		/* a complete result is written whole: the sink has been emptied, or is a command */
	bool careful;		/* see worker/careful.h */
	bool checks_inputs; /* see operator/input_check.h; it needs "screened" */

	const char *watermark_column; /* or NULL: see marks.h */
} PlanRequest;

typedef struct QueryPlan
{
	OutputMode mode;
	bool maintains; /* has it a retract source, so that all its rows have weights? */
	bool retracts;	/* have any, the result's among them? */
	SinkSpec sink;
	Bitmapset **source_columns;	 /* for each source, the attribute numbers that are read */
	RowConsumer **source_inputs; /* for each source, where its rows go */
	List *states;				 /* OperatorState pointers; the position is the operator's id */
	List *agings;				 /* Aging pointers: see aging.h */
	bool evicts;				 /* does a higher watermark call for a batch with no data? */
	List *relations;			 /* OIDs of all tables and views it reads */
	List *warnings;				 /* PlanWarning pointers, for create_query to raise */
	bool has_initial_rows;		 /* can it give rows before there is any input? */
	int mark_column;			 /* the request's watermark_column among the sink's, from 0; or -1 */
	int64 mark_resolution;		 /* the least difference of that column's values */
	struct Screen *screen;		 /* if the request is screened */
	struct Planner *planner;
	struct PlanNode *root;
	List *operators;
	struct PlanOutput *output;
} QueryPlan;

typedef struct PlanWarning
{
	const char *message;
	const char *detail;
	const char *hint;
} PlanWarning;

/* Is the sink to hold the result and nothing else? */
static inline bool
plan_owns_sink(const QueryPlan *plan)
{
	return plan->mode == OUTPUT_COMPLETE || plan->maintains;
}

/* The OIDs of the tables that a query reads, through views too, each once. */
extern List *plan_list_tables(Query *query);

/*
 * Plans as the current user, whose rights on all that the query reads are
 * checked.  The plan lives in the current context and may run in later
 * transactions, each of which must first lock plan->relations.  Plan again
 * after an invalidation of any of those, or of a function, type or role.
 */
extern QueryPlan *plan_query(const PlanRequest *request);

/* Raises an error for a mode or an option that a query with a retract source cannot have.  Planning does so too. */
extern void plan_check_maintained(const PlanRequest *request);

/*
 * What the state means, as text without names or OIDs.  State may be used only
 * under the fingerprint that wrote it.  "sources" are the opened Source pointers.
 */
extern char *plan_fingerprint(const QueryPlan *plan, List *sources);

/* After an error: did an operator that has state raise it itself? */
extern bool plan_failed_in_state(const QueryPlan *plan);

/* Was that where on_error = skip cannot help? */
extern bool plan_failed_beyond_skipping(const QueryPlan *plan);

/* Lines that describe the operators, from the sink's input down to the sources. */
extern List *plan_explain(const QueryPlan *plan);

/*
 * Runs a batch under the active snapshot: begin, push each source's rows to its
 * input, finish.  The stores must be open.  These begin and finish the sink too;
 * the second returns the number of output rows.
 */
extern void plan_begin_batch(QueryPlan *plan, const BatchInfo *batch, Sink *sink);
extern int64 plan_finish_batch(QueryPlan *plan, const BatchInfo *batch);

#endif
