/*
 * Readers for an operator's state, with the names that the SELECT gives its columns.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"

#include "operator/join.h"
#include "operator/kept_readers.h"
#include "operator/rank.h"
#include "plan/custom_node.h"
#include "plan/frames_node.h"
#include "plan/join_node.h"
#include "plan/readers.h"
#include "plan/top_node.h"
#include "plan/weighted_aggregate.h"

static char *
name_of(TupleDesc columns, int column)
{
	return NameStr(TupleDescAttr(columns, column)->attname);
}

static void
set_name(TupleDesc columns, int column, const char *name)
{
	namestrcpy(&TupleDescAttr(columns, column)->attname, name);
}

static void
copy_names(TupleDesc to, TupleDesc from, int first, int count)
{
	for (int i = 0; i < count; i++)
		set_name(to, i, name_of(from, first + i));
}

static bool
is_taken(TupleDesc columns, int end, const char *name)
{
	for (int i = 0; i < end; i++)
	{
		if (strcmp(name_of(columns, i), name) == 0)
			return true;
	}
	return false;
}

/* A repeat gets its position as a suffix, or a higher number if another column has that name. */
static void
make_names_distinct(TupleDesc columns)
{
	for (int i = 0; i < columns->natts; i++)
	{
		const char *name = name_of(columns, i);
		int number = i + 1;
		char *numbered;

		if (!is_taken(columns, i, name))
			continue;
		do
		{
			char *suffix = psprintf("_%d", number++);
			int kept = pg_mbcliplen(name, (int) strlen(name), NAMEDATALEN - 1 - (int) strlen(suffix));

			numbered = psprintf("%.*s%s", kept, name, suffix);
		} while (is_taken(columns, columns->natts, numbered));
		set_name(columns, i, numbered);
	}
}

/* Which of the node's columns a select list's entry is, or -1. */
static int
selected_column(const Planner *planner, Query *query, const TargetEntry *entry, const PlanNode *node)
{
	const Var *var = (const Var *) strip_implicit_coercions((Node *) entry->expr);

	if (!IsA(var, Var) || var->varlevelsup != 0 || var->varattno <= 0)
		return -1;

	const RangeTblEntry *rte = rt_fetch(var->varno, query->rtable);

	return rte->rtekind == RTE_NAMEDTUPLESTORE && placeholder_node(planner, rte) == node ? var->varattno - 1 : -1;
}

/* The node's columns, each under the first name by which its reader selects it, if it does. */
static TupleDesc
columns_as_selected(const Planner *planner, const PlanNode *node, const PlanNode *reader, TupleDesc reader_columns)
{
	TupleDesc columns = CreateTupleDescCopy(node->columns);
	Bitmapset *named = NULL;
	ListCell *level;
	ListCell *cell;

	/* These pass their input's columns on, and their own select lists come after them. */
	if (reader->kind == NODE_DEDUP || reader->kind == NODE_LIMIT || reader->kind == NODE_RANK || reader->kind == NODE_RETRACTOR)
		return reader_columns;
	if (reader->kind == NODE_TOP)
		return leading_columns(reader_columns, node->columns->natts);
	if (reader->kind != NODE_FRAGMENT)
		return columns;
	foreach(level, all_queries(((const FragmentNode *) reader)->query))
	{
		bool is_outermost = foreach_current_index(level) == 0;

		foreach(cell, lfirst_node(Query, level)->targetList)
		{
			const TargetEntry *entry = lfirst(cell);
			int column = selected_column(planner, lfirst(level), entry, node);

			if (column < 0 || bms_is_member(column, named) || entry->resjunk || (is_outermost && entry->resno > reader_columns->natts))
				continue;

			const char *name = is_outermost ? name_of(reader_columns, entry->resno - 1) : entry->resname;

			if (name == NULL || name[0] == '\0' || strcmp(name, "?column?") == 0)
				continue;
			set_name(columns, column, name);
			named = bms_add_member(named, column);
		}
	}
	return columns;
}

