/*
 * Query definitions: what create_query was given, and what it decided.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "commands/sequence.h"
#include "utils/builtins.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "catalog/definition.h"
#include "catalog/row.h"
#include "runtime/damage.h"
#include "runtime/stored_format.h"

#define DEFINITIONS "query_definitions"

enum
{
	COLUMN_QUERY,
	COLUMN_FORMAT,
	COLUMN_NAME,
	COLUMN_ID,
	COLUMN_VIEW,
	COLUMN_SOURCES,
	COLUMN_SINK,
	COLUMN_SINK_VIEW,
	COLUMN_OUTPUT_MODE,
	COLUMN_TRIGGER,
	COLUMN_OPTIONS,
	COLUMN_SETTINGS,
	COLUMN_TIME_ZONE,
	COLUMN_VECTORIZE,
	COLUMN_FINGERPRINT,
	COLUMN_ROW_SECURED,
	COLUMN_CREATED_AT,
	COLUMN_ALTERED_AT,
	COLUMN_MOVED_VERSION,
	COLUMN_FIRST_BATCH,
	COLUMN_PARTIAL_GROUPS,
	COLUMN_MADE_SINK,
	COLUMN_CHOSE_MODE,
	COLUMN_REJECTS,
	COLUMN_REJECTS_VIEW,
	COLUMNS
};

#define NULLABLE_COLUMNS (1 << COLUMN_SINK | 1 << COLUMN_TIME_ZONE | 1 << COLUMN_REJECTS | 1 << COLUMN_REJECTS_VIEW)

bool
definitions_exist(void)
{
	return catalog_is_installed() && OidIsValid(catalog_relid(DEFINITIONS));
}

/* A dump without data brings views, but not the sequence's value. */
int32
definition_next_number(void)
{
	int32 number;

	do
		number = (int32) nextval_internal(catalog_relid("query_numbers"), false);
	while (OidIsValid(catalog_relid(psprintf("query_%d", number))) ||
		   OidIsValid(catalog_relid(psprintf("query_%d_sink", number))) ||
		   OidIsValid(catalog_relid(psprintf("query_%d_rejects", number))) ||
		   OidIsValid(catalog_relid(psprintf("source_%d_0", number))));
	return number;
}

static Oid
relation_type(void)
{
	return GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid, CStringGetDatum("relation"), ObjectIdGetDatum(catalog_schema()));
}

static Datum
array_of_relations(List *relids)
{
	Datum *items = palloc(sizeof(Datum) * list_length(relids));

	for (int i = 0; i < list_length(relids); i++)
		items[i] = ObjectIdGetDatum(list_nth_oid(relids, i));
	return PointerGetDatum(construct_array(items, list_length(relids), relation_type(), sizeof(Oid), true, TYPALIGN_INT));
}

static List *
array_get_relations(Datum array)
{
	List *relids = NIL;
	Datum *items;
	int count;

	deconstruct_array(DatumGetArrayTypeP(array), relation_type(), sizeof(Oid), true, TYPALIGN_INT, &items, NULL, &count);
	for (int i = 0; i < count; i++)
		relids = lappend_oid(relids, DatumGetObjectId(items[i]));
	return relids;
}

typedef struct DefinitionRow
{
	Datum values[COLUMNS];
	bool nulls[COLUMNS];
} DefinitionRow;

