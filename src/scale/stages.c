/*
 * The queries that the nodes and the merging server create for a SELECT, as SQL.
 *
 * Each text is parsed again, and the nodes' is planned, so that what is handed out has been checked.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "catalog/view.h"
#include "plan/planner.h"
#include "scale/portable.h"
#include "scale/stage_sql.h"
#include "scale/stages.h"
#include "source/table_source.h"

#define NO_ONE_COLUMN "Its steps need a source's rows dealt by different columns, or by one that cannot be hashed."
#define ONE_SERVER_HINT "Run it on one server, or split only its first step and run the rest over that result."

typedef struct Staging
{
	const QueryPlan *plan;
	const Distribution *distribution;
	const Query *prepared;
	SelectParser parse;
	Split split;
	Stages stages;
} Staging;

void
split_refuse(const QueryPlan *plan, const char *reason, const char *hint)
{
	ereport(ERROR,
			errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot split streaming query \"%s\" among nodes", plan->planner->request->name),
			errdetail("%s", reason),
			errhint("%s", hint));
}

/* Names other columns, if some split it at least as well as "worst". */
pg_noreturn static void
refuse_with_advice(const Staging *staging, const char *reason, SplitKind worst)
{
	Distribution other = *staging->distribution;
	StringInfoData hint;

	other.columns = palloc(sizeof(AttrNumber) * other.nsources);
	if (!distribution_choose(&other, staging->plan, staging->prepared, worst))
		split_refuse(staging->plan, reason, ONE_SERVER_HINT);
	initStringInfo(&hint);
	for (int i = 0; i < other.nsources; i++)
		appendStringInfo(&hint, "%s \"%s\" by \"%s\"", i == 0 ? "Distribute" : ",", get_rel_name(other.sources[i].relid),
						 get_attname(other.sources[i].relid, other.columns[i], false));
	split_refuse(staging->plan, reason, psprintf("%s.", hint.data));
}

static void
plan_node(Staging *staging)
{
	PlanRequest request = *staging->plan->planner->request;

	staging->stages.node_query = select_sql(staging->split.node);
	request.query = staging->parse(staging->stages.node_query);
	request.mode = staging->plan->mode;
	request.watermark_column = staging->stages.watermark_column;
	staging->stages.node_plan = plan_query(&request);
}

/* The sink has the keys that are not selected, but a foreach_batch would not. */
static void
select_hidden_keys(Staging *staging)
{
	Query *node = staging->split.node;
	int width = count_nonjunk_tlist_entries(node->targetList);
	ListCell *cell;

	if (staging->stages.node_plan->sink.columns->natts == width || node->groupClause == NIL || node->distinctClause != NIL)
		return;
	foreach(cell, node->groupClause)
	{
		const TargetEntry *key = get_sortgroupclause_tle(lfirst(cell), node->targetList);

		if (key->resjunk)
			split_add_column(node, (Node *) key->expr, expr_name(node, (Node *) key->expr));
	}
	plan_node(staging);
}

static const char *
find_output_key(const Staging *staging)
{
	const Distribution *distribution = staging->distribution;
	Locality locality = locality_of(distribution, staging->split.node);
	ListCell *cell;

	foreach(cell, distribution->columns[0] != DEALT_ANYHOW ? staging->split.node->targetList : NIL)
	{
		const TargetEntry *entry = lfirst(cell);

		if (!entry->resjunk && locality_is_output_key(&locality, entry->resno) &&
			exprType((Node *) entry->expr) == get_atttype(distribution->sources[0].relid, distribution->columns[0]))
			return entry->resname;
	}
	return NULL;
}

/* The last step, if it gives rows only as the watermark passes them, so that one row tells that all before it have been given; or NULL. */
static const PlanNode *
closing_step(const PlanNode *node)
{
	while (node->kind == NODE_FRAGMENT && list_length(node->inputs) == 1)
		node = linitial(node->inputs);
	return node->kind == NODE_AGGREGATE || node->kind == NODE_TOP ? node : NULL;
}

