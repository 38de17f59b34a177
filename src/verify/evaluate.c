/*
 * A plan's result as one batch.  Each node becomes a SELECT over its inputs that
 * PostgreSQL runs, so no kernel, operator or state has a part in it.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "utils/builtins.h"
#include "utils/typcache.h"

#include "plan/join_node.h"
#include "plan/over_node.h"
#include "plan/row_wise.h"
#include "verify/verify.h"

static NodeResult evaluate(Verification *verification, const PlanNode *node);
static NodeResult evaluate_dedup(Verification *verification, const PlanNode *node, NodeResult input);
static NodeResult evaluate_limit(Verification *verification, const PlanNode *node, NodeResult input);

static Leeway *
no_leeway(int width)
{
	return palloc0(width * sizeof(Leeway));
}

/* PostgreSQL's joins give their rows in any order. */
static WorkTable *
run_in_order(Workspace *workspace, const FragmentNode *fragment, const WorkTable *input)
{
	WorkTable *numbered = work_select(workspace, "SELECT * FROM %s t", sql_numbered(input));
	Query *sorted = copyObject(fragment->query);

	(void) sort_by_arrival(sorted, input->columns);

	WorkTable *output = work_run_fragment(workspace, sorted, list_make1(numbered));

	work_table_drop(numbered);
	return output;
}

static void
try_fragment(Verification *scratch, WorkTable *rows, const void *fragment)
{
	(void) work_run_fragment(scratch->workspace, ((const FragmentNode *) fragment)->query, list_make1(rows));
}

/* Less the rows on which the fragment fails.  A deduplication or LIMIT has forgotten those, so they go before it. */
static NodeResult
evaluate_input(Verification *verification, const FragmentNode *fragment, const PlanNode *node)
{
	RowTrial trial = {try_fragment, fragment, .all_at_once = fragment->whole};
	bool picks = node->kind == NODE_DEDUP || node->kind == NODE_LIMIT;
	NodeResult input = evaluate(verification, picks ? linitial(node->inputs) : node);

	if (node->kind == NODE_LIMIT)
		trial.untried = limit_node_range(node).first;
	if (node->depth > 0 && list_length(fragment->node.inputs) == 1)
		input.table = without_failing_rows(verification, input.table, &trial);
	if (!picks)
		return input;
	return node->kind == NODE_DEDUP ? evaluate_dedup(verification, node, input) : evaluate_limit(verification, node, input);
}

static NodeResult
evaluate_fragment(Verification *verification, const FragmentNode *fragment)
{
	List *inputs = NIL;
	List *tables = NIL;
	ListCell *cell;

	foreach(cell, fragment->node.inputs)
	{
		NodeResult *input = palloc(sizeof(NodeResult));

		*input = evaluate_input(verification, fragment, lfirst(cell));
		inputs = lappend(inputs, input);
		tables = lappend(tables, input->table);
	}

	NodeResult result = {.leeway = leeway_of_fragment(verification, fragment->query, inputs)};

	if (verification->plan->planner->keeps_order && !fragment->whole && &fragment->node != verification->plan->root)
		result.table = run_in_order(verification->workspace, fragment, linitial(tables));
	else
		result.table = work_run_fragment(verification->workspace, fragment->query, tables);
	if (fragment->whole)
		verification->last_inputs = tables;
	else if (!list_member_ptr(verification->sources, linitial(tables)))
		work_table_drop(linitial(tables));
	return result;
}

static NodeResult
evaluate_union(Verification *verification, const PlanNode *node)
{
	Workspace *workspace = verification->workspace;
	NodeResult result = {work_table_create(workspace, node->columns), no_leeway(node->columns->natts)};
	ListCell *cell;

	foreach(cell, node->inputs)
	{
		NodeResult branch = evaluate(verification, lfirst(cell));

		work_run(workspace, work_parse(workspace, psprintf("TABLE %s", branch.table->name), NIL, 0), result.table);
		work_table_drop(branch.table);
		for (int i = 0; i < result.table->width; i++)
			result.leeway[i] = leeway_merge(result.leeway[i], branch.leeway[i]);
	}
	return result;
}

