/*
 * Fitting a sink table to a query's new columns.
 *
 * Only a table that create_query made is altered, and it loses no value unless the
 * query is reset.  The commands fire our own event triggers, which must find the
 * definition stored and its views there.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "api/alter.h"
#include "catalog/view.h"
#include "runtime/attempt.h"
#include "sink/key_index.h"
#include "sink/statement.h"
#include "worker/definition_plan.h"

typedef struct Fitting
{
	Definition *definition;
	const QueryPlan *before; /* NULL at a reset */
	const QueryPlan *after;
	List *written;		 /* the old sink view's entries: the query's name for each column of the table */
	AttrNumber *attnums; /* for each of the new plan's columns; 0 while the table has none */
} Fitting;

static Form_pg_attribute
new_column(const Fitting *fitting, int column)
{
	return TupleDescAttr(fitting->after->sink.columns, column);
}

static char *
table_column(const Fitting *fitting, AttrNumber attnum)
{
	return get_attname(fitting->definition->sink, attnum, false);
}

static AttrNumber
written_attnum(const TargetEntry *entry)
{
	return IsA(entry->expr, Var) ? ((const Var *) entry->expr)->varattno : 0;
}

static bool
is_written(const Fitting *fitting, AttrNumber attnum)
{
	for (int i = 0; i < fitting->after->sink.columns->natts; i++)
	{
		if (fitting->attnums[i] == attnum)
			return true;
	}
	return false;
}

static char *
alter_table_command(const Fitting *fitting, const char *action)
{
	return psprintf("ALTER TABLE %s %s", relation_qualified_name(fitting->definition->sink), action);
}

static void
alter_table(const Fitting *fitting, const char *action)
{
	sink_run_command(alter_table_command(fitting, action));
	CommandCounterIncrement();
}

static void
replace_sink_view(Definition *definition, const char *columns)
{
	Query *select = select_parse(psprintf("SELECT %s FROM %s", columns, relation_qualified_name(definition->sink)));

	relation_drop_if_exists(definition->sink_view);
	definition->sink_view = view_create(psprintf("query_%d_sink", definition->query), select);
	definition_update(definition);
	CommandCounterIncrement();
}

/* In update mode the rows that are there must still be found by their keys, whatever those are now called. */
static void
match_keys(Fitting *fitting)
{
	const SinkSpec *spec = &fitting->after->sink;

	if (fitting->before == NULL || fitting->after->mode != OUTPUT_UPDATE)
		return;
	for (int key = 0; key < spec->nkeys; key++)
	{
		const TargetEntry *entry = list_nth(fitting->written, fitting->before->sink.keys[key]);
		const char *name = NameStr(new_column(fitting, spec->keys[key])->attname);
		const char *present = table_column(fitting, written_attnum(entry));

		fitting->attnums[spec->keys[key]] = written_attnum(entry);
		if (strcmp(name, entry->resname) == 0 || strcmp(name, present) == 0)
			continue;
		if (!fitting->definition->made_sink || get_attnum(fitting->definition->sink, name) != InvalidAttrNumber)
			ereport(ERROR,
					errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("cannot move a grouping key from column \"%s\" of sink \"%s\" to column \"%s\"", present, get_rel_name(fitting->definition->sink), name),
					errdetail("The rows that are there would no longer be found."),
					errhint("Select the key under its old name, rename the table's column first, or also pass reset => true."));
		alter_table(fitting, psprintf("RENAME %s TO %s", quote_identifier(present), quote_identifier(name)));
		ereport(NOTICE, errmsg("column \"%s\" of sink \"%s\" is renamed to \"%s\"", present, get_rel_name(fitting->definition->sink), name));
	}
}