/* Do the window's two bounds rise together?  They need not if each row has a time zone of its own. */
static bool
bounds_rise_together(const PlanNode *step, const TimeBound *bound)
{
	const PlanNode *input = linitial(step->inputs);

	for (int i = 0; i < input->columns->natts; i++)
	{
		if (is_other_bound(&input->times[i], bound) && input->times[i].calendar != NULL)
			return true;
	}
	return bound->step > 0;
}

/* The column, counted from 0, by which the merge waits; or -1.  A window's other bound does as well as the one that closes it. */
static int
choose_time_column(const Split *split, const PlanNode *root)
{
	const PlanNode *step = closing_step(root);
	int leader = expiry_of_time_or_date(root->times, root->columns->natts).column;
	int chosen = -1;
	int best = 0;

	for (int i = 0; i < root->columns->natts && step != NULL; i++)
	{
		int merit = 1 + (i == leader) + 2 * bms_is_member(i + 1, split->later_keys);

		if (bms_is_member(i + 1, split->key_columns) && (i == leader || (root->times[i].known && bounds_rise_together(step, &root->times[i]))) && merit > best)
		{
			chosen = i;
			best = merit;
		}
	}
	return chosen;
}

/* A mark is NULL in all columns but its time, which a domain could forbid. */
static void
add_watermark_column(Staging *staging)
{
	Query *node = split_select_from(staging->split.node);
	int time = choose_time_column(&staging->split, staging->stages.node_plan->root);
	ListCell *cell;

	if (time < 0 || (staging->stages.node_plan->root->times[time].of_date && !staging->split.regroups))
		refuse_with_advice(staging, NO_FINAL_TIME, SPLIT_DISJOINT);
	foreach(cell, node->targetList)
	{
		TargetEntry *column = lfirst(cell);
		int32 typmod = exprTypmod((Node *) column->expr);
		Oid base = getBaseTypeAndTypmod(exprType((Node *) column->expr), &typmod);

		if (base != exprType((Node *) column->expr) && foreach_current_index(cell) != time)
			column->expr = (Expr *) makeRelabelType(column->expr, base, typmod, InvalidOid, COERCE_EXPLICIT_CAST);
	}
	split_add_column(node, makeBoolConst(true, false), "is_row");
	staging->split.node = node;
	staging->stages.watermark_column = list_nth_node(TargetEntry, node->targetList, time)->resname;
	plan_node(staging);
}

/* The parts' columns in these types; or, if not "from_tables", NULLs in their place. */
static char *
part_targets(TupleDesc wanted, TupleDesc stored, bool from_tables)
{
	int level = use_plain_settings(false);
	StringInfoData sql;

	initStringInfo(&sql);
	for (int i = 0; i < wanted->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(wanted, i);
		const char *name = quote_identifier(NameStr(column->attname));

		appendStringInfoString(&sql, i > 0 ? ", " : "");
		if (!from_tables || column->atttypid != TupleDescAttr(stored, i)->atttypid)
			appendStringInfo(&sql, "%s::%s AS ", from_tables ? name : "NULL", sink_column_type(column));
		appendStringInfoString(&sql, name);
	}
	AtEOXact_GUC(false, level);
	return sql.data;
}

static void
check_same_columns(const Staging *staging, const Query *merge)
{
	ListCell *wanted;
	ListCell *given;

	forboth(wanted, staging->prepared->targetList, given, merge->targetList)
	{
		const TargetEntry *a = lfirst(wanted);
		const TargetEntry *b = lfirst(given);

		if (!a->resjunk && (b->resjunk || strcmp(a->resname, b->resname) != 0 || exprType((Node *) a->expr) != exprType((Node *) b->expr) ||
							exprCollation((Node *) a->expr) != exprCollation((Node *) b->expr)))
			refuse_with_advice(staging, psprintf("Column \"%s\" would not keep its type or collation in the merge.", a->resname), SPLIT_DISJOINT);
	}
}

