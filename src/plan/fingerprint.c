/*
 * What a plan's state means, as text.
 *
 * It follows each value that a stateful operator takes back to the source's
 * columns.  Filters are left out, since they change which rows come but not
 * what is stored.  So is all that a rename, a restore, an upgrade or parsing a
 * dumped view again can change: the names and OIDs of users' objects, and casts.
 * A maintained query needs more: see select_print.c.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "common/shortest_dec.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "plan/fingerprint.h"
#include "plan/planner.h"
#include "plan/select_print.h"
#include "plan/window_call.h"
#include "runtime/stored_format.h"
#include "runtime/types.h"

#define FINGERPRINT_FORMAT 3
#define UPDATING "updating"

struct Fingerprint
{
	const Planner *planner;
	List *sources;
	StringInfoData text;
	Query *query; /* whose Vars are being read; NULL where they are an operator's input */
	List *seen;	  /* subquery columns that are written out already */
};

void
fingerprint_add(Fingerprint *fingerprint, const char *format, ...)
{
	APPEND_FORMATTED(&fingerprint->text, format);
	appendStringInfoChar(&fingerprint->text, ' ');
}

static bool
is_built_in(Oid object)
{
	return object < FirstGenbkiObjectId;
}

static void
add_function(Fingerprint *fingerprint, Oid function)
{
	fingerprint_add(fingerprint, "%s", is_built_in(function) ? get_func_name(function) : "function");
}

/* Not by its function, since a later major may have an operator that needs fewer casts. */
static void
add_operator(Fingerprint *fingerprint, Oid opno)
{
	fingerprint_add(fingerprint, "%s", is_built_in(opno) ? get_opname(opno) : "operator");
}

void
fingerprint_add_type(Fingerprint *fingerprint, Oid type)
{
	type = getBaseType(type);
	if (is_built_in(type))
		fingerprint_add(fingerprint, "type %u", type);
	else
		fingerprint_add(fingerprint, "type %c%d", get_typtype(type), get_typlen(type));
}

static void
add_constant(Fingerprint *fingerprint, const Const *constant)
{
	Oid type = constant->consttype;
	char category;
	bool preferred;
	Oid output;
	bool is_varlena;

	get_type_category_preferred(type, &category, &preferred);
	if (constant->constisnull)
		fingerprint_add(fingerprint, "null");
	else if (category == TYPCATEGORY_DATETIME && constant->constbyval)
		fingerprint_add(fingerprint, INT64_FORMAT, (int64) constant->constvalue);
	else if (type == INTERVALOID)
	{
		const Interval *interval = DatumGetIntervalP(constant->constvalue);

		fingerprint_add(fingerprint, "%d/%d/" INT64_FORMAT, interval->month, interval->day, interval->time);
	}
	else if (type == FLOAT4OID || type == FLOAT8OID)
		fingerprint_add(fingerprint, "%s", double_to_shortest_decimal(type == FLOAT4OID ? DatumGetFloat4(constant->constvalue) : DatumGetFloat8(constant->constvalue)));
	else if (type_is_integer(type) || type == NUMERICOID || type == BOOLOID || type == UUIDOID || type == JSONBOID ||
			 (is_built_in(type) && category == TYPCATEGORY_STRING))
	{
		/* Only types whose text depends on no setting and holds no name. */
		getTypeOutputInfo(type, &output, &is_varlena);
		fingerprint_add(fingerprint, "%s", quote_literal_cstr(OidOutputFunctionCall(output, constant->constvalue)));
	}
	else
		fingerprint_add(fingerprint, "constant");
}

static void
add_placeholder_column(Fingerprint *fingerprint, const RangeTblEntry *rte, AttrNumber column)
{
	const PlanNode *node = placeholder_node(fingerprint->planner, rte);

	if (node->kind == NODE_SOURCE && column > 0)
	{
		const Source *source = list_nth(fingerprint->sources, ((const SourceNode *) node)->index);

		fingerprint_add(fingerprint, "column %d", source->column_ids[column - 1]);
	}
	else
		fingerprint_add(fingerprint, "input %d", column);
}