static DefinitionRow
row_of(const Definition *definition)
{
	TimestampTz now = GetCurrentTimestamp();
	Datum values[COLUMNS] = {
		[COLUMN_QUERY] = Int32GetDatum(definition->query),
		[COLUMN_FORMAT] = Int32GetDatum(definition->format),
		[COLUMN_NAME] = CStringGetTextDatum(definition->name),
		[COLUMN_ID] = UUIDPGetDatum(&definition->id),
		[COLUMN_VIEW] = ObjectIdGetDatum(definition->view),
		[COLUMN_SOURCES] = array_of_relations(definition->sources),
		[COLUMN_SINK] = ObjectIdGetDatum(definition->sink),
		[COLUMN_SINK_VIEW] = ObjectIdGetDatum(definition->sink_view),
		[COLUMN_OUTPUT_MODE] = CStringGetTextDatum(definition->output_mode),
		[COLUMN_TRIGGER] = CStringGetTextDatum(definition->trigger),
		[COLUMN_OPTIONS] = JsonbPGetDatum(definition->options),
		[COLUMN_SETTINGS] = PointerGetDatum(definition->settings),
		[COLUMN_VECTORIZE] = BoolGetDatum(definition->vectorize),
		[COLUMN_FINGERPRINT] = CStringGetTextDatum(definition->fingerprint),
		[COLUMN_ROW_SECURED] = array_of_relations(definition->row_secured),
		[COLUMN_CREATED_AT] = TimestampTzGetDatum(now),
		[COLUMN_ALTERED_AT] = TimestampTzGetDatum(now),
		[COLUMN_MOVED_VERSION] = Int64GetDatum(definition->moved_version),
		[COLUMN_FIRST_BATCH] = Int64GetDatum(definition->first_batch),
		[COLUMN_PARTIAL_GROUPS] = BoolGetDatum(definition->partial_groups),
		[COLUMN_MADE_SINK] = BoolGetDatum(definition->made_sink),
		[COLUMN_CHOSE_MODE] = BoolGetDatum(definition->chose_mode),
		[COLUMN_REJECTS] = ObjectIdGetDatum(definition->rejects),
		[COLUMN_REJECTS_VIEW] = ObjectIdGetDatum(definition->rejects_view)};
	DefinitionRow row = {.nulls = {[COLUMN_SINK] = !OidIsValid(definition->sink), [COLUMN_TIME_ZONE] = definition->time_zone == NULL}};

	row.nulls[COLUMN_REJECTS] = row.nulls[COLUMN_REJECTS_VIEW] = !OidIsValid(definition->rejects);
	if (definition->time_zone != NULL)
		values[COLUMN_TIME_ZONE] = CStringGetTextDatum(definition->time_zone);
	memcpy(row.values, values, sizeof(values));
	return row;
}

void
definition_insert(const Definition *definition)
{
	DefinitionRow row = row_of(definition);

	row_insert(DEFINITIONS, row.values, row.nulls);
}

void
definition_update(const Definition *definition)
{
	Relation relation = catalog_open(DEFINITIONS, RowExclusiveLock);
	CatalogKeys keys = row_keys(relation, definition->query);
	CatalogScan scan = catalog_scan_begin(relation, &keys, NULL);
	HeapTuple old = catalog_scan_next(&scan, ForwardScanDirection);
	DefinitionRow row = row_of(definition);
	bool replace[COLUMNS];

	memset(replace, true, sizeof(replace));
	replace[COLUMN_CREATED_AT] = false;
	if (old == NULL)
		elog(ERROR, "streaming query %d has no definition", definition->query);
	catalog_update(relation, old, row.values, row.nulls, replace);
	catalog_scan_end(&scan);
	table_close(relation, NoLock);
}

void
definition_check_format(const Definition *definition)
{
	stored_format_check("the definition of a streaming query", definition->format, DEFINITION_FORMAT);
}

void
definition_delete(int32 query)
{
	rows_delete(DEFINITIONS, query);
}

