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
			errdetail("Queries do not run until the two agree. Rows are still captured."),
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
