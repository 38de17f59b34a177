/*
 * Following a plan's values back to what they are made from.
 *
 * Equal meanings of columns are one tree, which equal() knows by its address.
 * So subqueries that each use a column twice cost no more than their text.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "plan/frames_node.h"
#include "plan/meaning.h"
#include "plan/over_node.h"
#include "plan/window_call.h"
#include "vector/expression.h"

/* Tells a leaf from the Vars of a subquery in an expression. */
#define LEAF_VARNO OUTER_VAR

#define MAX_DESCRIBED_NODES 200

typedef struct Leaf
{
	List *identity;
	Var *var;
	const char *name; /* within an expression */
	const char *text; /* by itself */
} Leaf;

/* What the meanings of two plans share. */
typedef struct Vocabulary
{
	List *leaves;
	List *trees;
} Vocabulary;

typedef struct KnownColumn
{
	const void *owner; /* a PlanNode, or a subquery */
	int column;
	Node *meaning;
} KnownColumn;

struct Meanings
{
	const Planner *planner;
	Vocabulary *vocabulary;
	List *operators;
	List *known;
};

/* Where an expression's Vars are looked up. */
typedef struct Scope
{
	Meanings *meanings;
	const PlanNode *node; /* whose columns they are; or NULL, and they are the query's */
	Query *query;
	const struct Scope *outer;
	int depth;		 /* of the subquery within the expression */
	Bitmapset *tied; /* the static items whose conditions are being read */
} Scope;

static Node *resolve(Node *node, void *context);

static List *
operators_under(const PlanNode *node)
{
	bool counts = node->kind == NODE_AGGREGATE || node->kind == NODE_CUSTOM || node->kind == NODE_DEDUP || node->kind == NODE_JOIN || node->kind == NODE_TOP ||
				  node->kind == NODE_FRAMES;
	List *operators = counts ? list_make1(unconstify(PlanNode *, node)) : NIL;
	ListCell *cell;

	check_stack_depth();
	foreach(cell, node->inputs)
		operators = list_concat(operators, operators_under(lfirst(cell)));
	return operators;
}

Meanings *
meanings_create(const QueryPlan *plan, const Meanings *peer)
{
	Meanings *meanings = palloc0(sizeof(Meanings));

	meanings->planner = plan->planner;
	meanings->vocabulary = peer != NULL ? peer->vocabulary : palloc0(sizeof(Vocabulary));
	meanings->operators = operators_under(plan->root);
	return meanings;
}

List *
meanings_operators(const Meanings *meanings)
{
	return meanings->operators;
}

static Node *
operator_number(const Meanings *meanings, const PlanNode *node)
{
	int number = 0;

	while (list_nth(meanings->operators, number) != node)
		number++;
	return (Node *) makeInteger(number);
}

static Node *
source_table(const Meanings *meanings, const PlanNode *node)
{
	return (Node *) list_make1_oid(meanings->planner->request->sources[((const SourceNode *) node)->index].relid);
}

static int
tree_number(Vocabulary *vocabulary, Node *tree)
{
	ListCell *cell;

	CHECK_FOR_INTERRUPTS();
	foreach(cell, vocabulary->trees)
	{
		if (equal(lfirst(cell), tree))
			return foreach_current_index(cell);
	}
	vocabulary->trees = lappend(vocabulary->trees, tree);
	return list_length(vocabulary->trees) - 1;
}

/* "like" gives the type. */
static Node *
leaf_of(Meanings *meanings, List *identity, const Var *like, const char *name, const char *text)
{
	Vocabulary *vocabulary = meanings->vocabulary;
	Leaf *leaf;
	ListCell *cell;

	CHECK_FOR_INTERRUPTS();
	foreach(cell, vocabulary->leaves)
	{
		if (equal(((Leaf *) lfirst(cell))->identity, identity))
			return (Node *) ((Leaf *) lfirst(cell))->var;
	}
	if (list_length(vocabulary->leaves) == PG_INT16_MAX)
		ereport(ERROR, errcode(ERRCODE_STATEMENT_TOO_COMPLEX), errmsg("the queries have too many columns to be compared"));
	leaf = palloc(sizeof(Leaf));
	vocabulary->leaves = lappend(vocabulary->leaves, leaf);
	*leaf = (Leaf){identity, makeVar(LEAF_VARNO, (AttrNumber) list_length(vocabulary->leaves), like->vartype, like->vartypmod, like->varcollid, 0),
				   name, text != NULL ? text : quote_identifier(name)};
	return (Node *) leaf->var;
}

