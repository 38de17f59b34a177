/*
 * The planner's own types, and what its files ask of each other.
 *
 * Planning rewrites the Query in place.  Each source, and then each stateful
 * part, from the inside out, is cut off as a node and leaves a placeholder: a
 * named tuplestore with the node's columns.  What remains between two cuts is
 * a fragment, a valid stateless SELECT over its placeholder.
 */
#ifndef STREAMING_PLANNER_H
#define STREAMING_PLANNER_H

#include "lib/stringinfo.h"

#include "operator/aggregate.h"
#include "operator/dedup.h"
#include "plan/aging.h"
#include "plan/describe.h"
#include "plan/query_edit.h"
#include "runtime/compat.h"
#include "vector/expression.h"
#include "vector/meter.h"

/*
 * What the watermark says of a column: a row is late if its value plus "lag"
 * is at or before it.  Window bounds also lie on a grid.
 */
typedef struct TimeBound
{
	bool known;
	bool of_date; /* is it a date whose midnight would be known, with this lag? */
	bool padded;  /* can an outer join have made it NULL? */
	int64 lag;
	int64 step; /* 0 for no grid, or UNEVEN_STEP */
	int64 phase;
	const void *window; /* tells one window's bounds from another's */
	const void *origin; /* likewise for a time that is no window's bound; or NULL */

	const struct TimeBound *over; /* of a window's bound: the time that the window is over, or NULL */
	int64 excess;				  /* of a calendar window's start: the part of "lag" that the shortest window does not need */

	/* Of a window_start that tells its calendar window's end.  That end can stand for the longest length in "lag". */
	const WindowShape *calendar;
} TimeBound;

#define UNEVEN_STEP (-1)

static inline bool
is_other_bound(const TimeBound *a, const TimeBound *b)
{
	return a->window != NULL && a->window == b->window;
}

/* Is "a" a bound of a window over "b", or over such a window?  It then expires no sooner. */
static inline bool
is_window_over(const TimeBound *a, const TimeBound *b)
{
	for (const TimeBound *time = a->over; time != NULL; time = time->over)
	{
		if (is_other_bound(time, b) || (time->origin != NULL && time->origin == b->origin))
			return true;
	}
	return false;
}

/* A line of the plan that has rows and a time of its own. */
typedef struct PlanStep
{
	Meter meter;
	int number;
	const char *line;
} PlanStep;

typedef struct Planner
{
	const PlanRequest *request;
	QueryPlan *plan;
	bool maintains;			 /* has it a retract source?  All rows may then have weights. */
	Query *over_tables;		 /* if so, the normalized SELECT */
	Query *uncut;			 /* the normalized SELECT over the sources' placeholders */
	bool needs_update_mode;	 /* see require_update_mode() */
	List *nodes;			 /* a placeholder names its node by position */
	List **source_consumers; /* for each source */
	bool reads_final_groups; /* does an operator take an aggregate's closed windows? */
	bool keeps_order;		 /* does an operator prefer the rows that arrive first? */
	bool dedups_within_watermark;
	bool traces_late_rows;		 /* see operator/late_trace.h */
	List *rank_conditions;		 /* see rank_filter.h */
	List *steps;				 /* all PlanStep pointers, by number */
	PlanStep **source_steps;	 /* for each source, however often it is used */
	List *operator_meters;		 /* for each of the plan's operators */
	List *operator_nodes;		 /* likewise; NULL for those of exchanges */
	struct Placement *placement; /* or NULL */
	uint64 steps_hash;			 /* 0 until it is needed */
} Planner;

typedef struct PlanNode PlanNode;
typedef struct Fingerprint Fingerprint;

typedef struct PlanNodeMethods
{
	/* Makes the node's operators, and then its inputs', and fills in "lines". */
	void (*build)(PlanNode *node, Planner *planner, RowConsumer *output);

	/* Writes what decides the meaning of its state and its rows. */
	void (*fingerprint)(const PlanNode *node, Fingerprint *fingerprint);
} PlanNodeMethods;

typedef enum PlanNodeKind
{
	NODE_SOURCE,
	NODE_FRAGMENT,
	NODE_AGGREGATE,
	NODE_DEDUP,
	NODE_JOIN,
	NODE_UNION,
	NODE_LIMIT,
	NODE_CUSTOM,
	NODE_FRAMES,
	NODE_RANK,
	NODE_TOP,
	NODE_REPEAT,
	NODE_RETRACTOR,
	NODE_OVER
} PlanNodeKind;

