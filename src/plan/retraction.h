/*
 * Results that update, over sources that only insert.
 *
 * A node's rows are final, or replace each other by key (PlanNode.keyed), or have
 * weights (PlanNode.weighted).  Keyed rows get weights only if an operator reads them.
 * See docs/design/retractions.md.
 */
#ifndef STREAMING_RETRACTION_H
#define STREAMING_RETRACTION_H

#include "plan/planner.h"

/* Of a node that outputs the new row of each key that a batch changes.  The key is its first columns. */
typedef struct KeyedRows
{
	int nkeys;
	Expiry expiry;			 /* when a key gets no more rows */
	bool can_retract;		 /* can the node itself give weights, if it is made "weighted"? */
	bool has_several;		 /* can a key have several rows?  All are then output when any changes. */
	bool has_many;			 /* so many that the sink had better get weights? */
	RowConsumer *superseded; /* if set when the node is built: gets each key that changes */
} KeyedRows;

extern KeyedRows *keyed_rows_create(int nkeys, Expiry expiry);

/* Is the output mode update, or still open? */
extern bool may_retract(const Planner *planner);

/* Settles an open output mode.  What was cut before may then be cut otherwise, so the query is planned again. */
extern void require_update_mode(Planner *planner);

/* For an operator, "what", over the query's inputs.  The second also returns whether any is weighted. */
extern void make_inputs_final_or_weighted(Planner *planner, Query *query, const char *what);
extern bool takes_changes(Planner *planner, Query *query, const char *what);

/* Makes each input that could still change weighted, even if its groups close.  Only if may_retract(). */
extern void ask_for_retractions(Planner *planner, Query *query);

extern bool reads_weighted_rows(const Planner *planner, Query *query);

/* The expiry of an operator by the first "nkeys" columns of its input.  Those of the node's that follow it get their times. */
extern Expiry follow_key_times(PlanNode *node, const PlanNode *input, int nkeys);

/*
 * node_add_operator() for one over weighted rows, with its eviction: see operator/key_eviction.h.
 * "kept" says what it keeps otherwise.  Returns what build_weighted_input() needs.
 */
extern Operator *node_add_weighted_operator(PlanNode *node, Planner *planner, Operator *op, TupleDesc key, Expiry expiry, const char *kept);
extern void build_weighted_input(PlanNode *node, Planner *planner, Operator *eviction, PlanNode *input, int first_key, RowConsumer *consumer);

/* Both, for an operator with one input, all of whose rows it keeps.  "what" starts a sentence. */
extern void build_over_all_rows(PlanNode *node, Planner *planner, Operator *op, Expiry expiry, const char *what);

#endif