static Node *
recall(const Meanings *meanings, const void *owner, int column)
{
	ListCell *cell;

	foreach(cell, meanings->known)
	{
		const KnownColumn *known = lfirst(cell);

		if (known->owner == owner && known->column == column)
			return known->meaning;
	}
	return NULL;
}

static Node *
remember(Meanings *meanings, const void *owner, int column, Node *meaning)
{
	KnownColumn *known = palloc(sizeof(KnownColumn));
	int number = tree_number(meanings->vocabulary, meaning);

	*known = (KnownColumn){owner, column, list_nth(meanings->vocabulary->trees, number)};
	meanings->known = lappend(meanings->known, known);
	return known->meaning;
}

bool
meanings_rest_on(const Meanings *meanings, const PlanNode *node, int column)
{
	return recall(meanings, node, column) != NULL;
}

static Node *
selected_column(Meanings *meanings, Query *query, const Scope *outer, int column)
{
	Scope scope = {.meanings = meanings, .query = query, .outer = outer};
	Node *meaning = recall(meanings, query, column);

	return meaning != NULL ? meaning : remember(meanings, query, column, resolve((Node *) list_nth_node(TargetEntry, query->targetList, column)->expr, &scope));
}

static Node *
window_bound(Scope *scope, const WindowCall *window, const Var *var)
{
	const WindowShape *shape = &window->shape;
	const char *name = var->varattno == WINDOW_START_COLUMN ? "window_start" : (var->varattno == WINDOW_END_COLUMN ? "window_end" : "window");
	const char *offset = window_offset_text(shape);
	Node *time = resolve((Node *) window->time, scope);
	Node *zone = resolve((Node *) window->zone, scope);
	char *lengths = psprintf("'%s'", window_length_text(shape, shape->size));

	if (shape->slide != shape->size)
		lengths = psprintf("%s, '%s'", lengths, window_length_text(shape, shape->slide));
	if (offset != NULL)
		lengths = psprintf("%s, '%s'", lengths, offset);
	if (shape->zone != NULL)
		lengths = psprintf("%s, timezone => '%s'", lengths, pg_get_timezone_name(shape->zone));
	return leaf_of(scope->meanings, list_make4(makeString(pstrdup(name)), makeString(lengths), time, zone), var, name,
				   psprintf("%s of %s(%s, %s%s)", name, shape->slide == shape->size ? "tumble" : "hop", meaning_text(scope->meanings, time), lengths,
							zone != NULL ? psprintf(", timezone => %s", meaning_text(scope->meanings, zone)) : ""));
}

static bool
is_static(RangeTblEntry *rte)
{
	return !reads_stream(rte) && window_call_of(rte).kind != WINDOW_FIXED;
}

/* With "all" false, leaves out those on one item that only filter the result. */
static List *
conditions_under(Node *item, bool all)
{
	bool is_outer = IsA(item, JoinExpr) && ((JoinExpr *) item)->jointype != JOIN_INNER;
	List *conditions = NIL;
	ListCell *cell;

	check_stack_depth();
	if (IsA(item, RangeTblRef))
		return NIL;
	foreach(cell, IsA(item, FromExpr) ? ((FromExpr *) item)->fromlist : list_make2(((JoinExpr *) item)->larg, ((JoinExpr *) item)->rarg))
		conditions = list_concat(conditions, conditions_under(lfirst(cell), all || is_outer));
	foreach(cell, conjuncts_of(IsA(item, FromExpr) ? ((FromExpr *) item)->quals : ((JoinExpr *) item)->quals))
	{
		if (all || is_outer || bms_num_members(own_relids(lfirst(cell))) > 1)
			conditions = lappend(conditions, lfirst(cell));
	}
	return conditions;
}

/* The static items that conditions tie to one of them. */
static Bitmapset *
tied_items(Query *query, int index, List *conditions)
{
	Bitmapset *statics = NULL;
	Bitmapset *tied = bms_make_singleton(index);
	ListCell *cell;

	foreach(cell, query->rtable)
	{
		if (is_static(lfirst(cell)))
			statics = bms_add_member(statics, foreach_current_index(cell) + 1);
	}
	for (int count = 0; count != bms_num_members(tied);)
	{
		count = bms_num_members(tied);
		foreach(cell, conditions)
		{
			Bitmapset *items = bms_intersect(own_relids(lfirst(cell)), statics);

			if (bms_overlap(items, tied))
				tied = bms_join(tied, items);
		}
	}
	return tied;
}