static void
add_column(Fingerprint *fingerprint, const Var *var)
{
	RangeTblEntry *rte = rt_fetch(var->varno, fingerprint->query->rtable);
	WindowCall window = window_call_of(rte);

	if (rte->rtekind == RTE_NAMEDTUPLESTORE)
		add_placeholder_column(fingerprint, rte, var->varattno);
	else if (window.kind == WINDOW_FIXED)
	{
		fingerprint_add(fingerprint, "window %d " INT64_FORMAT " " INT64_FORMAT " " INT64_FORMAT, var->varattno,
						window.shape.size, window.shape.slide, window.shape.phase);
		fingerprint_add_expr(fingerprint, fingerprint->query, (Node *) window.time);
		if (window.shape.in_months)
			fingerprint_add(fingerprint, "months " INT64_FORMAT, window.shape.shift);
		if (window.shape.is_zoned)
			fingerprint_add(fingerprint, "zone %s", window.zone != NULL ? "of" : pg_get_timezone_name(window.shape.zone));
		if (window.zone != NULL)
			fingerprint_add_expr(fingerprint, fingerprint->query, (Node *) window.zone);
	}
	else if (rte->rtekind == RTE_SUBQUERY && var->varattno > 0 && reads_stream(rte))
	{
		TargetEntry *entry = get_tle_by_resno(rte->subquery->targetList, var->varattno);
		ListCell *cell;

		foreach(cell, fingerprint->seen)
		{
			if (lfirst(cell) == entry)
			{
				fingerprint_add(fingerprint, "again %d", foreach_current_index(cell));
				return;
			}
		}
		if (!IsA(entry->expr, Var))
			fingerprint->seen = lappend(fingerprint->seen, entry);
		fingerprint_add_expr(fingerprint, rte->subquery, (Node *) entry->expr);
	}
	else
		fingerprint_add(fingerprint, "static");
}

static bool add_node(Node *node, void *context);

/* A whole row has a NULL for each dropped column, and a restored table has none of those. */
static bool
add_fields(const RowExpr *row, Fingerprint *fingerprint)
{
	ListCell *cell;

	foreach(cell, row->args)
	{
		if (!IsA(lfirst(cell), Const) || !lfirst_node(Const, cell)->constisnull)
			add_node(lfirst(cell), fingerprint);
	}
	return false;
}

/* One "or" for each operand but the first, since parsing a dumped view flattens nested ones. */
static void
add_connective(Fingerprint *fingerprint, const BoolExpr *expr)
{
	if (expr->boolop == NOT_EXPR)
		fingerprint_add(fingerprint, "not");
	for (int i = 1; i < list_length(expr->args) && expr->boolop == OR_EXPR; i++)
		fingerprint_add(fingerprint, "or");
}

static void
add_sort_order(Fingerprint *fingerprint, List *clauses)
{
	ListCell *cell;

	foreach(cell, clauses)
	{
		add_operator(fingerprint, lfirst_node(SortGroupClause, cell)->sortop);
		fingerprint_add(fingerprint, "nulls %s", lfirst_node(SortGroupClause, cell)->nulls_first ? "first" : "last");
	}
}

static void
add_window(Fingerprint *fingerprint, const WindowFunc *call)
{
	const WindowClause *window = window_of(fingerprint->query, call);
	List *clauses = list_concat_copy(window->partitionClause, window->orderClause);

	add_function(fingerprint, call->winfnoid);
	fingerprint_add(fingerprint, "partition %d frame %d filter %d", list_length(window->partitionClause), window->frameOptions, call->aggfilter != NULL);
	add_sort_order(fingerprint, window->orderClause);
	add_node((Node *) list_make3(get_sortgrouplist_exprs(clauses, fingerprint->query->targetList), window->startOffset, window->endOffset), fingerprint);
}

