/*
 * Decides whether a table can serve as a sink, and how directly it may be read
 * and written.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "rewrite/rewriteHandler.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "catalog/citus.h"
#include "catalog/view.h"
#include "sink/key_cast.h"
#include "sink/target.h"

static void
check_column_is_writable(Relation table, const SinkSpec *spec, Form_pg_attribute column)
{
	if (column->attgenerated || column->attidentity == ATTRIBUTE_IDENTITY_ALWAYS)
		ereport(ERROR,
				errcode(ERRCODE_GENERATED_ALWAYS),
				errmsg("cannot write to column \"%s\" of %s \"%s\"",
					   NameStr(column->attname), sink_noun(spec), RelationGetRelationName(table)),
				errdetail("The column is defined as GENERATED ALWAYS."),
				errhint("%s", spec->takes_rejects ? "Make it an ordinary column, or name another table." : "Leave the column out of the query, or give it another name there."));
}

/* The cast that an INSERT would apply, or NULL if none is needed. */
static Expr *
build_cast(Relation table, const SinkSpec *spec, Form_pg_attribute from, Form_pg_attribute to)
{
	CaseTestExpr *value;
	Node *cast;

	if (from->atttypid == to->atttypid && (to->atttypmod < 0 || from->atttypmod == to->atttypmod))
		return NULL;

	value = makeNode(CaseTestExpr);
	value->typeId = from->atttypid;
	value->typeMod = from->atttypmod;
	value->collation = from->attcollation;
	cast = coerce_to_target_type(NULL, (Node *) value, from->atttypid, to->atttypid, to->atttypmod,
								 COERCION_ASSIGNMENT, COERCE_IMPLICIT_CAST, -1);
	if (cast == NULL)
		ereport(ERROR,
				errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("column \"%s\" of %s \"%s\" is of type %s, but the query gives %s",
					   NameStr(to->attname), sink_noun(spec), RelationGetRelationName(table),
					   format_type_be(to->atttypid), format_type_be(from->atttypid)),
				errhint("%s", spec->takes_rejects ? "Change its type, or name another table." : "Cast the column in the query, or change its type in the table."));
	assign_expr_collations(NULL, cast);
	return expression_planner((Expr *) cast);
}

static void
check_keys_have_equality(const SinkTarget *target)
{
	for (int i = 0; i < target->spec->nkeys; i++)
	{
		Form_pg_attribute column = TupleDescAttr(target->desc, target->spec->keys[i]);

		if (!OidIsValid(lookup_type_cache(column->atttypid, TYPECACHE_EQ_OPR)->eq_opr))
			ereport(ERROR,
					errcode(ERRCODE_UNDEFINED_FUNCTION),
					errmsg("key column \"%s\" of sink \"%s\" is of type %s, which has no equality",
						   NameStr(column->attname), get_rel_name(target->relid), format_type_be(column->atttypid)),
					errhint("Give the column the type that it has in the query."));
	}
}

/* Or else one group's change would overwrite or delete another's row. */
static void
check_keys_stay_apart(const SinkTarget *target)
{
	for (int i = 0; i < target->spec->nkeys; i++)
	{
		Form_pg_attribute from = TupleDescAttr(target->spec->columns, target->spec->keys[i]);
		Form_pg_attribute to = TupleDescAttr(target->desc, target->spec->keys[i]);

		if (!sink_cast_keeps_keys_apart(from, to))
			ereport(ERROR,
					errcode(ERRCODE_DATATYPE_MISMATCH),
					errmsg("key column \"%s\" of sink \"%s\" may not tell the query's groups apart", NameStr(to->attname), get_rel_name(target->relid)),
					errdetail("Keys that differ as %s may be equal in the column's type or collation.",
							  format_type_with_typemod(from->atttypid, from->atttypmod)),
					errhint("Group by the key cast to the column's type and collation, or give the column those of the key."));
	}
}

static int
count_live_columns(TupleDesc desc)
{
	int count = 0;

	for (int i = 0; i < desc->natts; i++)
		count += !TupleDescAttr(desc, i)->attisdropped;
	return count;
}

