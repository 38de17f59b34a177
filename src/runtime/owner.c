/*
 * Running as a query's owner, with the settings it was created under.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "runtime/owner.h"

static const char *const captured_settings[] = {
	"TimeZone", "timezone_abbreviations", "DateStyle", "IntervalStyle", "extra_float_digits",
	"bytea_output", "lc_monetary", "lc_numeric", "lc_time", "default_text_search_config",
	"xmlbinary", "xmloption", "array_nulls", "standard_conforming_strings", "transform_null_equals"};

/* Names the schemas themselves, so that "$user" cannot come to mean another. */
static char *
resolved_search_path(void)
{
	StringInfoData path;
	ListCell *cell;

	initStringInfo(&path);
	foreach(cell, fetch_search_path(false))
	{
		char *name = get_namespace_name(lfirst_oid(cell));

		if (name != NULL && !isAnyTempNamespace(lfirst_oid(cell)))
			appendStringInfo(&path, "%s, ", quote_identifier(name));
	}
	appendStringInfoString(&path, "pg_temp");
	return path.data;
}

ArrayType *
owner_settings_capture(void)
{
	Datum items[lengthof(captured_settings) + 1];
	int count = 0;

	for (size_t i = 0; i < lengthof(captured_settings); i++)
	{
		const char *name = captured_settings[i];

		items[count++] = CStringGetTextDatum(psprintf("%s=%s", name, GetConfigOption(name, false, false)));
	}
	items[count++] = CStringGetTextDatum(psprintf("search_path=%s", resolved_search_path()));
	return construct_array(items, count, TEXTOID, -1, false, TYPALIGN_INT);
}

void
owner_settings_adopt(ArrayType *settings)
{
	ProcessGUCArray(settings, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SET);
}

void
owner_become(Oid owner)
{
	static bool was_superuser = true;
	bool is_superuser = superuser_arg(owner);

	if (GetSessionUserId() != owner || is_superuser != was_superuser)
		SetSessionAuthorization(owner, is_superuser);
	was_superuser = is_superuser;
}

OwnerScope
owner_enter(Oid owner, ArrayType *settings)
{
	OwnerScope scope;

	GetUserIdAndSecContext(&scope.outer_user, &scope.outer_security);
	SetUserIdAndSecContext(owner, scope.outer_security | SECURITY_LOCAL_USERID_CHANGE | SECURITY_RESTRICTED_OPERATION);
	scope.guc_level = NewGUCNestLevel();
	if (settings != NULL)
		ProcessGUCArray(settings, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE);
	return scope;
}

OwnerScope
owner_enter_unasked(Oid owner)
{
	OwnerScope scope = owner_enter(owner, NULL);

	(void) set_config_option("search_path", "pg_catalog, pg_temp", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
	return scope;
}

void
owner_leave(const OwnerScope *scope)
{
	AtEOXact_GUC(false, scope->guc_level);
	SetUserIdAndSecContext(scope->outer_user, scope->outer_security);
}
