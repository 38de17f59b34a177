/*
 * Which errors are about a row, and the count of the rows that were skipped for them.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/timestamp.h"

#include "runtime/skipped.h"

#define LOG_PERIOD_MS (60 * 1000)

static int64 in_batch;
static SkippedRows unlogged;
static TimestampTz next_log;

/* SQLSTATEs that are about a value only where these files of the server raise them. */
static const char *const value_parsers[] = {
	"tsquery.c", "tsvector_parser.c", "jsonpath_scan.l", "jsonpath_gram.y", "hstore_io.c", "ltree_io.c", "ltxtquery_io.c", NULL};
static const char *const size_checkers[] = {
	"hio.c", "indextuple.c", "nbtutils.c", "hashinsert.c", "gist.c", "gistutil.c", "ginentrypage.c", "spgdoinsert.c",
	"tsquery.c", "tsvector.c", "tsvector_op.c", "to_tsany.c", "oracle_compat.c", "ltree_io.c", "hstore_io.c", NULL};

static bool
is_raised_in(const ErrorData *error, const char *const *files)
{
	for (; error->filename != NULL && *files != NULL; files++)
	{
		if (strcmp(error->filename, *files) == 0)
			return true;
	}
	return false;
}

bool
is_data_error(const ErrorData *error)
{
	if (error->sqlerrcode == ERRCODE_SYNTAX_ERROR)
		return is_raised_in(error, value_parsers);
	if (error->sqlerrcode == ERRCODE_PROGRAM_LIMIT_EXCEEDED)
		return is_raised_in(error, size_checkers);

	/* Such as JSON that is nested too deeply. */
	if (error->sqlerrcode == ERRCODE_STATEMENT_TOO_COMPLEX)
		return true;

	switch (ERRCODE_TO_CATEGORY(error->sqlerrcode))
	{
		case ERRCODE_CASE_NOT_FOUND:
		case ERRCODE_CARDINALITY_VIOLATION:
		case ERRCODE_DATA_EXCEPTION:
		case ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION:
		case ERRCODE_WITH_CHECK_OPTION_VIOLATION:
		case ERRCODE_PLPGSQL_ERROR:
			return true;
		default:
			return false;
	}
}

void
skipped_begin_batch(void)
{
	unlogged.count -= in_batch;
	in_batch = 0;
}

void
skipped_note(const ErrorData *error)
{
	in_batch++;
	if (unlogged.count++ > 0)
		return;

	const char *message = error->message != NULL ? error->message : "";

	strlcpy(unlogged.message, message, pg_mbcliplen(message, (int) strlen(message), SKIPPED_MESSAGE_BYTES - 1) + 1);
	unlogged.sqlstate = error->sqlerrcode;
}

int64
skipped_in_batch(void)
{
	return in_batch;
}

SkippedRows
skipped_hand_over(void)
{
	SkippedRows rows = unlogged;

	in_batch = unlogged.count = 0;
	return rows;
}

void
skipped_take_over(const SkippedRows *rows)
{
	in_batch += rows->count;
	if (unlogged.count == 0)
		unlogged = *rows;
	else
		unlogged.count += rows->count;
}

int64
skipped_end_batch(void)
{
	int64 count = in_batch;

	in_batch = 0;
	if (unlogged.count > 0 && GetCurrentTimestamp() >= next_log)
	{
		ereport(WARNING,
				errcode(unlogged.sqlstate),
				errmsg("rows were skipped for errors: %lld", (long long) unlogged.count),
				errdetail("The first error was: %s", unlogged.message),
				errhint("This is logged at most once a minute. Option rejects keeps such rows."));
		unlogged.count = 0;
		next_log = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), LOG_PERIOD_MS);
	}
	return count;
}