/* A column that was renamed in the table still answers to the query's name for it. */
static void
match_names(Fitting *fitting)
{
	int count = fitting->after->sink.columns->natts;
	ListCell *cell;

	for (int i = 0; i < count; i++)
	{
		foreach(cell, fitting->attnums[i] == 0 ? fitting->written : NIL)
		{
			const TargetEntry *entry = lfirst(cell);

			if (namestrcmp(&new_column(fitting, i)->attname, entry->resname) == 0 && !is_written(fitting, written_attnum(entry)))
				fitting->attnums[i] = written_attnum(entry);
		}
	}
	for (int i = 0; i < count; i++)
	{
		const char *name = NameStr(new_column(fitting, i)->attname);
		AttrNumber attnum = fitting->attnums[i] == 0 ? get_attnum(fitting->definition->sink, name) : 0;

		if (attnum > 0 && is_written(fitting, attnum))
			ereport(ERROR,
					errcode(ERRCODE_DUPLICATE_COLUMN),
					errmsg("column \"%s\" of sink \"%s\" is already written under another name", name, get_rel_name(fitting->definition->sink)),
					errhint("Give the query's new column another name with AS."));
		if (attnum > 0)
			fitting->attnums[i] = attnum;
	}
}

static bool
is_on_keys(const Fitting *fitting, const FormData_pg_index *index)
{
	const SinkSpec *spec = &fitting->after->sink;
	Bitmapset *keys = NULL;
	Bitmapset *indexed = NULL;

	for (int key = 0; key < spec->nkeys; key++)
		keys = bms_add_member(keys, fitting->attnums[spec->keys[key]]);
	for (int i = 0; i < index->indnkeyatts; i++)
		indexed = bms_add_member(indexed, index->indkey.values[i]);

	/* One on a hash of the key names no column. */
	if (bms_is_member(0, indexed))
		return fitting->before != NULL && spec->method == SINK_BY_KEY;
	return bms_equal(keys, indexed) && (spec->one_row_per_key || !index->indisunique);
}

static void
drop_outdated_key_index(const Fitting *fitting)
{
	Relation table = table_open(fitting->definition->sink, RowExclusiveLock);
	List *indexes = RelationGetIndexList(table);
	ListCell *cell;

	table_close(table, NoLock);
	foreach(cell, indexes)
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);
		bool is_outdated = sink_key_index_is_ours(index) && !is_on_keys(fitting, index->rd_index);

		index_close(index, NoLock);
		if (is_outdated)
			sink_run_command(psprintf("DROP INDEX %s", relation_qualified_name(lfirst_oid(cell))));
	}
	CommandCounterIncrement();
}

/* Can each value of one type be held by the other, with no cast that the user would have to ask for? */
static bool
fits_into(Oid from, int32 from_typmod, Oid to, int32 to_typmod)
{
	if (to_typmod >= 0)
		return from == to && from_typmod == to_typmod;
	return can_coerce_type(1, &from, &to, COERCION_IMPLICIT);
}

static void
fit_type(const Fitting *fitting, int column)
{
	Form_pg_attribute wanted = new_column(fitting, column);
	const char *name = table_column(fitting, fitting->attnums[column]);
	bool keeps_values = fitting->before != NULL && fitting->after->mode != OUTPUT_COMPLETE;
	Oid type;
	int32 typmod;
	Oid collation;

	get_atttypetypmodcoll(fitting->definition->sink, fitting->attnums[column], &type, &typmod, &collation);
	if (type == wanted->atttypid && typmod == wanted->atttypmod && (collation == wanted->attcollation || keeps_values))
		return;

	/* A typmod is no reason to lock the table, nor to fail on a view of it. */
	if (type == wanted->atttypid && typmod < 0 && collation == wanted->attcollation)
		return;

	bool widens = fits_into(type, typmod, wanted->atttypid, wanted->atttypmod);

	if (keeps_values && !widens && fits_into(wanted->atttypid, wanted->atttypmod, type, typmod))
		return;
	if (keeps_values && !widens)
		ereport(ERROR,
				errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("cannot change column \"%s\" of sink \"%s\" from %s to %s without a reset", name, get_rel_name(fitting->definition->sink),
					   format_type_with_typemod(type, typmod), format_type_with_typemod(wanted->atttypid, wanted->atttypmod)),
				errdetail("Neither type holds all values of the other."),
				errhint("Give the query's column another name, cast it to the old type, or also pass reset => true."));
	alter_table(fitting, psprintf("ALTER %s TYPE %s%s", quote_identifier(name), sink_column_type(wanted), widens ? "" : " USING NULL"));
}

