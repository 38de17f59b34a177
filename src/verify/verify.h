/*
 * Comparing a sink with its query's batch result.  See docs/design/verify.md.
 *
 * Everything here runs as the query's owner, under one snapshot.
 */
#ifndef STREAMING_VERIFY_H
#define STREAMING_VERIFY_H

#include "plan/planner.h"
#include "verify/work_table.h"

/* Why a sink that has every row may still differ from the batch result. */
typedef enum Doubt
{
	DOUBT_CHOICE = 1 << 0,	 /* the query picks among rows, and the sink does not show which it picked */
	DOUBT_ORDER = 1 << 1,	 /* a value depends on the order of the input, in a way that cannot be allowed for */
	DOUBT_VOLATILE = 1 << 2, /* it reads the clock, or calls a volatile function */
	DOUBT_SESSIONS = 1 << 3	 /* the watermark may have cut a session short */
} Doubt;

/* How far two right values of a column can differ. */
typedef struct Leeway
{
	double rounding;   /* the relative error of a float aggregate; or 0 */
	bool shuffled;	   /* its elements may come in any order */
	Const *delimiter;  /* what separates those in a string; NULL if that is not known */
	bool unrepeatable; /* it comes from the clock, a sequence or chance */
} Leeway;

typedef struct NodeResult
{
	WorkTable *table;
	Leeway *leeway; /* for each column */
} NodeResult;

typedef struct Verification
{
	Workspace *workspace;
	const QueryPlan *plan;
	const FragmentNode *root; /* what gives the result, once that is evaluated */
	Timestamp watermark;	  /* of the last committed batch */
	List *sources;			  /* a WorkTable of the consumed rows of each */
	WorkTable *sink;		  /* its rows, in the query's columns */
	bool skips;				  /* the query has skipped rows for errors */

	int doubts;
	int64 failing_rows; /* left out, as they raise a data error */
	int64 open_groups;	/* left out, as the watermark has not closed them */

	/* The WorkTables that the last fragment could have read, if that is whole or follows a pick among rows. */
	List *last_inputs;
} Verification;

/*
 * consumed.c: the rows of a source's table, as they were at "committed".
 * Only the attribute numbers in "columns" are filled.
 */
extern WorkTable *consumed_rows(Workspace *workspace, Source *source, const Bitmapset *columns, SourceOffset committed);

/* evaluate.c: what the plan gives for the sources' rows as one batch, as far as that is final. */
extern NodeResult evaluate_plan(Verification *verification);

/* The same for a maintained query.  If verification->sources is NIL, its tables are read as they stand. */
extern NodeResult evaluate_maintained(Verification *verification);

typedef struct RowTrial
{
	/* Raises an error if any of the rows is bad.  Both they and "scratch" are for this call alone. */
	void (*run)(Verification *scratch, WorkTable *rows, const void *argument);
	const void *argument;
	int64 untried;	  /* how many of the first rows pass anyway */
	bool all_at_once; /* an error counts only if all the rows together raise one */
} RowTrial;

/* skipping.c: if the query skips, a table of the rows that pass a trial takes the place of this one. */
extern WorkTable *without_failing_rows(Verification *verification, WorkTable *table, const RowTrial *trial);

/* frames.c */
extern NodeResult evaluate_frames(Verification *verification, const PlanNode *node, NodeResult input);

/* grouping.c */
extern NodeResult evaluate_aggregate(Verification *verification, const AggregateNode *aggregate, NodeResult input);

/* ranking.c.  If the sink can show which of the rows that tie were picked, it leaves them as "last_inputs", in classes: see choice.c. */
extern NodeResult evaluate_ranking(Verification *verification, const PlanNode *node, NodeResult input);

/* The condition in SQL under which the watermark has expired a row, of these columns. */
extern char *sql_expired(const Verification *verification, const Expiry *expiry, TupleDesc columns, const char *prefix, List **exprs);

/* leeway.c.  "inputs" are the NodeResult pointers of the placeholders, in order. */
extern Leeway *leeway_of_fragment(Verification *verification, Query *fragment, List *inputs);
extern Leeway leeway_of_aggregate(Verification *verification, const Aggref *aggref, const Leeway *input, bool has_ties);
extern Leeway leeway_merge(Leeway a, Leeway b);
extern bool aggregate_keeps_order(const Aggref *aggref);
extern bool aggregate_may_depend_on_order(const Aggref *aggref);

/* choice.c: the result in the sink's types, with those picks that agree best with the sink; NULL if there was no pick. */
extern WorkTable *choose_like_sink(Verification *verification, const Leeway *leeway);

/* The rows of a table in the sink's types.  Columns past the sink's stay as they are. */
extern WorkTable *cast_like_sink(const Verification *verification, const WorkTable *table);

/* compare.c.  Differences have the sink's columns, and then 1 for a row that it lacks or -1 for one too many. */
extern WorkTable *read_sink(Workspace *workspace, Oid sink, const AttrNumber *attnums, int width);
extern WorkTable *exact_differences(const Verification *verification, const WorkTable *expected, const Leeway *leeway);

/* Takes out the pairs that are within the leeway. */
extern WorkTable *real_differences(const Verification *verification, WorkTable *differences, const Leeway *leeway);

/* What to sort the columns by that have no leeway. */
extern List *sql_exact_keys(const Verification *verification, const Leeway *leeway);

#endif