static Definition *
definition_from_row(const Datum *values, const bool *nulls)
{
	Definition *definition = palloc0(sizeof(Definition));

	damage_check_nulls(DEFINITIONS, nulls, COLUMNS, NULLABLE_COLUMNS);
	definition->query = DatumGetInt32(values[COLUMN_QUERY]);
	definition->format = DatumGetInt32(values[COLUMN_FORMAT]);
	definition->name = TextDatumGetCString(values[COLUMN_NAME]);
	definition->id = *DatumGetUUIDP(values[COLUMN_ID]);
	definition->view = DatumGetObjectId(values[COLUMN_VIEW]);
	definition->sources = array_get_relations(values[COLUMN_SOURCES]);
	definition->sink = nulls[COLUMN_SINK] ? InvalidOid : DatumGetObjectId(values[COLUMN_SINK]);
	definition->sink_view = DatumGetObjectId(values[COLUMN_SINK_VIEW]);
	definition->output_mode = TextDatumGetCString(values[COLUMN_OUTPUT_MODE]);
	definition->trigger = TextDatumGetCString(values[COLUMN_TRIGGER]);
	definition->options = DatumGetJsonbPCopy(values[COLUMN_OPTIONS]);
	definition->settings = DatumGetArrayTypePCopy(values[COLUMN_SETTINGS]);
	if (!nulls[COLUMN_TIME_ZONE])
		definition->time_zone = TextDatumGetCString(values[COLUMN_TIME_ZONE]);
	definition->vectorize = DatumGetBool(values[COLUMN_VECTORIZE]);
	definition->fingerprint = TextDatumGetCString(values[COLUMN_FINGERPRINT]);
	definition->row_secured = array_get_relations(values[COLUMN_ROW_SECURED]);
	definition->altered_at = DatumGetTimestampTz(values[COLUMN_ALTERED_AT]);
	definition->moved_version = DatumGetInt64(values[COLUMN_MOVED_VERSION]);
	definition->first_batch = DatumGetInt64(values[COLUMN_FIRST_BATCH]);
	definition->partial_groups = DatumGetBool(values[COLUMN_PARTIAL_GROUPS]);
	definition->made_sink = DatumGetBool(values[COLUMN_MADE_SINK]);
	definition->chose_mode = DatumGetBool(values[COLUMN_CHOSE_MODE]);
	definition->rejects = nulls[COLUMN_REJECTS] ? InvalidOid : DatumGetObjectId(values[COLUMN_REJECTS]);
	definition->rejects_view = nulls[COLUMN_REJECTS_VIEW] ? InvalidOid : DatumGetObjectId(values[COLUMN_REJECTS_VIEW]);
	return definition;
}

Definition *
definition_read(int32 query)
{
	return definition_read_under(query, NULL);
}

Definition *
definition_read_under(int32 query, Snapshot snapshot)
{
	Datum values[COLUMNS];
	bool nulls[COLUMNS];

	if (!row_fetch(DEFINITIONS, query, ForwardScanDirection, snapshot, values, nulls))
		return NULL;
	return definition_from_row(values, nulls);
}

static bool
is_sound(const Datum *values, const bool *nulls)
{
	for (int i = 0; i < COLUMNS; i++)
	{
		if (nulls[i] && (NULLABLE_COLUMNS & 1 << i) == 0)
			return false;
	}
	return !array_contains_nulls(DatumGetArrayTypeP(values[COLUMN_SOURCES])) &&
		   !array_contains_nulls(DatumGetArrayTypeP(values[COLUMN_ROW_SECURED]));
}

/* With a NULL name, all that are sound: anybody's DDL lists them, and must not fail for a damaged one. */
static List *
scan_definitions(const char *name)
{
	Relation relation = catalog_open(DEFINITIONS, AccessShareLock);
	CatalogKeys keys = {0};
	CatalogScan scan = catalog_scan_begin(relation, &keys, NULL);
	List *definitions = NIL;
	HeapTuple tuple;

	while ((tuple = catalog_scan_next(&scan, ForwardScanDirection)) != NULL)
	{
		Datum values[COLUMNS];
		bool nulls[COLUMNS];

		heap_deform_tuple(tuple, RelationGetDescr(relation), values, nulls);
		if (name == NULL ? is_sound(values, nulls) : !nulls[COLUMN_NAME] && strcmp(name, TextDatumGetCString(values[COLUMN_NAME])) == 0)
			definitions = lappend(definitions, definition_from_row(values, nulls));
	}
	catalog_scan_end(&scan);
	table_close(relation, AccessShareLock);
	return definitions;
}

Definition *
definition_find(const char *name)
{
	List *found = scan_definitions(name);

	return found != NIL ? linitial(found) : NULL;
}

List *
definition_list(void)
{
	return scan_definitions(NULL);
}

Oid
definition_owner(const Definition *definition)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(definition->view));
	Oid owner;

	if (!HeapTupleIsValid(tuple))
		return InvalidOid;
	owner = ((Form_pg_class) GETSTRUCT(tuple))->relowner;
	ReleaseSysCache(tuple);
	return owner;
}
