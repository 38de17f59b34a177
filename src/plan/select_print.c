/*
 * A maintained SELECT as text.  A row is taken back by computing it again, so
 * every condition and expression counts, and so do the bodies of users' functions.
 *
 * The text must survive a rename, a restore and an upgrade.  So it has no names or
 * OIDs of users' objects, counts FROM items as they are written, and leaves out
 * what parsing a dumped view can change: the nesting of AND and OR, and the casts
 * that the parser may add by itself.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/dependency.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "funcapi.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_agg.h"
#include "parser/parse_coerce.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "plan/select_print.h"
#include "sink/hash_bytes.h"
#include "vector/stored.h"

typedef struct Level
{
	Query *query;
	List *items; /* the indexes of its FROM items or branches, as written */
	int depth;
	const struct Level *outer;
} Level;

typedef struct Printer
{
	Fingerprint *fingerprint;
	const Planner *planner;
	List *sources;
	const Level *level;
	List *functions; /* users' functions that are written out already */
} Printer;

#define PRINT(printer, ...) fingerprint_add((printer)->fingerprint, __VA_ARGS__)

static bool print_node(Node *node, void *context);

static void
print_type(Printer *printer, Oid type)
{
	fingerprint_add_type(printer->fingerprint, type);
}

static void
print_text(Printer *printer, const char *text)
{
	PRINT(printer, "%x", hash_bytes((const unsigned char *) text, (int) strlen(text)));
}

static void
print_constant(Printer *printer, const Const *constant)
{
	Oid output;
	bool is_varlena;

	if (constant->constisnull)
		PRINT(printer, "null");
	else if (get_typtype(constant->consttype) != TYPTYPE_PSEUDO && !type_is_array(constant->consttype) && stored_type_is_raw(stored_type_create(constant->consttype, -1)))
		PRINT(printer, "%x", sink_hash_bytes(constant->constvalue, constant->consttype));
	else
	{
		getTypeOutputInfo(constant->consttype, &output, &is_varlena);
		print_text(printer, OidOutputFunctionCall(output, constant->constvalue));
	}
}

static char *
catalog_text(int cache, HeapTuple tuple, AttrNumber column)
{
	bool is_null;
	Datum value = SysCacheGetAttr(cache, tuple, column, &is_null);

	return is_null ? NULL : TextDatumGetCString(value);
}

static HeapTuple
catalog_row(int cache, Oid function)
{
	HeapTuple tuple = SearchSysCacheCopy1(cache, ObjectIdGetDatum(function));

	if (tuple == NULL)
		elog(ERROR, "cache lookup failed for function %u", function);
	return tuple;
}

static void print_function(Printer *printer, Oid function);

static void
print_definition(Printer *printer, Oid function)
{
	HeapTuple tuple = catalog_row(PROCOID, function);
	const FormData_pg_proc *procedure = (Form_pg_proc) GETSTRUCT(tuple);
	char *body = catalog_text(PROCOID, tuple, Anum_pg_proc_prosqlbody);
	char *defaults = catalog_text(PROCOID, tuple, Anum_pg_proc_proargdefaults);

	PRINT(printer, "function %d", procedure->proisstrict);
	if (defaults != NULL)
		print_node(stringToNode(defaults), printer);
	if (procedure->prokind == PROKIND_AGGREGATE)
	{
		tuple = catalog_row(AGGFNOID, function);

		const char *initial = catalog_text(AGGFNOID, tuple, Anum_pg_aggregate_agginitval);

		print_function(printer, ((Form_pg_aggregate) GETSTRUCT(tuple))->aggtransfn);
		print_function(printer, ((Form_pg_aggregate) GETSTRUCT(tuple))->aggfinalfn);
		print_text(printer, initial != NULL ? initial : "");
	}
	else if (body != NULL)
		print_node(stringToNode(body), printer);
	else
		print_text(printer, catalog_text(PROCOID, tuple, Anum_pg_proc_prosrc));
}

/* An extension's update may rewrite a function, and is trusted to keep its meaning. */
static void
print_function(Printer *printer, Oid function)
{
	int number = 0;

	while (number < list_length(printer->functions) && list_nth_oid(printer->functions, number) != function)
		number++;
	if (!OidIsValid(function))
		PRINT(printer, "none");
	else if (function < FirstNormalObjectId || OidIsValid(getExtensionOfObject(ProcedureRelationId, function)))
		PRINT(printer, "%s", get_func_name(function));
	else if (number < list_length(printer->functions))
		PRINT(printer, "again %d", number);
	else
	{
		printer->functions = lappend_oid(printer->functions, function);
		print_definition(printer, function);
	}
}