/* The sink shows what the last operator has picked.  For any other, the table's order stands in for that of arrival. */
static void
note_choice(Verification *verification, const PlanNode *node, WorkTable *candidates, bool had_choice)
{
	if (had_choice && node == linitial(verification->plan->root->inputs) && !((FragmentNode *) verification->plan->root)->whole)
	{
		verification->last_inputs = list_make1(candidates);
		return;
	}
	if (had_choice)
		verification->doubts |= DOUBT_CHOICE;
	work_table_drop(candidates);
}

static NodeResult
evaluate_dedup(Verification *verification, const PlanNode *node, NodeResult input)
{
	int nkeys = dedup_node_key_count(node);
	WorkTable *firsts = work_select(verification->workspace,
									"SELECT %s FROM (SELECT *, row_number() OVER (PARTITION BY %s ORDER BY n) AS place FROM %s t) t WHERE place = 1 ORDER BY n",
									sql_list(sql_columns("", 0, input.table->width)), sql_partition(sql_sort_keys(input.table, 0, nkeys)), sql_numbered(input.table));

	note_choice(verification, node, input.table, nkeys < firsts->width && firsts->rows < input.table->rows);
	return (NodeResult){firsts, input.leeway};
}

static NodeResult
evaluate_limit(Verification *verification, const PlanNode *node, NodeResult input)
{
	RowRange range = limit_node_range(node);
	WorkTable *kept = work_select(verification->workspace, "TABLE %s OFFSET " INT64_FORMAT " LIMIT " INT64_FORMAT,
								  input.table->name, range.first, range.end - range.first);

	note_choice(verification, node, input.table, kept->rows > 0 && kept->rows < input.table->rows);
	return (NodeResult){kept, input.leeway};
}

typedef struct Joining
{
	Workspace *workspace;
	const JoinSpec *spec;
	WorkTable *output;
	List *exprs;
	char *from[2];
	List *values[2];
	List *nulls[2];
	char *condition;
} Joining;

static const char *const side_prefixes[] = {"l.", "r."};

static char *
sql_join_condition(Joining *joining, const PlanNode *node)
{
	const JoinSpec *spec = joining->spec;
	Expr *condition = join_node_condition(node);
	StringInfoData text;

	initStringInfo(&text);
	appendStringInfoString(&text, condition != NULL ? sql_parameter(&joining->exprs, condition) : "true");
	for (int key = 0; key < spec->key->natts; key++)
	{
		Oid type = TupleDescAttr(spec->key, key)->atttypid;
		char *left = psprintf("l.c%d", spec->sides[LEFT_SIDE].values->natts + key + 1);
		char *right = psprintf("r.c%d", spec->sides[RIGHT_SIDE].values->natts + key + 1);

		appendStringInfoString(&text, " AND (");
		generate_operator_clause(&text, left, type, lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr, right, type);
		if (bms_is_member(key, spec->keys_matching_nulls))
			appendStringInfo(&text, " OR num_nulls(%s, %s) = 2", left, right);
		appendStringInfoChar(&text, ')');
	}
	return text.data;
}

static void
add_joined(const Joining *joining, List *left, List *right, const char *from, const char *condition)
{
	char *sql = psprintf("SELECT %s FROM %s WHERE %s", sql_list(list_concat_copy(left, right)), from, condition);

	work_run(joining->workspace, work_parse(joining->workspace, sql, joining->exprs, joining->spec->sides[LEFT_SIDE].values->natts), joining->output);
}

