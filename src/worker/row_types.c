/*
 * Finding the composite types that a query uses.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/transam.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/view.h"
#include "worker/row_types.h"

static List *
add_type(List *row_types, Oid type)
{
	Relation relation;

	check_stack_depth();
	if (type < FirstNormalObjectId)
		return row_types;
	switch (get_typtype(type))
	{
		case TYPTYPE_DOMAIN:
			return add_type(row_types, getBaseType(type));
		case TYPTYPE_RANGE:
			return add_type(row_types, get_range_subtype(type));
		case TYPTYPE_MULTIRANGE:
			return add_type(row_types, get_multirange_range(type));
		case TYPTYPE_COMPOSITE:
			break;
		default:
			return add_type(row_types, get_element_type(type));
	}

	if (list_member_oid(row_types, get_typ_typrelid(type)))
		return row_types;
	relation = relation_open(get_typ_typrelid(type), AccessShareLock);
	row_types = row_types_add_columns(lappend_oid(row_types, RelationGetRelid(relation)), RelationGetDescr(relation));
	relation_close(relation, NoLock);
	return row_types;
}

List *
row_types_add_columns(List *row_types, TupleDesc columns)
{
	for (int i = 0; columns != NULL && i < columns->natts; i++)
		row_types = add_type(row_types, TupleDescAttr(columns, i)->atttypid);
	return row_types;
}

/* Any other expression gets its type from its operands. */
static bool
collect(Node *node, void *context)
{
	List **row_types = context;

	if (node == NULL)
		return false;
	switch (nodeTag(node))
	{
		case T_Query:
			return query_tree_walker((Query *) node, collect, context, QTW_IGNORE_JOINALIASES);
		case T_FuncExpr:
			/* A type may be named only by an OUT parameter, as that of custom state can. */
			if (exprType(node) == RECORDOID)
				*row_types = row_types_add_columns(*row_types, get_expr_result_tupdesc(node, true));
			*row_types = add_type(*row_types, exprType(node));
			break;
		case T_Var:
		case T_Const:
		case T_RowExpr:
		case T_OpExpr:
		case T_Aggref:
		case T_CoerceViaIO:
		case T_ConvertRowtypeExpr:
			*row_types = add_type(*row_types, exprType(node));
			break;
		default:
			break;
	}
	return expression_tree_walker(node, collect, context);
}

List *
row_types_of_views(List *relids)
{
	List *row_types = NIL;
	ListCell *cell;

	foreach(cell, relids)
	{
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_VIEW)
			collect((Node *) view_read(lfirst_oid(cell)), &row_types);
	}
	return row_types;
}

char *
row_types_layout(List *row_types)
{
	StringInfoData text;
	ListCell *cell;

	initStringInfo(&text);
	foreach(cell, row_types)
	{
		Relation relation = relation_open(lfirst_oid(cell), AccessShareLock);
		TupleDesc desc = RelationGetDescr(relation);

		for (int i = 0; i < desc->natts; i++)
		{
			Form_pg_attribute attribute = TupleDescAttr(desc, i);

			appendStringInfo(&text, "%s %u %u,", quote_identifier(NameStr(attribute->attname)), attribute->atttypid, attribute->attcollation);
		}
		appendStringInfoChar(&text, ';');
		relation_close(relation, NoLock);
	}
	return text.data;
}