static void
print_operator(Printer *printer, Oid opno)
{
	if (OidIsValid(opno) && opno < FirstNormalObjectId)
		PRINT(printer, "%s", get_opname(opno));
	else
		print_function(printer, OidIsValid(opno) ? get_opcode(opno) : InvalidOid);
}

/* A restored table or type has no dropped columns. */
static int
live_position(TupleDesc desc, AttrNumber attnum)
{
	int position = 0;

	for (int i = 0; i < attnum; i++)
		position += !TupleDescAttr(desc, i)->attisdropped;
	return position;
}

static void
print_var(Printer *printer, const Var *var)
{
	const Level *inner = printer->level;
	const Level *level = inner;
	int item = 0;

	for (Index up = 0; up < var->varlevelsup; up++)
		level = level->outer;

	const RangeTblEntry *rte = rt_fetch(var->varno, level->query->rtable);

	if (rte_is_group(rte))
	{
		printer->level = level;
		print_node(list_nth(rte_group_exprs(rte), var->varattno - 1), printer);
		printer->level = inner;
		return;
	}
	while (item < list_length(level->items) && list_nth_int(level->items, item) != var->varno)
		item++;
	PRINT(printer, "item %d.%d", level->depth, item);
	if (rte->rtekind == RTE_NAMEDTUPLESTORE && var->varattno > 0)
	{
		const SourceNode *node = (const SourceNode *) placeholder_node(printer->planner, rte);

		PRINT(printer, "%d", ((const Source *) list_nth(printer->sources, node->index))->column_ids[var->varattno - 1]);
	}
	else if (rte->rtekind != RTE_RELATION)
		PRINT(printer, "%d", var->varattno);
}

static bool
is_cast(const Node *node)
{
	if (IsA(node, FuncExpr))
		return ((const FuncExpr *) node)->funcformat == COERCE_IMPLICIT_CAST || ((const FuncExpr *) node)->funcformat == COERCE_EXPLICIT_CAST;
	return IsA(node, RelabelType) || IsA(node, CoerceViaIO) || IsA(node, ArrayCoerceExpr) || IsA(node, CoerceToDomain);
}

/* What an implicit cast changes shows in the type of the call that takes it. */
static void
print_cast(Printer *printer, Node *cast)
{
	Oid to = exprType(cast);
	Node *argument = IsA(cast, FuncExpr) ? linitial(((FuncExpr *) cast)->args) : (IsA(cast, CoerceViaIO) ? (Node *) ((CoerceViaIO *) cast)->arg : NULL);
	Oid from = argument != NULL ? exprType(argument) : to;

	if (IsA(cast, FuncExpr) && ((FuncExpr *) cast)->funcid >= FirstNormalObjectId)
		print_function(printer, ((FuncExpr *) cast)->funcid);
	if (!can_coerce_type(1, &from, &to, COERCION_IMPLICIT))
		print_type(printer, to);
	(void) expression_tree_walker(cast, print_node, printer);
}

static void
print_operands(Printer *printer, const BoolExpr *expr)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, expr->args)
	{
		const BoolExpr *operand = lfirst(cell);

		if (IsA(operand, BoolExpr) && operand->boolop == expr->boolop && expr->boolop != NOT_EXPR)
			print_operands(printer, operand);
		else
			print_node(lfirst(cell), printer);
	}
}

static void
print_clauses(Printer *printer, const char *name, List *clauses, List *targets)
{
	ListCell *cell;

	foreach(cell, clauses)
	{
		SortGroupClause *clause = lfirst(cell);

		PRINT(printer, "%s %d", name, clause->nulls_first);
		print_operator(printer, clause->sortop);
		print_node(get_sortgroupclause_expr(clause, targets), printer);
	}
}

static void
print_grouping_sets(Printer *printer, const Query *query)
{
	ListCell *set;
	ListCell *cell;

	foreach(set, expand_grouping_sets(query->groupingSets, query->groupDistinct, -1))
	{
		PRINT(printer, "set");
		foreach(cell, (List *) lfirst(set))
			print_node((Node *) get_sortgroupref_tle(lfirst_int(cell), query->targetList)->expr, printer);
	}
}

