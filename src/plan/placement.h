/*
 * Where the parts of a plan run when a crew shares a batch, and the exchanges between them.
 */
#ifndef STREAMING_PLACEMENT_H
#define STREAMING_PLACEMENT_H

#include "exchange/traffic.h"
#include "plan/planner.h"

/* A plan has one if its query has several partitions, unless it is careful. */
typedef struct Placement
{
	const char *obstacle; /* if not NULL, why no batch is shared */
	bool leader_reads;	  /* does it alone run the sources, and the steps up to the first state? */
	bool spreads_state;
	List *ports;	  /* by number */
	uint32 signature; /* differs for plans whose members would misunderstand each other */

	/* Of a batch that is shared. */
	Traffic *traffic;
	struct BatchPost *post;
} Placement;

/* Before the plan is built, and after. */
extern void placement_begin(Planner *planner);
extern void placement_end(Planner *planner);

/*
 * These give what takes rows for "consumer": an exchange, or if there is no placement, itself.
 * The first is for a node with state.  The rows are an input's, or their first "width" columns.
 */
extern RowConsumer *exchange_to_holders(PlanNode *node, Planner *planner, const PlanNode *input, int width, RowConsumer *consumer);
extern RowConsumer *exchange_to_fragment(PlanNode *node, Planner *planner, const PlanNode *input, Bitmapset *used, RowConsumer *consumer);
extern RowConsumer *exchange_to_sink(Planner *planner, TupleDesc columns, RowConsumer *consumer);

/* In place of the first, for an aggregate that can merge states.  "set" is a second one, like its own. */
extern RowConsumer *exchange_partial_states(PlanNode *node, Planner *planner, Operator *aggregate, AggregateSet *set);

/* Does this process begin and finish the node's operators in this batch?  For NULL, it does. */
extern bool node_runs_here(const PlanNode *node, const Planner *planner);

/* sharing.c: around the operators' part of every batch. */
extern void sharing_begin_batch(QueryPlan *plan);
extern void sharing_end_batch(QueryPlan *plan);

/* NULL, or a last line for explain. */
extern const char *placement_text(const Planner *planner);

#endif
