/*
 * Cutting a query at a top N, and choosing the operator that keeps least.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"

#include "plan/rank_cut.h"
#include "plan/rank_filter.h"
#include "plan/rank_node.h"
#include "plan/retraction.h"
#include "plan/top_cut.h"
#include "plan/top_node.h"

typedef struct TopCut
{
	const char *what; /* for messages */
	List *keys;		  /* SortGroupClauses */
	List *order;
	RankSpec spec;
	bool is_weighted; /* the input */
	bool splits_ties; /* does an OFFSET count rows, although ties are kept at the end? */
	bool is_numbered;
	bool within_watermark;
	List *exprs; /* the input's columns */
} TopCut;

/* Fills in the keys and the sort columns, which lead the input. */
static void
read_order(const Planner *planner, Query *query, TopCut *cut)
{
	ListCell *cell;

	foreach(cell, cut->keys)
		check_sortable_key(planner, lfirst(cell), get_sortgroupclause_expr(lfirst(cell), query->targetList), cut->what);
	cut->exprs = without_repeats(get_sortgrouplist_exprs(cut->keys, query->targetList));
	cut->spec.nkeys = list_length(cut->exprs);
	cut->spec.sorts = palloc(list_length(cut->order) * sizeof(SortColumn));
	foreach(cell, cut->order)
	{
		SortGroupClause *clause = lfirst(cell);
		int column = position_or_append(&cut->exprs, get_sortgroupclause_expr(clause, query->targetList));

		if (column >= cut->spec.nkeys)
			cut->spec.sorts[cut->spec.nsorts++] = (SortColumn){column, clause->sortop, clause->nulls_first};
	}
}

static bool
is_single(const RankSpec *spec)
{
	return spec->first == 0 && spec->end == 1 && !spec->with_ties;
}

static bool
needs_tree(const TopCut *cut)
{
	return cut->is_weighted || cut->splits_ties || cut->spec.end > TOP_MAX_PLACES;
}

static void
check_mode(const Planner *planner, const TopCut *cut, bool closes, bool starts_with_time)
{
	if (planner->request->mode == OUTPUT_COMPLETE)
		plan_refuse(planner, psprintf("In complete mode, its %s must be over an aggregate.", cut->what), "Use update mode, which keeps the same rows in the sink.");
	if (planner->request->mode != OUTPUT_APPEND)
		return;
	if (!closes && starts_with_time && !is_single(&cut->spec))
		plan_refuse(planner, psprintf("In append mode, its %s can take only the one earliest row.", cut->what),
					"Use update mode, or filter by row_number() OVER (ORDER BY the event time).");
	if (!closes && !starts_with_time)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot use append mode for streaming query \"%s\"", planner->request->name),
				errdetail("A later row can always displace one that its %s has picked, so no row is ever final.", cut->what),
				errhint("Use update mode, or rank within each window of the event time."));
	if (needs_tree(cut))
		ereport(ERROR,
				errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("in append mode, a ranking cannot keep more than %d places for each key", TOP_MAX_PLACES),
				errhint("Use update mode."));
}

static PlanNode *
choose_node(Planner *planner, const TopCut *cut, PlanNode *input)
{
	const RankSpec *spec = &cut->spec;
	OutputMode mode = planner->request->mode;

	if (cut->is_weighted)
		return rank_node_create(input, *spec);
	if (is_single(spec) && spec->nsorts == 0)
		return dedup_node_create(planner, input, spec->nkeys, cut->within_watermark);

	bool closes = top_keys_close(input, spec);

	check_mode(planner, cut, closes, top_starts_with_time(input, spec));
	if (needs_tree(cut))
	{
		PlanNode *tree = rank_node_create(input, *spec);

		require_update_mode(planner);
		tree->weighted = true;
		return tree;
	}

	bool is_final = mode == OUTPUT_APPEND || (mode == OUTPUT_DEFAULT && closes && planner->reads_final_groups);
	PlanNode *top = top_node_create(planner, input, *spec, cut->is_numbered, is_final);

	/* Such a key gives its earliest row again and again, of those that have come since. */
	return is_final && !closes ? dedup_node_create(planner, top, spec->nkeys, cut->within_watermark) : top;
}

/*
 * The query goes on to select from the node.  Its entries are computed before that,
 * but for those that "stay", which get their columns.
 */
static void
cut_at_node(Planner *planner, Query *query, TopCut *cut, bool (*stays)(Node *expr))
{
	ListCell *cell;
	ListCell *var;

	foreach(cell, query->targetList)
	{
		TargetEntry *entry = lfirst(cell);
		Node *expr = (Node *) entry->expr;

		if (stays != NULL && stays(expr))
		{
			foreach(var, distinct_vars(expr, own_relids(expr)))
				position_or_append(&cut->exprs, lfirst(var));
			entry->expr = (Expr *) replace_vars(expr, cut->exprs, 1);
		}
		else if (!IsA(expr, Const))
			entry->expr = (Expr *) var_holding(expr, position_or_append(&cut->exprs, expr));
	}

	PlanNode *input = fragment_node_create(planner, extract_rows(query, cut->exprs), false);

	replace_from_clause(query, node_placeholder(planner, choose_node(planner, cut, input)), NULL);
}