SinkTarget *
sink_target_create(Relation table, const SinkSpec *spec, const AttrNumber *attnums)
{
	SinkTarget *target = palloc0(sizeof(SinkTarget));
	TupleDesc table_desc = RelationGetDescr(table);
	Form_pg_class class = table->rd_rel;
	int ncolumns = spec->columns->natts;

	target->context = CurrentMemoryContext;
	target->spec = spec;
	target->relid = RelationGetRelid(table);
	target->name = relation_qualified_name(target->relid);
	target->attnums = attnums;
	target->desc = CreateTemplateTupleDesc(ncolumns);
	target->casts = palloc(ncolumns * sizeof(Expr *));

	for (int i = 0; i < ncolumns; i++)
	{
		Form_pg_attribute from = TupleDescAttr(spec->columns, i);
		Form_pg_attribute to;

		if (attnums[i] < 1 || attnums[i] > table_desc->natts ||
			TupleDescAttr(table_desc, attnums[i] - 1)->attisdropped)
			ereport(ERROR,
					errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("%s \"%s\" has no column \"%s\"", sink_noun(spec), NameStr(class->relname), NameStr(from->attname)),
					errdetail("The query's columns, and its grouping keys, are matched to the table's by name."),
					errhint("Add a column of type %s to the table, or rename the query's column with AS.",
							format_type_with_typemod(from->atttypid, from->atttypmod)));

		to = TupleDescAttr(table_desc, attnums[i] - 1);
		check_column_is_writable(table, spec, to);
		TupleDescCopyEntry(target->desc, i + 1, table_desc, attnums[i]);
		target->casts[i] = build_cast(table, spec, from, to);
	}

	if (spec->method == SINK_BY_KEY)
		check_keys_have_equality(target);
	if (spec->keys_stay_apart)
		check_keys_stay_apart(target);

	target->has_shards = citus_manages(target->relid);
	target->direct_reads = class->relkind == RELKIND_RELATION && !class->relhassubclass && !class->relrowsecurity && !target->has_shards;
	target->direct_writes = target->direct_reads && !class->relispartition &&
							table->trigdesc == NULL && table->rd_rules == NULL &&
							count_live_columns(table_desc) == ncolumns;

	/* Only statements can be run again for a part of their changes. */
	target->direct_writes &= !spec->careful || spec->method == SINK_APPEND;
	return target;
}

static bool
may_fill_columns(Oid sink)
{
	bool fills = false;
	ListCell *cell;

	foreach(cell, find_all_inheritors(sink, AccessShareLock, NULL))
	{
		Relation table = table_open(lfirst_oid(cell), NoLock);

		fills |= table->rd_rules != NULL || (table->trigdesc != NULL && table->trigdesc->trig_insert_before_row);
		table_close(table, NoLock);
	}
	return fills;
}

bool
sink_column_needs_value(Relation table, AttrNumber attnum)
{
	return TupleDescAttr(RelationGetDescr(table), attnum - 1)->attnotnull && build_column_default(table, attnum) == NULL &&
		   !may_fill_columns(RelationGetRelid(table));
}

static bool
has_right(const SinkTarget *target, AclMode right)
{
	if (pg_class_aclcheck(target->relid, GetUserId(), right) == ACLCHECK_OK)
		return true;

	/* Rows are found by their ctid, which rights on our columns do not cover. */
	if (right == ACL_SELECT || right == ACL_DELETE || target->desc->natts == 0)
		return false;

	for (int i = 0; i < target->desc->natts; i++)
		if (pg_attribute_aclcheck(target->relid, target->attnums[i], GetUserId(), right) != ACLCHECK_OK)
			return false;
	return true;
}

void
sink_target_check_rights(const SinkTarget *target)
{
	bool appends = target->spec->method == SINK_APPEND;

	if (has_right(target, ACL_INSERT) &&
		(appends || (has_right(target, ACL_SELECT) && has_right(target, ACL_UPDATE) && has_right(target, ACL_DELETE))))
		return;

	ereport(ERROR,
			errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("permission denied for %s \"%s\"", sink_noun(target->spec), get_rel_name(target->relid)),
			errhint("Grant %s on the table to role \"%s\".",
					appends ? "INSERT" : "SELECT, INSERT, UPDATE and DELETE",
					GetUserNameFromId(GetUserId(), false)));
}

const char *
sink_target_column(const SinkTarget *target, int column)
{
	return quote_identifier(NameStr(TupleDescAttr(target->desc, column)->attname));
}

int
sink_target_position(const SinkTarget *target, AttrNumber attnum)
{
	for (int i = 0; i < target->desc->natts; i++)
		if (target->attnums[i] == attnum)
			return i;
	return -1;
}

void
sink_target_check_name(const SinkTarget *target)
{
	char *name = relation_qualified_name(target->relid);

	if (strcmp(name, target->name) != 0)
		ereport(ERROR,
				errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("schema of %s %s was renamed during a batch", sink_noun(target->spec), name));
}