/* A row with no partner is output once it expires, or at once if it has no time or can be taken back. */
static void
add_unmatched(const Verification *verification, Joining *joining, int side)
{
	const JoinSideSpec *own = &joining->spec->sides[side];
	char *condition = psprintf("NOT EXISTS (SELECT FROM %s WHERE %s)", joining->from[1 - side], joining->condition);

	if (!joining->spec->weighted)
		condition = psprintf("(%sc%d IS NULL OR %s) AND %s", side_prefixes[side], own->expiry.column + 1,
							 sql_expired(verification, &own->expiry, own->values, side_prefixes[side], &joining->exprs), condition);
	add_joined(joining, side == LEFT_SIDE ? joining->values[LEFT_SIDE] : joining->nulls[LEFT_SIDE],
			   side == RIGHT_SIDE ? joining->values[RIGHT_SIDE] : joining->nulls[RIGHT_SIDE], joining->from[side], condition);
}

static NodeResult
evaluate_join(Verification *verification, const PlanNode *node)
{
	const JoinSpec *spec = join_node_spec(node);
	NodeResult result = {work_table_create(verification->workspace, node->columns), no_leeway(node->columns->natts)};
	Joining joining = {.workspace = verification->workspace, .spec = spec, .output = result.table};
	NodeResult inputs[2];
	int column = 0;

	for (int side = LEFT_SIDE; side <= RIGHT_SIDE; side++)
	{
		inputs[side] = evaluate(verification, list_nth(node->inputs, side));
		joining.from[side] = psprintf("%s %c", inputs[side].table->name, side_prefixes[side][0]);
		joining.values[side] = sql_columns(side_prefixes[side], 0, spec->sides[side].values->natts);
		for (int i = 0; i < spec->sides[side].values->natts; i++)
		{
			joining.nulls[side] = lappend(joining.nulls[side], sql_null(&joining.exprs, inputs[side].table, i));
			result.leeway[column++] = inputs[side].leeway[i];
		}
	}
	joining.condition = sql_join_condition(&joining, node);

	if (spec->type == JOIN_SEMI)
		add_joined(&joining, joining.values[LEFT_SIDE], joining.nulls[RIGHT_SIDE], joining.from[LEFT_SIDE],
				   psprintf("EXISTS (SELECT FROM %s WHERE %s)", joining.from[RIGHT_SIDE], joining.condition));
	else if (spec->type != JOIN_ANTI)
		add_joined(&joining, joining.values[LEFT_SIDE], joining.values[RIGHT_SIDE],
				   psprintf("%s, %s", joining.from[LEFT_SIDE], joining.from[RIGHT_SIDE]), joining.condition);
	for (int side = LEFT_SIDE; side <= RIGHT_SIDE; side++)
	{
		if (join_preserves(spec->type, side))
			add_unmatched(verification, &joining, side);
	}
	work_table_drop(inputs[LEFT_SIDE].table);
	work_table_drop(inputs[RIGHT_SIDE].table);
	return result;
}

/* The input's last column is a count. */
static NodeResult
evaluate_repeat(Verification *verification, NodeResult input)
{
	WorkTable *copies = work_select(verification->workspace, "SELECT %s FROM %s, generate_series(1, c%d)",
									sql_list(sql_columns("", 0, input.table->width - 1)), input.table->name, input.table->width);

	work_table_drop(input.table);
	return (NodeResult){copies, input.leeway};
}

static NodeResult
evaluate_over(Verification *verification, const PlanNode *node, NodeResult input)
{
	Query *query = over_node_query(node);
	NodeResult result = {work_run_fragment(verification->workspace, query, list_make1(input.table)), leeway_of_fragment(verification, query, list_make1(&input))};

	work_table_drop(input.table);
	return result;
}