struct PlanNode
{
	PlanNodeKind kind;
	const PlanNodeMethods *methods;
	List *inputs;
	TupleDesc columns;
	TimeBound *times;  /* for each column */
	bool only_inserts; /* is no row ever taken back?  Unless its maker knows more, only sources, fragments and unions say so. */
	bool weighted;	   /* do its rows have weights?  They do if an input's have. */
	int depth;		   /* the most stateful operators that a row passes up to here */
	bool output_lasts; /* once it is built: see screen_let_borrow() */
	Node **formulas;   /* or NULL; for each column, NULL or an expression over the others that it equals */
	List *lines;	   /* for explain: a heading, then details */
	List *steps;	   /* PlanStep pointers for some of those; the first is for the heading */

	struct KeyedRows *keyed;   /* or NULL: see retraction.h.  An aggregate has its emission instead. */
	struct ResultGuard *judge; /* or NULL: what tries its results, so that an error there sets its input aside */

	const char *leader_only; /* NULL, or why no partition worker runs it: see placement.h */

	OperatorState *state; /* once it is built, if it has any */
	const char *state_line;
};

typedef struct SourceNode
{
	PlanNode node;
	int index;
} SourceNode;

typedef struct FragmentNode
{
	PlanNode node;
	Query *query;
	Query *variant; /* if not NULL, what runs in its place */
	bool whole;		/* does it get the whole of its inputs in each batch? */
} FragmentNode;

typedef struct AggregateNode
{
	PlanNode node;
	int nkeys;
	List *aggrefs;
	List *grouping_sets;
	Expiry expiry;
	bool all_groups_close;
	const char *stray_window; /* NULL, or a sentence on a window that is not over the event time */
	bool by_session;		  /* the last two keys are then its bounds */
	Emission emission;
	RowConsumer *superseded;
	bool merges_partial_states;
	AggregateSpec built; /* what its operator was made from */
} AggregateNode;

/* The rows that a LIMIT and OFFSET keep, counted from 0. */
typedef struct RowRange
{
	int64 first;
	int64 end;
} RowRange;

/* Appends the calling function's format and the arguments after it. */
#define APPEND_FORMATTED(text, format)                            \
	for (;;)                                                      \
	{                                                             \
		va_list arguments;                                        \
		va_start(arguments, format);                              \
		int needed = appendStringInfoVA(text, format, arguments); \
		va_end(arguments);                                        \
		if (needed == 0)                                          \
			break;                                                \
		enlargeStringInfo(text, needed);                          \
	}

/* node.c */
extern PlanNode *node_create(Size size, PlanNodeKind kind, const PlanNodeMethods *methods, TupleDesc columns, List *inputs);
extern void check_chain_length(int operators);
extern RangeTblEntry *node_placeholder(Planner *planner, PlanNode *node);
extern PlanNode *placeholder_node(const Planner *planner, const RangeTblEntry *rte);
extern void placeholder_set_node(Planner *planner, const RangeTblEntry *rte, PlanNode *node);
extern void node_add_line(PlanNode *node, const char *format, ...) pg_attribute_printf(2, 3);
extern void planner_add_operator(Planner *planner, Operator *op, Meter *meter, PlanNode *node);
extern void node_add_operator(PlanNode *node, Planner *planner, Operator *op);
extern Aging *node_add_aging(Planner *planner, Operator *op);
extern const char *eviction_text(const Planner *planner, TupleDesc columns, const Expiry *expiry, TtlSpec ttl);
extern void select_from_node(Planner *planner, Query *query, PlanNode *node);
extern void plan_warn(Planner *planner, const char *message, const char *detail, const char *hint);
extern void plan_warn_unbounded(Planner *planner, const char *detail, const char *hint);
pg_noreturn extern void plan_refuse(const Planner *planner, const char *detail, const char *hint);

/* steps.c: a node's own meter is that of its heading, and counts the rows of the inputs that it builds so. */
extern PlanStep *step_create(Planner *planner, const char *line);
extern Meter *node_meter(PlanNode *node, Planner *planner);
extern Meter *node_measure_line(PlanNode *node, Planner *planner, int line);
extern void node_build_input(PlanNode *node, Planner *planner, PlanNode *input, RowConsumer *consumer);

/* node_build_input(), for rows that must first pass a check. */
extern void node_build_checked_input(PlanNode *node, Planner *planner, PlanNode *input, RowConsumer *consumer, InputCheck *check);

/* Builds a node for a step that has state, or for the sink.  A screen ends there. */
extern void node_build_gated(PlanNode *node, Planner *planner, Meter *receiver, RowConsumer *consumer);