/* Returns the names of the static tables that it must have as sources, being maintained. */
static List *
write_merge(Staging *staging, TupleDesc columns, List *parts)
{
	TupleDesc stored = staging->stages.node_plan->sink.columns;
	const char *condition = staging->stages.watermark_column != NULL ? llast_node(TargetEntry, staging->split.node->targetList)->resname : NULL;
	char *select = select_sql(staging->split.merge);
	Query *merge = staging->parse(psprintf("WITH " PARTS_NAME " AS (SELECT %s) %s", part_targets(columns, stored, false), select));
	List *tables = NIL;
	ListCell *cell;

	check_same_columns(staging, merge);
	if (staging->plan->mode != OUTPUT_APPEND)
		check_repeatable(staging->plan->planner, (Node *) list_make1(merge));
	staging->stages.merge_query = psprintf("WITH " PARTS_NAME " AS (\n%s)\n%s", union_sql(parts, part_targets(columns, stored, true), condition), select);
	foreach(cell, staging->plan->mode != OUTPUT_APPEND ? plan_list_tables(merge) : NIL)
	{
		table_source_check(lfirst_oid(cell));
		tables = lappend(tables, relation_qualified_name(lfirst_oid(cell)));
	}
	return tables;
}

/* Why the query's options allow no merge, or NULL. */
static const char *
option_against_merge(const QueryPlan *plan)
{
	if (plan->planner->request->dedup_within_watermark)
		return "Option dedup_within_watermark needs all rows of a key on one node.";
	if (plan->planner->request->state_ttl > 0 && plan->mode != OUTPUT_APPEND)
		return "With option state_ttl, one node could drop its part of a result while the others keep theirs.";
	return NULL;
}

static void
write_two_stages(Staging *staging, List *parts)
{
	if (option_against_merge(staging->plan) != NULL)
		refuse_with_advice(staging, option_against_merge(staging->plan), SPLIT_DISJOINT);
	plan_node(staging);

	TupleDesc columns = leading_columns(staging->stages.node_plan->sink.columns, list_length(staging->split.node->targetList));
	bool retract = staging->plan->mode != OUTPUT_APPEND;

	if (staging->split.waits)
		add_watermark_column(staging);

	List *tables = write_merge(staging, columns, parts);

	staging->stages.merges = true;
	staging->stages.merge_sources = part_sources_sql(list_concat_copy(parts, tables), staging->stages.watermark_column, retract);
}

static void
write_one_stage(Staging *staging, List *parts)
{
	plan_node(staging);
	select_hidden_keys(staging);

	TupleDesc columns = staging->stages.node_plan->sink.columns;

	staging->stages.output_key = find_output_key(staging);
	staging->stages.merge_query = union_sql(parts, part_targets(columns, columns, true), NULL);
	staging->stages.merge_sources = part_sources_sql(parts, NULL, staging->plan->mode != OUTPUT_APPEND);
}

Stages
stages_of(const QueryPlan *plan, Distribution *distribution, bool chooses, List *parts, SelectParser parse)
{
	Staging staging = {plan, distribution, split_prepare(plan), parse};
	bool is_dealt = !chooses || (option_against_merge(plan) != NULL && distribution_choose(distribution, plan, staging.prepared, SPLIT_DISJOINT)) ||
					distribution_choose(distribution, plan, staging.prepared, SPLIT_MERGED_VALUES);

	/* With no choice made, the reason is that of the most hopeful case. */
	staging.split = split_select(distribution, staging.prepared, plan->mode);
	if (!is_dealt)
		split_refuse(plan, staging.split.kind == SPLIT_REFUSED ? staging.split.reason : NO_ONE_COLUMN, ONE_SERVER_HINT);
	if (staging.split.kind == SPLIT_REFUSED)
		refuse_with_advice(&staging, staging.split.reason, SPLIT_MERGED_VALUES);

	Unportable unportable = find_unportable(staging.split.node);

	if (unportable.reason != NULL)
		split_refuse(plan, unportable.reason, unportable.hint);
	if (staging.split.kind == SPLIT_DISJOINT)
		write_one_stage(&staging, parts);
	else
		write_two_stages(&staging, parts);
	return staging.stages;
}
