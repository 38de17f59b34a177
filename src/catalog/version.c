/*
 * Comparing the extension's version in a database with the library's.
 */
#include "postgres.h"

#include "commands/dbcommands.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "catalog/table.h"
#include "catalog/version.h"

/* The tables that C code reads or writes, into arrays of this size. */
static const struct
{
	const char *name;
	int columns;
} known_tables[] = {
	{"backlog_limits", 2},
	{"batch_commits", 32},
	{"batch_offsets", 8},
	{"capture_seals", 5},
	{"captured_shards", 4},
	{"captured_tables", 5},
	{"generation", 1},
	{"given_up_queries", 6},
	{"history_chunks", 6},
	{"listener_definitions", 6},
	{"query_definitions", 25},
	{"query_runs", 9},
	{"query_sources", 14},
	{"query_starts", 3},
	{"renames", 6},
	{"rollup_buckets", 15},
	{"rollup_positions", 2},
	{"sharded_sources", 5},
	{"source_positions", 5},
	{"state_blocks", 3},
	{"state_pieces", 8},
	{"subscription_receipts", 4},
	{"watermark_requests", 6}};

/* Versions are numbers between dots. */
static bool
is_newer(const char *version, const char *other)
{
	while (*version != '\0')
	{
		char *rest;
		char *other_rest;
		long number = strtol(version, &rest, 10);
		long other_number = strtol(other, &other_rest, 10);

		if (number != other_number || *rest != '.')
			return number > other_number;
		version = rest + 1;
		other = other_rest + (*other_rest == '.');
	}
	return false;
}

static void
report_mismatch(int level, const char *version)
{
	ereport(level,
			errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("extension \"streaming\" has version %s in database \"%s\", but the loaded library is for version %s",
				   version, get_database_name(MyDatabaseId), SCHEMA_VERSION),
			errdetail("Queries do not run until the two agree."),
			is_newer(version, SCHEMA_VERSION) ?
				errhint("Install version %s of the extension, and restart the server.", version) :
				errhint("Run ALTER EXTENSION streaming UPDATE in that database."));
}

bool
version_check(int level)
{
	const char *version = catalog_version();

	if (version == NULL || strcmp(version, SCHEMA_VERSION) == 0)
		return true;
	report_mismatch(level, version);
	return false;
}

void
version_check_columns(const char *table, int columns)
{
	for (size_t i = 0; i < lengthof(known_tables); i++)
	{
		if (strcmp(known_tables[i].name, table) == 0 && columns <= known_tables[i].columns)
			return;
	}
	version_check(ERROR);
	ereport(ERROR,
			errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("table \"%s.%s\" has columns that the loaded library does not know", STREAMING_SCHEMA, table),
			errhint("Drop them, and then dump and restore the database."));
}

void
version_check_script(void)
{
	if (!creating_extension || CurrentExtensionObject != get_extension_oid("streaming", true))
		return;

	const char *version = catalog_version();

	if (is_newer(version, SCHEMA_VERSION))
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot install version %s of extension \"streaming\" while the loaded library is for version %s", version, SCHEMA_VERSION),
				errhint("Restart the server, so that it loads the new library, and run the command again."));
}
