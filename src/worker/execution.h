/*
 * What a worker keeps between batches to run its query: plan, sources, sink and
 * stores.  All but the stores are made again when something they rest on changes.
 */
#ifndef STREAMING_EXECUTION_H
#define STREAMING_EXECUTION_H

#include "worker/definition_plan.h"
#include "worker/options.h"

typedef struct Execution
{
	const Definition *definition;
	QueryOptions options;
	Oid owner;
	QueryPlan *plan;
	uint64 plan_number; /* counts the plans that were made */
	List *sources;		/* Source pointers */
	Sink *sink;			/* NULL until a batch needs it */
	List *stores;		/* of all operators, in order */
	List *routed;		/* the routed stores under those, as plan_list_stores() lists them with any companions */
	int64 batch_id;		/* of the batch that runs */

	MemoryContext plan_context;
	MemoryContext source_context;
	List *read_relations; /* the views and tables that a batch locks */
	List *partitioned;	  /* the static tables and the sink, and their parts, that have partitions */
	char *row_layout;	  /* of the composite types, when the stores were opened */
	List *watched;		  /* the relations whose changes void the plan */
	TimestampTz next_capture_check;
	TimestampTz oldest_touch; /* with state_ttl: no entry was last touched before this */
	bool companions_change;	  /* state_ttl was set or removed since the last batch */
	bool vectorized;
	bool refills; /* the plan writes all groups */
	bool stale;

	/* See careful.h. */
	int careful_batches; /* how many more are run so */
	bool checks_inputs;	 /* they also check the input of aggregates and joins */
	bool cannot_skip;	 /* the last error */
	bool runs_alone;	 /* this batch has failed once, so no crew shares it */
	bool in_plan;		 /* rows of a batch are passing through it */
	bool state_is_void;	 /* the stores hold changes of a batch that was rolled back */
} Execution;

/* One per process, in the current context.  It has no plan yet. */
extern Execution *execution_create(const Definition *definition);

/*
 * Lock what choosing offsets, or running a batch, needs.  They hold no lock
 * while they wait for another, so that DDL is never a deadlock's victim.
 * Then they read the query's owner.
 */
extern void execution_lock_sources(Execution *execution);
extern void execution_lock_all(Execution *execution);

/*
 * Fails the query if a source has a gap in its capture.  It runs a transaction
 * of its own, and unless "at_once" only now and then.
 */
extern void execution_check_capture(Execution *execution, bool at_once);

/* These run as the owner, with an active snapshot.  The first plans if there is a need. */
extern void execution_refresh(Execution *execution);
extern void execution_open_stores(Execution *execution, int64 version);
extern Sink *execution_sink(Execution *execution, int64 batch_id);

/* For a partition worker, whose leader holds the locks, and says when to plan. */
extern void execution_plan_like_leader(Execution *execution, bool vectorize, bool refill);
extern void execution_lock_like_leader(const Execution *execution);

/* Applies state_ttl to a batch with this timestamp, after plan_begin_batch() and before any row. */
extern void execution_age_state(Execution *execution, const BatchInfo *batch, TimestampTz time);
extern bool execution_keeps_companions(const Execution *execution);

/* Deletes every row of the sink table, if there is one. */
extern void execution_empty_sink(Execution *execution);

#endif