/* The flags for what was written out, and not left to its default, need not survive a dump. */
static void
print_window(Printer *printer, Index reference)
{
	const Query *query = printer->level->query;
	ListCell *cell;

	foreach(cell, query->windowClause)
	{
		const WindowClause *window = lfirst(cell);

		if (window->winref != reference)
			continue;
		PRINT(printer, "frame %x", window->frameOptions & ~(FRAMEOPTION_NONDEFAULT | FRAMEOPTION_BETWEEN));
		print_clauses(printer, "partition", window->partitionClause, query->targetList);
		print_clauses(printer, "order", window->orderClause, query->targetList);
		print_node((Node *) list_make2(window->startOffset, window->endOffset), printer);
	}
}

static List *
items_under(const Node *node)
{
	List *items = NIL;
	ListCell *cell;

	check_stack_depth();
	if (IsA(node, RangeTblRef))
		return list_make1_int(((const RangeTblRef *) node)->rtindex);
	if (IsA(node, JoinExpr))
		return list_concat(items_under(((const JoinExpr *) node)->larg), items_under(((const JoinExpr *) node)->rarg));
	if (IsA(node, SetOperationStmt))
		return list_concat(items_under(((const SetOperationStmt *) node)->larg), items_under(((const SetOperationStmt *) node)->rarg));
	foreach(cell, ((const FromExpr *) node)->fromlist)
		items = list_concat(items, items_under(lfirst(cell)));
	return items;
}

/* A column that nothing reads has become a NULL, so a view may gain one. */
static void
print_query(Printer *printer, Query *query)
{
	Node *from = query->setOperations != NULL ? query->setOperations : (Node *) query->jointree;
	Level level = {query, items_under(from), printer->level != NULL ? printer->level->depth + 1 : 0, printer->level};
	ListCell *cell;

	printer->level = &level;
	foreach(cell, query->targetList)
	{
		const TargetEntry *entry = lfirst(cell);

		if (entry->resjunk || (IsA(entry->expr, Const) && ((Const *) entry->expr)->constisnull))
			continue;
		PRINT(printer, "column %d", entry->resno);
		print_type(printer, exprType((Node *) entry->expr));
		print_node((Node *) entry->expr, printer);
	}
	print_node((Node *) query->cteList, printer);
	print_node(from, printer);
	print_clauses(printer, "group", query->groupClause, query->targetList);
	print_grouping_sets(printer, query);
	PRINT(printer, "having");
	print_node(query->havingQual, printer);
	print_clauses(printer, "distinct", query->distinctClause, query->targetList);
	print_clauses(printer, "order", query->sortClause, query->targetList);
	PRINT(printer, "offset");
	print_node(query->limitOffset, printer);
	PRINT(printer, "limit %d", query->limitOption == LIMIT_OPTION_WITH_TIES);
	print_node(query->limitCount, printer);
	printer->level = level.outer;
}

static void
print_item(Printer *printer, const RangeTblEntry *rte)
{
	if (rte->rtekind == RTE_NAMEDTUPLESTORE)
		PRINT(printer, "source %d", ((const SourceNode *) placeholder_node(printer->planner, rte))->index);
	print_node((Node *) list_make4(rte->subquery, rte->functions, rte->values_lists, rte->tablefunc), printer);
}

/* Not by its number, since majors add types in between. */
static const char *
join_text(JoinType type)
{
	if (type == JOIN_INNER)
		return "inner";
	return type == JOIN_LEFT ? "left" : (type == JOIN_RIGHT ? "right" : "full");
}