static bool
add_node(Node *node, void *context)
{
	Fingerprint *fingerprint = context;

	if (node == NULL)
		return false;
	if (IsA(node, RowExpr))
		return add_fields((RowExpr *) node, fingerprint);
	if (IsA(node, Var) && fingerprint->query == NULL)
		fingerprint_add(fingerprint, "input %d", ((Var *) node)->varattno);
	else if (IsA(node, Var) && ((Var *) node)->varlevelsup > 0)
		fingerprint_add(fingerprint, "static");
	else if (IsA(node, Var))
		add_column(fingerprint, (Var *) node);
	else if (IsA(node, Const))
		add_constant(fingerprint, (Const *) node);
	else if (IsA(node, FuncExpr) && ((FuncExpr *) node)->funcformat != COERCE_IMPLICIT_CAST && ((FuncExpr *) node)->funcformat != COERCE_EXPLICIT_CAST)
		add_function(fingerprint, ((FuncExpr *) node)->funcid);
	else if (IsA(node, OpExpr))
		add_operator(fingerprint, ((OpExpr *) node)->opno);
	else if (IsA(node, ScalarArrayOpExpr))
	{
		add_operator(fingerprint, ((ScalarArrayOpExpr *) node)->opno);
		fingerprint_add(fingerprint, "%s", ((ScalarArrayOpExpr *) node)->useOr ? "any" : "all");
	}
	else if (IsA(node, DistinctExpr))
		fingerprint_add(fingerprint, "distinct from");
	else if (IsA(node, CaseExpr))
		fingerprint_add(fingerprint, "case %d", list_length(((CaseExpr *) node)->args));
	else if (IsA(node, SubscriptingRef))
		fingerprint_add(fingerprint, "subscripts %d %d", list_length(((SubscriptingRef *) node)->refupperindexpr),
						list_length(((SubscriptingRef *) node)->reflowerindexpr));
	else if (IsA(node, NullTest))
		fingerprint_add(fingerprint, "null test %d", ((NullTest *) node)->nulltesttype);
	else if (IsA(node, BooleanTest))
		fingerprint_add(fingerprint, "boolean test %d", ((BooleanTest *) node)->booltesttype);
	else if (IsA(node, MinMaxExpr))
		fingerprint_add(fingerprint, "%s", ((MinMaxExpr *) node)->op == IS_GREATEST ? "greatest" : "least");
	else if (IsA(node, CoalesceExpr))
		fingerprint_add(fingerprint, "coalesce");
	else if (IsA(node, NullIfExpr))
		fingerprint_add(fingerprint, "nullif");
	else if (IsA(node, BoolExpr))
		add_connective(fingerprint, (BoolExpr *) node);
	else if (IsA(node, WindowFunc) && fingerprint->query != NULL)
		add_window(fingerprint, (WindowFunc *) node);
	else if (IsA(node, Aggref))
	{
		const Aggref *aggref = (const Aggref *) node;

		add_function(fingerprint, aggref->aggfnoid);
		fingerprint_add(fingerprint, "distinct %d order %d filter %d", list_length(aggref->aggdistinct),
						list_length(aggref->aggorder), aggref->aggfilter != NULL);
		add_sort_order(fingerprint, aggref->aggorder);
	}
	return expression_tree_walker(node, add_node, context);
}

void
fingerprint_add_expr(Fingerprint *fingerprint, Query *query, Node *expr)
{
	Query *outer = fingerprint->query;

	check_stack_depth();
	fingerprint->query = query;
	add_node(expr, fingerprint);
	fingerprint->query = outer;
}

static void
add_plan_node(Fingerprint *fingerprint, const PlanNode *node)
{
	ListCell *cell;

	check_stack_depth();
	fingerprint_add(fingerprint, "(");
	node->methods->fingerprint(node, fingerprint);
	for (int i = 0; i < node->columns->natts && node->kind != NODE_SOURCE; i++)
		fingerprint_add_type(fingerprint, TupleDescAttr(node->columns, i)->atttypid);
	foreach(cell, node->inputs)
		add_plan_node(fingerprint, lfirst(cell));
	fingerprint_add(fingerprint, ")");
}

/* A replaced view, or a whole row of a table that has grown, can ask for more than is captured. */
static void
check_captured(const QueryPlan *plan, List *sources)
{
	ListCell *cell;

	foreach(cell, sources)
	{
		const Source *source = lfirst(cell);
		int missing = bms_next_member(bms_difference(plan->source_columns[foreach_current_index(cell)], source->columns), -1);

		if (missing >= 0)
			ereport(ERROR,
					(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					 errmsg("column \"%s\" of table \"%s\" is not captured for this streaming query",
							get_attname(source->spec.relid, (AttrNumber) missing, false), get_rel_name(source->spec.relid)),
					 errdetail("The query did not read it when it was created."),
					 errhint("Undo the change to the table or view, or start over with streaming.alter_query(name, reset => true).")));
	}
}

char *
plan_fingerprint(const QueryPlan *plan, List *sources)
{
	Fingerprint fingerprint = {.planner = plan->planner, .sources = sources};
	ListCell *cell;

	check_captured(plan, sources);
	initStringInfo(&fingerprint.text);
	fingerprint_add(&fingerprint, "%d %s", FINGERPRINT_FORMAT, GetDatabaseEncodingName());
	if (plan->retracts && !plan->maintains)
		fingerprint_add(&fingerprint, UPDATING);

	/* The last fragment only shapes the output. */
	foreach(cell, plan->root->inputs)
		add_plan_node(&fingerprint, lfirst(cell));
	if (plan->retracts)
		fingerprint_add_select(&fingerprint, plan->planner, sources);
	return fingerprint.text.data;
}

void
fingerprint_check_format(const char *fingerprint)
{
	stored_format_check("the fingerprint of a streaming query", strtol(fingerprint, NULL, 10), FINGERPRINT_FORMAT);
}

static const char *
next_word(const char *text)
{
	text += strcspn(text, " ");
	return text + strspn(text, " ");
}

char *
fingerprint_encoding(const char *fingerprint)
{
	const char *name = next_word(fingerprint);

	return pnstrdup(name, strcspn(name, " "));
}

bool
fingerprint_is_updating(const char *fingerprint)
{
	return strncmp(next_word(next_word(fingerprint)), UPDATING, strlen(UPDATING)) == 0;
}
