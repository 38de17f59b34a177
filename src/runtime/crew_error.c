/*
 * Raising a partition worker's error, or its loss, in the leader.
 */
#include "postgres.h"

#include "access/xact.h"
#include "libpq/pqformat.h"
#include "utils/inval.h"
#include "utils/memutils.h"

#include "runtime/crew_state.h"

/* Where an ErrorData has the strings that are passed on. */
static const size_t text_fields[] = {
	offsetof(ErrorData, message), offsetof(ErrorData, detail), offsetof(ErrorData, detail_log),
	offsetof(ErrorData, hint), offsetof(ErrorData, context), offsetof(ErrorData, internalquery),
	offsetof(ErrorData, schema_name), offsetof(ErrorData, table_name), offsetof(ErrorData, column_name),
	offsetof(ErrorData, datatype_name), offsetof(ErrorData, constraint_name),
	offsetof(ErrorData, filename), offsetof(ErrorData, funcname)};

static bool raised;

void
crew_error_write(StringInfo message, const ErrorData *error)
{
	pq_sendint32(message, error->sqlerrcode);
	pq_sendint32(message, error->lineno);
	pq_sendint32(message, error->internalpos);
	for (size_t i = 0; i < lengthof(text_fields); i++)
	{
		const char *text = *(char *const *) ((const char *) error + text_fields[i]);

		pq_sendbyte(message, text != NULL);
		if (text != NULL)
			appendBinaryStringInfo(message, text, (int) strlen(text) + 1);
	}
}

/* The server takes an error's place in the code for a constant. */
static const char *
lasting(const char *text)
{
	return text != NULL ? MemoryContextStrdup(TopMemoryContext, text) : NULL;
}

void
crew_error_raise(int sender, StringInfo message)
{
	ErrorData error = {.elevel = ERROR};

	error.sqlerrcode = (int) pq_getmsgint(message, sizeof(int32));
	error.lineno = (int) pq_getmsgint(message, sizeof(int32));
	error.internalpos = (int) pq_getmsgint(message, sizeof(int32));
	for (size_t i = 0; i < lengthof(text_fields); i++)
		*(const char **) ((char *) &error + text_fields[i]) = pq_getmsgbyte(message) ? pq_getmsgrawstring(message) : NULL;
	error.filename = lasting(error.filename);
	error.funcname = lasting(error.funcname);
	error.context = psprintf("%s%spartition worker %d", error.context != NULL ? error.context : "", error.context != NULL ? "\n" : "", sender);
	if (error.sqlerrcode == ERRCODE_READ_ONLY_SQL_TRANSACTION && error.hint == NULL)
		error.hint = pstrdup("A partition worker cannot write. Declare the function that writes PARALLEL UNSAFE, and the query's worker will run it.");

	/* DDL that the worker has tripped over must count against our plan too. */
	if (IsTransactionState())
		AcceptInvalidationMessages();
	raised = true;
	ThrowErrorData(&error);
	pg_unreachable();
}

void
crew_raise_loss(int member)
{
	ereport(ERROR,
			errcode(ERRCODE_OPERATOR_INTERVENTION),
			errmsg("partition worker %d was lost", member),
			errhint("The batch will be run again. The server's log may say why the process ended."));
}

bool
crew_raised_error(void)
{
	return raised;
}

void
crew_forget_error(void)
{
	raised = false;
}