/* What a node has beside its children. */
static void
print_call(Printer *printer, Node *node)
{
	switch (nodeTag(node))
	{
		case T_FuncExpr:
			print_function(printer, ((FuncExpr *) node)->funcid);
			print_type(printer, exprType(node));
			break;
		case T_OpExpr:
		case T_DistinctExpr:
		case T_NullIfExpr:
			PRINT(printer, "%s", IsA(node, OpExpr) ? "op" : (IsA(node, NullIfExpr) ? "nullif" : "distinct"));
			print_operator(printer, ((OpExpr *) node)->opno);
			print_type(printer, exprType(node));
			break;
		case T_ScalarArrayOpExpr:
			PRINT(printer, "%s", ((ScalarArrayOpExpr *) node)->useOr ? "any" : "all");
			print_operator(printer, ((ScalarArrayOpExpr *) node)->opno);
			break;
		case T_RowCompareExpr:
			print_operator(printer, linitial_oid(((RowCompareExpr *) node)->opnos));
			break;
		case T_Aggref:
			print_function(printer, ((Aggref *) node)->aggfnoid);
			print_type(printer, exprType(node));
			PRINT(printer, "%d", ((Aggref *) node)->aggfilter != NULL);
			print_clauses(printer, "distinct", ((Aggref *) node)->aggdistinct, ((Aggref *) node)->args);
			print_clauses(printer, "order", ((Aggref *) node)->aggorder, ((Aggref *) node)->args);
			break;
		case T_WindowFunc:
			print_function(printer, ((WindowFunc *) node)->winfnoid);
			print_type(printer, exprType(node));
			print_window(printer, ((WindowFunc *) node)->winref);
			break;
		case T_FieldSelect:
			PRINT(printer, "field %d", live_position(get_expr_result_tupdesc((Node *) ((FieldSelect *) node)->arg, false), ((FieldSelect *) node)->fieldnum));
			break;
		case T_SubscriptingRef:
			PRINT(printer, "subscripts %d", list_length(((SubscriptingRef *) node)->reflowerindexpr));
			break;
		case T_NamedArgExpr:
			PRINT(printer, "argument %d", ((NamedArgExpr *) node)->argnumber);
			break;
		case T_Param:
			PRINT(printer, "parameter %d", ((Param *) node)->paramid);
			break;
		case T_SubLink:
			PRINT(printer, "sublink %d", ((SubLink *) node)->subLinkType);
			break;
		case T_NullTest:
			PRINT(printer, "null test %d", ((NullTest *) node)->nulltesttype);
			break;
		case T_BooleanTest:
			PRINT(printer, "boolean test %d", ((BooleanTest *) node)->booltesttype);
			break;
		case T_MinMaxExpr:
			PRINT(printer, "extreme %d", ((MinMaxExpr *) node)->op);
			break;
		case T_CoalesceExpr:
			PRINT(printer, "coalesce");
			break;
		case T_CollateExpr:
			print_text(printer, get_collation_name(((CollateExpr *) node)->collOid));
			break;
		case T_JoinExpr:
			PRINT(printer, "%s", join_text(((JoinExpr *) node)->jointype));
			break;
		case T_SetOperationStmt:
			PRINT(printer, "set operation %d %d", ((SetOperationStmt *) node)->op, ((SetOperationStmt *) node)->all);
			break;
		default:
			break;
	}
}

/* A whole row has a NULL for each dropped column. */
static void
print_fields(Printer *printer, const RowExpr *row)
{
	ListCell *cell;

	foreach(cell, row->args)
	{
		if (lfirst(cell) != NULL && !(IsA(lfirst(cell), Const) && lfirst_node(Const, cell)->constisnull))
			print_node(lfirst(cell), printer);
	}
}

static void
print_compound(Printer *printer, Node *node)
{
	PRINT(printer, "(");
	if (IsA(node, Query))
		print_query(printer, (Query *) node);
	else if (IsA(node, RangeTblRef))
		print_item(printer, rt_fetch(((RangeTblRef *) node)->rtindex, printer->level->query->rtable));
	else if (IsA(node, RowExpr))
		print_fields(printer, (RowExpr *) node);
	else if (IsA(node, BoolExpr))
	{
		PRINT(printer, "logic %d", ((BoolExpr *) node)->boolop);
		print_operands(printer, (BoolExpr *) node);
	}
	else
	{
		print_call(printer, node);
		(void) expression_tree_walker(node, print_node, printer);
	}
	PRINT(printer, ")");
}

static bool
print_node(Node *node, void *context)
{
	Printer *printer = context;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (node == NULL || IsA(node, SortGroupClause) || IsA(node, CaseTestExpr))
		return false;
	if (IsA(node, List))
		(void) expression_tree_walker(node, print_node, printer);
	else if (IsA(node, Var))
		print_var(printer, (Var *) node);
	else if (IsA(node, Const))
		print_constant(printer, (Const *) node);
	else if (is_cast(node))
		print_cast(printer, node);
	else
		print_compound(printer, node);
	return false;
}

void
fingerprint_add_select(Fingerprint *fingerprint, const Planner *planner, List *sources)
{
	Printer printer = {fingerprint, planner, sources};

	print_query(&printer, planner->uncut);
}