/* The conditions that decide which of the tied items' rows a stream's row meets, in an order of their own. */
static List *
ties_of(Scope *scope, List *conditions)
{
	List *numbers = NIL;
	ListCell *cell;

	foreach(cell, conditions)
	{
		if (bms_overlap(own_relids(lfirst(cell)), scope->tied))
			numbers = list_append_unique_int(numbers, tree_number(scope->meanings->vocabulary, resolve(lfirst(cell), scope)));
	}
	list_sort(numbers, list_int_cmp);
	return numbers;
}

static Node *
static_column(Scope scope, const Var *var)
{
	RangeTblEntry *rte = rt_fetch(var->varno, scope.query->rtable);
	bool is_table = rte->rtekind == RTE_RELATION;
	const char *name = var->varattno < 0 ? "system column" : (var->varattno == 0 ? rte->eref->aliasname : get_rte_attribute_name(rte, var->varattno));
	List *ties = NIL;
	int place = 0;

	if (scope.tied == NULL)
	{
		List *conditions = conditions_under((Node *) scope.query->jointree, false);

		scope.tied = tied_items(scope.query, var->varno, conditions);
		ties = ties_of(&scope, conditions);
	}
	for (int index = 1; index < var->varno; index++)
		place += bms_is_member(index, scope.tied);

	Node *item = resolve((Node *) list_make5(rte->subquery, rte->functions, rte->values_lists, rte->tablefunc, rte->tablesample), &scope);

	return leaf_of(scope.meanings, list_make4(list_make1_oid(is_table ? rte->relid : InvalidOid), list_make3_int(is_table && rte->inh, place, var->varattno), item, ties),
				   var, name, NULL);
}

static Node *
query_column(Scope scope, const Var *var)
{
	RangeTblEntry *rte = rt_fetch(var->varno, scope.query->rtable);
	WindowCall window = window_call_of(rte);

	scope.depth = 0;
	if (window.kind == WINDOW_FIXED)
		return window_bound(&scope, &window, var);
	if (is_static(rte))
		return static_column(scope, var);
	if (var->varattno <= 0)
		elog(ERROR, "whole row of a stream was not expanded");
	if (rte->rtekind == RTE_SUBQUERY)
		return selected_column(scope.meanings, rte->subquery, &scope, var->varattno - 1);
	return meaning_of_column(scope.meanings, placeholder_node(scope.meanings->planner, rte), var->varattno - 1);
}

static List *
window_keys(Scope *scope, List *clauses)
{
	List *keys = NIL;
	ListCell *cell;

	foreach(cell, clauses)
	{
		SortGroupClause *clause = lfirst(cell);

		keys = lappend(keys, list_make2(resolve(get_sortgroupclause_expr(clause, scope->query->targetList), scope), list_make2_oid(clause->sortop, clause->nulls_first)));
	}
	return keys;
}

/* The call alone only has its window's number. */
static Node *
window_result(Scope *scope, WindowFunc *call)
{
	const WindowClause *window = window_of(scope->query, call);
	WindowFunc *meaning = (WindowFunc *) expression_tree_mutator((Node *) call, resolve, scope);
	const char *name = get_func_name(call->winfnoid);
	List *frame = list_make3(makeInteger(window->frameOptions), window->startOffset, window->endOffset);

	meaning->winref = 0;
	return leaf_of(scope->meanings, list_make4(meaning, window_keys(scope, window->partitionClause), window_keys(scope, window->orderClause), frame),
				   var_holding((Node *) call, 0), name, psprintf("%s() over a window", name));
}

static Node *
resolve(Node *node, void *context)
{
	Scope *scope = context;

	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
	{
		scope->depth++;
		node = (Node *) query_tree_mutator((Query *) node, resolve, context, 0);
		scope->depth--;
		return node;
	}
	if (IsA(node, WindowFunc) && scope->depth == 0 && scope->node == NULL)
		return window_result(scope, (WindowFunc *) node);
	if (!IsA(node, Var) || (int) ((Var *) node)->varlevelsup < scope->depth)
		return expression_tree_mutator(node, resolve, context);
	if (scope->node != NULL)
		return meaning_of_column(scope->meanings, scope->node, ((Var *) node)->varattno - 1);

	const Scope *owner = scope;

	for (int level = scope->depth; level < (int) ((Var *) node)->varlevelsup; level++)
	{
		owner = owner->outer;
		if (owner == NULL)
			elog(ERROR, "a fragment refers to a query around it");
	}
	return query_column(*owner, (Var *) node);
}