/* Does each call give the same for a row without those that follow it in this window? */
static bool
only_ranks_in(const Query *query, const WindowClause *window)
{
	ListCell *cell;

	foreach(cell, window_calls_of(query))
	{
		const WindowClause *other = window_of(query, lfirst(cell));

		if (!is_ranking_call(lfirst(cell)) || !equal(other->partitionClause, window->partitionClause) || !equal(other->orderClause, window->orderClause))
			return false;
	}
	return true;
}

static bool
only_calls(const Query *query, Oid function)
{
	ListCell *cell;

	foreach(cell, window_calls_of(query))
	{
		if (lfirst_node(WindowFunc, cell)->winfnoid != function)
			return false;
	}
	return true;
}

static Node *
replace_calls(Node *node, void *number)
{
	return node != NULL && IsA(node, WindowFunc) ? copyObject((Node *) number) : expression_tree_mutator(node, replace_calls, number);
}

static bool
follows_windows(Node *expr)
{
	return contain_window_function(expr) || expression_returns_set(expr);
}

/* In append mode the first rows by event time need no top N, since each one's number is final by itself. */
static bool
is_running_count(Planner *planner, Query *query, const TopCut *cut)
{
	if (planner->request->mode != OUTPUT_APPEND || is_single(&cut->spec))
		return false;

	const PlanNode *order = fragment_node_create(planner, extract_rows(query, cut->exprs), false);

	return top_starts_with_time(order, &cut->spec) && !top_keys_close(order, &cut->spec);
}

void
cut_top_n(Planner *planner, Query *query)
{
	RankFilter filter = rank_filter_of(planner, query);

	if (filter.call == NULL)
		return;

	const WindowClause *window = window_of(query, filter.call);
	Oid function = filter.call->winfnoid;
	TopCut cut = {
		.what = "ranking function",
		.keys = window->partitionClause,
		.order = window->orderClause,
		.spec = {.first = filter.range.first, .end = filter.range.end, .with_ties = function != F_ROW_NUMBER, .is_dense = function == F_DENSE_RANK_},
	};

	if (!only_ranks_in(query, window))
		return;
	read_order(planner, query, &cut);
	if (expression_returns_set((Node *) cut.exprs))
		return;
	cut.is_weighted = takes_changes(planner, query, "a window function");
	if (is_running_count(planner, query, &cut))
		return;

	/* Numbers that are computed afterwards need all the rows before. */
	bool gives_numbers = only_calls(query, function) && (!needs_tree(&cut) || cut.spec.end == 1);

	if (!gives_numbers || needs_tree(&cut))
		cut.spec.first = 0;
	rank_filter_apply(planner, &filter, (RowRange){cut.spec.first, cut.spec.end});
	cut.is_numbered = gives_numbers && cut.spec.end != 1 && window_calls_of(query) != NIL;
	cut_at_node(planner, query, &cut, follows_windows);
	if (gives_numbers)
	{
		Node *first = (Node *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(1), false, FLOAT8PASSBYVAL);

		query->targetList = (List *) replace_calls((Node *) query->targetList, cut.is_numbered ? (Node *) var_holding(first, list_length(cut.exprs)) : first);
	}
	if (window_calls_of(query) != NIL)
		return;
	query->hasWindowFuncs = false;
	query->windowClause = NIL;
	drop_spent_entries(query);
}

void
cut_sorted_distinct(Planner *planner, Query *query)
{
	TopCut cut = {"DISTINCT ON", query->distinctClause, query->sortClause, {.end = 1}, .within_watermark = planner->request->dedup_within_watermark};

	if (!query->hasDistinctOn || query->sortClause == NIL)
		return;
	require_final_input(planner, query, "DISTINCT ON");
	check_sorted_distinct(planner, query);
	drop_spent_entries(query);
	read_order(planner, query, &cut);
	cut_at_node(planner, query, &cut, NULL);
	query->distinctClause = NIL;
	query->hasDistinctOn = false;
	if (query->limitCount == NULL && query->limitOffset == NULL)
		drop_order(planner, query);
}

void
cut_sorted_limit(Planner *planner, Query *query)
{
	if (query->sortClause == NIL)
		return;

	bool with_ties = query->limitOption == LIMIT_OPTION_WITH_TIES;
	RowRange range = take_row_range(planner, query);
	TopCut cut = {"sorted LIMIT", limit_keys(query), query->sortClause, {.first = range.first, .end = range.end, .with_ties = with_ties}};

	if (range.first == 0 && range.end == RANK_NO_END)
		plan_refuse(planner, "ORDER BY sorts rows that later ones can always precede.",
					"Remove it, and sort when you read the sink.  With a LIMIT, it keeps the first rows in update mode.");
	require_final_input(planner, query, "LIMIT or OFFSET");
	query->limitOption = LIMIT_OPTION_COUNT;
	cut.splits_ties = with_ties && range.first > 0;
	drop_spent_entries(query);
	read_order(planner, query, &cut);
	cut_at_node(planner, query, &cut, NULL);
	drop_order(planner, query);
}