static NodeResult
evaluate(Verification *verification, const PlanNode *node)
{
	check_stack_depth();
	switch (node->kind)
	{
		case NODE_SOURCE:
			return (NodeResult){list_nth(verification->sources, ((const SourceNode *) node)->index), no_leeway(node->columns->natts)};
		case NODE_FRAGMENT:
			return evaluate_fragment(verification, (const FragmentNode *) node);
		case NODE_AGGREGATE:
			return evaluate_aggregate(verification, (const AggregateNode *) node, evaluate(verification, linitial(node->inputs)));
		case NODE_DEDUP:
			return evaluate_dedup(verification, node, evaluate(verification, linitial(node->inputs)));
		case NODE_JOIN:
			return evaluate_join(verification, node);
		case NODE_FRAMES:
			return evaluate_frames(verification, node, evaluate(verification, linitial(node->inputs)));
		case NODE_CUSTOM:
			ereport(ERROR,
					errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot verify a streaming query that keeps custom state"),
					errdetail("Its result depends on how the rows fell into batches, and on when timers fired."),
					errhint("Compare the sink with a SELECT of your own."));
			break;
		case NODE_UNION:
			return evaluate_union(verification, node);
		case NODE_LIMIT:
			return evaluate_limit(verification, node, evaluate(verification, linitial(node->inputs)));
		case NODE_RETRACTOR:
			return evaluate(verification, linitial(node->inputs));
		case NODE_REPEAT:
			return evaluate_repeat(verification, evaluate(verification, linitial(node->inputs)));
		case NODE_OVER:
			return evaluate_over(verification, node, evaluate(verification, linitial(node->inputs)));
		case NODE_RANK:
		case NODE_TOP:
			return evaluate_ranking(verification, node, evaluate(verification, linitial(node->inputs)));
	}
	elog(ERROR, "unknown kind of plan node %d", node->kind);
}

static void
evaluate_stateless_steps(Verification *verification, const PlanNode *node)
{
	ListCell *cell;

	if (node->depth == 0)
	{
		(void) evaluate(verification, node);
		return;
	}
	foreach(cell, node->inputs)
		evaluate_stateless_steps(verification, lfirst(cell));
}

/* A source row is skipped whole, whichever of its uses fails. */
static void
try_source(Verification *scratch, WorkTable *rows, const void *argument)
{
	int index = *(const int *) argument;
	Expr *event_time = scratch->plan->planner->request->sources[index].event_time;
	ListCell *cell;

	if (event_time != NULL)
		(void) work_run(scratch->workspace, work_parse(scratch->workspace, psprintf("SELECT $1 FROM %s l", rows->name), list_make1(event_time), rows->width), NULL);
	scratch->sources = list_copy(scratch->sources);
	foreach(cell, scratch->sources)
		lfirst(cell) = foreach_current_index(cell) == index ? rows : work_table_create(scratch->workspace, ((WorkTable *) lfirst(cell))->columns);
	evaluate_stateless_steps(scratch, scratch->plan->root);
}

static void
try_cast(Verification *scratch, WorkTable *rows, const void *argument)
{
	(void) cast_like_sink(scratch, rows);
}

NodeResult
evaluate_plan(Verification *verification)
{
	ListCell *cell;

	foreach(cell, verification->sources)
	{
		int index = foreach_current_index(cell);

		lfirst(cell) = without_failing_rows(verification, lfirst(cell), &(RowTrial){try_source, &index});
	}

	NodeResult result = evaluate(verification, verification->plan->root);

	verification->root = (const FragmentNode *) verification->plan->root;
	result.table = without_failing_rows(verification, result.table, &(RowTrial){try_cast});
	return result;
}

/* No row is late and none is held back, so the SELECT can run in one piece. */
NodeResult
evaluate_maintained(Verification *verification)
{
	const Planner *planner = verification->plan->planner;
	FragmentNode *root = palloc0(sizeof(FragmentNode));
	List *inputs = NIL;
	ListCell *cell;

	root->query = verification->sources != NIL ? planner->uncut : planner->over_tables;
	root->node.columns = ExecCleanTypeFromTL(root->query->targetList);
	root->whole = true;
	verification->root = root;
	foreach(cell, verification->sources != NIL ? placeholders_in((Node *) root->query) : NIL)
	{
		NodeResult *input = palloc(sizeof(NodeResult));

		*input = evaluate(verification, placeholder_node(planner, lfirst(cell)));
		inputs = lappend(inputs, input);
		verification->last_inputs = lappend(verification->last_inputs, input->table);
	}
	return (NodeResult){work_run_fragment(verification->workspace, root->query, verification->last_inputs),
						leeway_of_fragment(verification, root->query, inputs)};
}