static void
add_or_retype_columns(Fitting *fitting)
{
	for (int i = 0; i < fitting->after->sink.columns->natts; i++)
	{
		const char *name = NameStr(new_column(fitting, i)->attname);

		if (fitting->attnums[i] != 0)
			fit_type(fitting, i);
		else
		{
			alter_table(fitting, psprintf("ADD %s %s", quote_identifier(name), sink_column_type(new_column(fitting, i))));
			fitting->attnums[i] = get_attnum(fitting->definition->sink, name);
		}
	}
}

static void
run_command(void *command)
{
	sink_run_command(command);
}

/* Returns false if a view or the like depends on it. */
static bool
try_drop_column(const Fitting *fitting, const char *name)
{
	ErrorData *error = attempt_subtransaction(run_command, alter_table_command(fitting, psprintf("DROP %s", quote_identifier(name))), ATTEMPT_KEEP);

	if (error != NULL && error->sqlerrcode != ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST)
		ReThrowError(error);
	CommandCounterIncrement();
	return error == NULL;
}

static void
leave_old_columns(const Fitting *fitting)
{
	ListCell *cell;

	foreach(cell, fitting->written)
	{
		AttrNumber attnum = written_attnum(lfirst(cell));

		if (attnum <= 0 || is_written(fitting, attnum))
			continue;

		char *name = table_column(fitting, attnum);

		if (fitting->before == NULL && fitting->definition->made_sink && try_drop_column(fitting, name))
			continue;
		ereport(NOTICE,
				errmsg("column \"%s\" of sink \"%s\" is no longer written", name, get_rel_name(fitting->definition->sink)),
				errhint("If the query only renamed it, copy its values to the new column. Drop it with ALTER TABLE when nothing needs it."));
	}
}

/* Checks the table as create_query would, which also gives it an index on the key. */
static void
adopt_table(const Fitting *fitting)
{
	SinkSpec spec = fitting->after->sink;
	StringInfoData columns;

	spec.columns = CreateTupleDescCopy(spec.columns);
	initStringInfo(&columns);
	for (int i = 0; i < spec.columns->natts; i++)
	{
		Name name = &TupleDescAttr(spec.columns, i)->attname;

		if (fitting->attnums[i] != 0)
			namestrcpy(name, table_column(fitting, fitting->attnums[i]));
		appendStringInfo(&columns, "%s%s AS %s", i > 0 ? ", " : "", quote_identifier(NameStr(*name)),
						 quote_identifier(NameStr(new_column(fitting, i)->attname)));
	}
	sink_table_adopt(fitting->definition->sink, &spec);
	replace_sink_view(fitting->definition, columns.data);
}

void
sink_follow_plan(Definition *definition, const QueryPlan *before, const QueryPlan *after)
{
	Fitting fitting = {definition, before, after, view_read(definition->sink_view)->targetList,
					   palloc0(after->sink.columns->natts * sizeof(AttrNumber))};

	/* A replaced view may have changed which keys are selected, and with that the places in the sink view. */
	if (before != NULL)
		(void) definition_sink_attnums(definition, before->sink.columns->natts);

	/* The view would keep its columns from being dropped or retyped. */
	replace_sink_view(definition, "");
	match_keys(&fitting);
	match_names(&fitting);
	if (definition->made_sink)
	{
		drop_outdated_key_index(&fitting);
		add_or_retype_columns(&fitting);
	}
	adopt_table(&fitting);
	leave_old_columns(&fitting);
}