/* Undoes the planner's guard on an argument, which only spares the rows that the FILTER rejects. */
static void
unguard_arguments(Aggref *aggref)
{
	ListCell *cell;

	foreach(cell, aggref->args)
	{
		TargetEntry *entry = lfirst(cell);
		const CaseExpr *guard = (const CaseExpr *) entry->expr;

		if (IsA(guard, CaseExpr) && guard->arg == NULL && equal(linitial_node(CaseWhen, guard->args)->expr, aggref->aggfilter))
			entry->expr = linitial_node(CaseWhen, guard->args)->result;
	}
}

Node *
meaning_of_expr(Meanings *meanings, const PlanNode *node, Node *expr)
{
	Scope scope = {.meanings = meanings, .node = node};
	Node *meaning = resolve(expr, &scope);

	if (meaning != NULL && IsA(meaning, Aggref))
		unguard_arguments((Aggref *) meaning);
	return meaning;
}

/* What an operator gives is named like what it is made from. */
static Node *
derived_leaf(Meanings *meanings, const PlanNode *node, int column, List *identity, Node *origin)
{
	return leaf_of(meanings, identity, column_var(node->columns, column), NameStr(TupleDescAttr(node->columns, column)->attname),
				   origin != NULL ? meaning_text(meanings, origin) : NULL);
}

static Node *
aggregate_column(Meanings *meanings, const AggregateNode *aggregate, int column)
{
	const PlanNode *node = &aggregate->node;
	Node *number = operator_number(meanings, node);

	if (column < aggregate->nkeys)
		return derived_leaf(meanings, node, column, list_make2(number, makeInteger(column)), NULL);

	Node *call = meaning_of_expr(meanings, linitial(node->inputs), list_nth(aggregate->aggrefs, column - aggregate->nkeys));
	const char *text = meaning_text(meanings, call);

	return leaf_of(meanings, list_make2(number, call), column_var(node->columns, column), text, text);
}

static Node *
join_column(Meanings *meanings, const PlanNode *node, int column)
{
	int left_width = node->state->schemas[0].value->natts;
	int side = column >= left_width;
	Node *value = meaning_of_column(meanings, list_nth(node->inputs, side), column - side * left_width);

	return derived_leaf(meanings, node, column, list_make3(operator_number(meanings, node), makeInteger(side), value), value);
}

static Node *
frames_column(Meanings *meanings, const FramesNode *frames, int column)
{
	const PlanNode *node = &frames->node;
	int call = column - frames->spec.input->natts;

	if (call < 0)
		return meaning_of_column(meanings, linitial(node->inputs), column);
	return derived_leaf(meanings, node, column, list_make2(operator_number(meanings, node), makeInteger(call)), NULL);
}

static Node *
union_column(Meanings *meanings, const PlanNode *node, int column)
{
	List *branches = list_make1(makeString("union"));
	ListCell *cell;

	foreach(cell, node->inputs)
		branches = lappend(branches, meaning_of_column(meanings, lfirst(cell), column));
	return derived_leaf(meanings, node, column, branches, NULL);
}

Node *
meaning_of_column(Meanings *meanings, const PlanNode *node, int column)
{
	Node *meaning = recall(meanings, node, column);

	check_stack_depth();
	if (meaning != NULL)
		return meaning;
	switch (node->kind)
	{
		case NODE_SOURCE:
			meaning = derived_leaf(meanings, node, column, list_make2(source_table(meanings, node), makeInteger(column)), NULL);
			break;
		case NODE_FRAGMENT:
			return selected_column(meanings, ((const FragmentNode *) node)->query, NULL, column);
		case NODE_AGGREGATE:
			meaning = aggregate_column(meanings, (const AggregateNode *) node, column);
			break;
		case NODE_JOIN:
			meaning = join_column(meanings, node, column);
			break;
		case NODE_CUSTOM:
			meaning = derived_leaf(meanings, node, column,
								   list_make2(operator_number(meanings, node), makeString(NameStr(TupleDescAttr(node->columns, column)->attname))), NULL);
			break;
		case NODE_FRAMES:
			meaning = frames_column(meanings, (const FramesNode *) node, column);
			break;
		case NODE_UNION:
			meaning = union_column(meanings, node, column);
			break;
		case NODE_TOP:
			if (column < ((const PlanNode *) linitial(node->inputs))->columns->natts)
				return meaning_of_column(meanings, linitial(node->inputs), column);
			meaning = derived_leaf(meanings, node, column, list_make1(operator_number(meanings, node)), NULL);
			break;
		case NODE_DEDUP:
		case NODE_LIMIT:
		case NODE_RANK:
		case NODE_REPEAT:
		case NODE_RETRACTOR:
			return meaning_of_column(meanings, linitial(node->inputs), column);
		case NODE_OVER:
			return selected_column(meanings, over_node_query(node), NULL, column);
	}
	return remember(meanings, node, column, meaning);
}

