/*
 * Reporting and surviving damage to what a query has stored.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "runtime/attempt.h"
#include "runtime/damage.h"

#define DAMAGE_HINT "Restore the database from a backup, or start the query over with streaming.alter_query(%s, reset => true)."

int
errhint_damage(void)
{
	return errhint(DAMAGE_HINT, "name");
}

void
damage_name_query(ErrorData *error, const char *name)
{
	char *subject;

	if (error->sqlerrcode != ERRCODE_DATA_CORRUPTED)
		return;
	subject = psprintf("streaming query \"%s\"", name);
	if (strstr(error->message, subject) != NULL)
		return;
	error->message = psprintf("%s cannot go on: %s", subject, error->message);
	error->hint = psprintf(DAMAGE_HINT, quote_literal_cstr(name));
}

void
damage_check_nulls(const char *table, const bool *nulls, int count, uint64 nullable)
{
	for (int i = 0; i < count; i++)
	{
		if (nulls[i] && (nullable >> i & 1) == 0)
			ereport(ERROR,
					errcode(ERRCODE_DATA_CORRUPTED),
					errmsg("row of table \"%s\" is damaged", table),
					errdetail("Its column %d is NULL.", i + 1),
					errhint_damage());
	}
}

bool
damage_try(void (*function)(void *arg), void *arg)
{
	ErrorData *error = attempt_subtransaction(function, arg, ATTEMPT_KEEP);

	if (error != NULL && error->sqlerrcode != ERRCODE_DATA_CORRUPTED)
		ReThrowError(error);
	return error == NULL;
}