/* An aggregate whose DISTINCT has a store of its own is filtered by a mark, which follows the input's columns. */
static List *
aggregate_readers(const AggregateNode *aggregate, TupleDesc columns)
{
	const OperatorState *state = aggregate->node.state;
	const AggregateSpec *spec = &aggregate->built;
	StateReader *groups = group_reader_create(state, spec, columns);
	List *readers = list_make1(groups);

	copy_names(groups->key, columns, 0, aggregate->nkeys);
	make_names_distinct(groups->value);
	for (int i = 0; i < spec->naggregates; i++)
	{
		int mark = aggregate_set_filter_column(spec->set, i) - spec->input->natts;

		if (mark < 0)
			continue;

		StateReader *seen = key_reader_create(state, mark + 1, name_of(groups->value, i));

		copy_names(seen->key, columns, 0, aggregate->nkeys);
		readers = lappend(readers, seen);
	}
	return readers;
}

/* A side's input is its values, then its own spelling of the keys. */
static StateReader *
side_reader(const PlanNode *node, int side)
{
	const JoinSpec *spec = join_node_spec(node);
	StateReader *reader = spec->weighted ? weighted_join_reader_create(node->state, side) : join_reader_create(node->state, side, spec->type);

	copy_names(reader->key, ((PlanNode *) list_nth(node->inputs, side))->columns, spec->sides[side].values->natts, reader->key->natts);
	return reader;
}

static List *
top_readers(const PlanNode *node, TupleDesc columns)
{
	TupleDesc stored = leading_columns(columns, top_node_spec(node)->rank.columns->natts);
	List *readers = NIL;

	make_names_distinct(stored);
	for (int store = 0; store < node->state->nstores; store++)
		readers = lappend(readers, top_reader_create(node->state, store, stored));
	return readers;
}

static List *
readers_of(const PlanNode *node, TupleDesc columns)
{
	StateReader *reader;

	switch (node->kind)
	{
		case NODE_AGGREGATE:
			if (((const AggregateNode *) node)->built.weighted != NULL)
				return weighted_aggregate_readers((const AggregateNode *) node, columns);
			return aggregate_readers((const AggregateNode *) node, columns);
		case NODE_JOIN:
			return list_make2(side_reader(node, LEFT_SIDE), side_reader(node, RIGHT_SIDE));
		case NODE_CUSTOM:
			return custom_readers(node->state);
		case NODE_FRAMES:
			return frames_readers(node->state, &((const FramesNode *) node)->spec);
		case NODE_LIMIT:
			return list_make1(limit_reader_create(node->state));
		case NODE_TOP:
			return top_readers(node, columns);
		case NODE_RANK:
			columns = CreateTupleDescCopy(columns);
			make_names_distinct(columns);
			return list_make2(rank_reader_create(node->state, RANK_ROOTS, columns), rank_reader_create(node->state, RANK_PAGES, columns));
		case NODE_OVER:
		case NODE_RETRACTOR:
			return list_make1(kept_reader_create(node->state, 0, NULL, NULL));
		case NODE_DEDUP:
			reader = key_reader_create(node->state, 0, NULL);
			copy_names(reader->key, columns, 0, reader->key->natts);
			return list_make1(reader);
		default:
			elog(ERROR, "no reader for the state of plan node type %d", (int) node->kind);
	}
}

static List *
find_readers(const Planner *planner, const PlanNode *node, TupleDesc columns, const OperatorState *state)
{
	List *readers = NIL;

	check_stack_depth();
	if (node->state == state)
		return readers_of(node, columns);
	for (int i = 0; i < list_length(node->inputs) && readers == NIL; i++)
	{
		const PlanNode *input = list_nth(node->inputs, i);

		readers = find_readers(planner, input, columns_as_selected(planner, input, node, columns), state);
	}
	return readers;
}

List *
plan_state_readers(const QueryPlan *plan, int operator_id)
{
	List *readers = find_readers(plan->planner, plan->root, plan->root->columns, list_nth(plan->states, operator_id));
	ListCell *cell;

	foreach(cell, readers)
	{
		make_names_distinct(((StateReader *) lfirst(cell))->key);
		make_names_distinct(((StateReader *) lfirst(cell))->value);
	}
	return readers;
}