static List *
repeaters_of_level(Scope *scope)
{
	List *repeaters = NIL;
	ListCell *cell;

	foreach(cell, scope->query->rtable)
	{
		RangeTblEntry *rte = lfirst(cell);
		WindowCall window = window_call_of(rte);

		if (window.kind == WINDOW_FIXED && window.shape.size > window.shape.slide)
			repeaters = lappend(repeaters, window_bound(scope, &window, makeVar(1, WINDOW_START_COLUMN, exprType((Node *) window.time), -1, InvalidOid, 0)));
		else if (window.kind != WINDOW_FIXED && expression_returns_set((Node *) rte->functions))
			repeaters = lappend(repeaters, resolve((Node *) rte->functions, scope));
	}
	foreach(cell, scope->query->targetList)
	{
		if (expression_returns_set(lfirst(cell)))
			repeaters = lappend(repeaters, resolve((Node *) lfirst_node(TargetEntry, cell)->expr, scope));
	}
	return repeaters;
}

static List *
filters_of_level(Scope *scope)
{
	return (List *) resolve((Node *) conditions_under((Node *) scope->query->jointree, true), scope);
}

/* Gathers from a fragment's SELECT, and from the subqueries that its stream passes through. */
static List *
gather_levels(Scope scope, List *(*gather)(Scope *) )
{
	List *found = gather(&scope);
	ListCell *cell;

	check_stack_depth();
	foreach(cell, scope.query->rtable)
	{
		RangeTblEntry *rte = lfirst(cell);

		if (rte->rtekind == RTE_SUBQUERY && reads_stream(rte))
			found = list_concat(found, gather_levels((Scope){.meanings = scope.meanings, .query = rte->subquery, .outer = &scope}, gather));
	}
	return found;
}

static Scope
fragment_scope(Meanings *meanings, const PlanNode *node)
{
	return (Scope){.meanings = meanings, .query = ((const FragmentNode *) node)->query};
}

List *
meaning_of_rows(Meanings *meanings, const PlanNode *node)
{
	List *rows = node->kind == NODE_FRAGMENT ? gather_levels(fragment_scope(meanings, node), repeaters_of_level) : NIL;
	ListCell *cell;

	check_stack_depth();
	if (node->kind == NODE_SOURCE)
		return list_make1(source_table(meanings, node));
	if (list_member_ptr(meanings->operators, node))
		return list_make1(operator_number(meanings, node));
	foreach(cell, node->inputs)
		rows = node->kind == NODE_UNION ? lappend(rows, meaning_of_rows(meanings, lfirst(cell))) : list_concat(rows, meaning_of_rows(meanings, lfirst(cell)));
	return rows;
}

List *
meaning_of_group_filters(Meanings *meanings, const PlanNode *node)
{
	List *filters = NIL;
	ListCell *cell;

	check_stack_depth();
	if (list_member_ptr(meanings->operators, node))
		return NIL;
	if (node->kind == NODE_FRAGMENT && ((const PlanNode *) linitial(node->inputs))->kind == NODE_AGGREGATE)
		return gather_levels(fragment_scope(meanings, node), filters_of_level);
	foreach(cell, node->inputs)
		filters = list_concat(filters, meaning_of_group_filters(meanings, lfirst(cell)));
	return filters;
}

static bool
name_leaves(Node *node, void *context)
{
	List *leaves = linitial((List *) context);
	List *names = lsecond((List *) context);

	if (node != NULL && IsA(node, Var))
		lfirst(list_nth_cell(names, ((Var *) node)->varattno - 1)) = makeString(pstrdup(((Leaf *) list_nth(leaves, ((Var *) node)->varattno - 1))->name));
	return expression_tree_walker(node, name_leaves, context);
}

const char *
meaning_text(const Meanings *meanings, Node *meaning)
{
	List *leaves = meanings->vocabulary->leaves;
	String *unused = makeString("");
	List *names = NIL;

	if (IsA(meaning, Var))
		return ((Leaf *) list_nth(leaves, ((Var *) meaning)->varattno - 1))->text;
	if (expression_size(meaning, MAX_DESCRIBED_NODES) > MAX_DESCRIBED_NODES)
		return "a long expression";
	if (checkExprHasSubLink(meaning))
		return "an expression with a subquery";
	for (int i = 0; i < list_length(leaves); i++)
		names = lappend(names, unused);
	name_leaves(meaning, list_make2(leaves, names));
	return expr_text(meaning, names);
}