/* obstacles.c: why something is not vectorized.  "obstacles" are String nodes. */
extern const char *setting_obstacle(const Planner *planner);
extern List *expr_obstacles(const Planner *planner, const VectorExpr *expr);
extern List *key_obstacles(TupleDesc key);
extern List *aggregate_obstacles(const Planner *planner, const Aggref *aggref, const char *tier);
extern void node_add_obstacles(PlanNode *node, List *obstacles);

/* normalize.c, inline_ctes.c, prune.c */
extern Query *normalize_query(Planner *planner);
extern void inline_ctes(const Planner *planner, Query *query);
extern void prune_subqueries(const Planner *planner, Query *query);

/* virtual_columns.c: a source's placeholder, or a subquery over it if any of the columns read is virtual */
extern RangeTblEntry *with_virtual_columns(const Planner *planner, Oid relid, RangeTblEntry *placeholder, const Bitmapset *read);

/* cut.c */
extern void cut_query(Planner *planner, Query *query);
extern void cut_from_clause(Planner *planner, Query *query);
extern void require_final_input(Planner *planner, Query *query, const char *what);
extern void check_no_stream_sublinks(const Planner *planner, Query *query);
extern void check_uncorrelated(const Planner *planner, Query *query, const char *what);
extern void copy_conditions_into_subqueries(Query *query);
extern void cut_subqueries(Planner *planner, Query *query);
extern bool is_grouped(const Query *query);
extern bool is_row_wise(Query *query);
extern List *changing_aggregates(const Planner *planner, Node *node);

/* maintainable.c, maintain_cut.c */
extern void check_maintainable(Planner *planner, Query *query);
extern void check_repeatable(Planner *planner, Node *node);
extern void cut_maintained_query(Planner *planner, Query *query);

/* source_node.c */
extern PlanNode *source_node_create(Planner *planner, int index);
extern const char *event_time_text(const Planner *planner);
extern const char *window_advice(const Planner *planner);
extern void connect_sources(Planner *planner);

/* fragment_node.c */
extern PlanNode *fragment_node_create(Planner *planner, Query *query, bool whole);

/* aggregate_node.c, aggregate_cut.c */
extern AggregateNode *aggregate_node_create(Planner *planner, PlanNode *input, int nkeys, List *aggrefs, List *grouping_sets, bool by_session);

/* For a node whose rows come out by "expiry": gives times to those of its first columns that follow it.  Returns the expiry to use. */
extern Expiry follow_expiry(PlanNode *node, const PlanNode *input, int ncolumns, Expiry expiry);
extern void cut_aggregate(Planner *planner, Query *query);
extern Expiry expiry_of_time_or_date(const TimeBound *times, int nkeys);

/* An argument as a Const, or as a Var for its place among "inputs", which follow "nkeys" other columns. */
extern Expr *aggregate_input_column(List **inputs, int nkeys, Expr *expr, Expr *filter);

/* dedup_node.c, join_cut.c, union_node.c, limit_node.c */
extern PlanNode *dedup_node_create(Planner *planner, PlanNode *input, int nkeys, bool within_watermark);
extern void cut_dedup(Planner *planner, Query *query, bool within_watermark);
extern void cut_join(Planner *planner, Query *query);
extern void cut_union(Planner *planner, Query *query);
extern void cut_limit(Planner *planner, Query *query);
extern const DedupSpec *dedup_node_spec(const PlanNode *node);
extern int dedup_node_key_count(const PlanNode *node);
extern RowRange limit_node_range(const PlanNode *node);

/* Removes a query's LIMIT and OFFSET.  Without a LIMIT the end is PG_INT64_MAX. */
extern RowRange take_row_range(const Planner *planner, Query *query);

/* event_time.c */
extern bool is_time_type(Oid type);
extern TimeBound time_bound_of(const Planner *planner, Query *query, Expr *expr);
extern const char *stray_window_text(const Planner *planner, Query *query);
extern TimeBound weaker_bound(TimeBound a, TimeBound b);

/* For "time" in rows that are held until "delay" after "leader" is late by its constant lag. */
extern TimeBound held_bound(TimeBound time, const TimeBound *leader, int64 delay);
extern Expiry expiry_among(const TimeBound *times, int ncolumns);

/* fingerprint.c */
extern void fingerprint_add(Fingerprint *fingerprint, const char *format, ...) pg_attribute_printf(2, 3);
extern void fingerprint_add_type(Fingerprint *fingerprint, Oid type);
extern void fingerprint_add_expr(Fingerprint *fingerprint, Query *query, Node *expr);

#endif
