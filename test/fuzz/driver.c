/*
 * Runs libFuzzer on one target, from an SQL function that never returns.
 *
 * An input may be refused with an error that damage can explain.  Any other
 * error, a report of a sanitizer and a failed assertion end the run.
 */
#include "postgres.h"

#include <dlfcn.h>

#include "access/xact.h"
#include "storage/fd.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "fuzz.h"
#include "runtime/compat.h"

PG_MODULE_MAGIC;

SQL_FUNCTION(fuzz);

extern int LLVMFuzzerRunDriver(int *argc, char ***argv, int (*callback)(const uint8 *data, size_t size));

static const FuzzTarget *target;
static const char *corpus;
static MemoryContext input_memory;
static List *seeds;
static long accepted;
static long refused;

void
report_broken(const char *condition, const char *file, int line)
{
	fprintf(stderr, "%s:%d: does not hold: %s\n", file, line, condition);
	abort();
}

/* Changed bytes can also be a valid value that cannot be used: a label that is gone, a sum that overflows. */
static bool
damage_explains(int sqlstate)
{
	return sqlstate == ERRCODE_DATA_CORRUPTED || sqlstate == ERRCODE_FEATURE_NOT_SUPPORTED ||
		   sqlstate == ERRCODE_UNDEFINED_OBJECT || sqlstate == ERRCODE_DATATYPE_MISMATCH ||
		   sqlstate == ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE || sqlstate == ERRCODE_PROGRAM_LIMIT_EXCEEDED ||
		   sqlstate == ERRCODE_WRONG_OBJECT_TYPE || ERRCODE_TO_CATEGORY(sqlstate) == ERRCODE_DATA_EXCEPTION;
}

/* Returns the error that refused the input, valid until the next call, or NULL. */
static ErrorData *
decode(const uint8 *data, size_t size)
{
	char *input = memcpy(malloc(size - 1), data + 1, size - 1);
	MemoryContext caller = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	MemoryContextReset(input_memory);
	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(input_memory);
	PG_TRY();
	{
		target->decode(data[0] % target->nvariants, input, size - 1);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(input_memory);
		error = CopyErrorData();
		FlushErrorState();
	}
	PG_END_TRY();
	RollbackAndReleaseCurrentSubTransaction();
	MemoryContextSwitchTo(caller);
	CurrentResourceOwner = owner;
	free(input);
	return error;
}

static void
report_error(const char *what, const ErrorData *error)
{
	fprintf(stderr, "%s: %s %s (%s:%d)\n", what, unpack_sql_state(error->sqlerrcode), error->message, error->filename, error->lineno);
	abort();
}

static int
try_input(const uint8 *data, size_t size)
{
	const ErrorData *error;

	if (size == 0)
		return 0;
	error = decode(data, size);
	if (error != NULL && !damage_explains(error->sqlerrcode))
		report_error("unexpected error", error);
	refused += error != NULL;
	accepted += error == NULL;
	return 0;
}

void
add_seed(int variant, const char *data, Size size)
{
	StringInfo seed = makeStringInfo();

	appendStringInfoChar(seed, (char) variant);
	appendBinaryStringInfo(seed, data, (int) size);
	seeds = lappend(seeds, seed);
}

static void
write_seeds(void)
{
	for (int i = 0; i < list_length(seeds); i++)
	{
		StringInfo seed = list_nth(seeds, i);
		const ErrorData *error = decode((const uint8 *) seed->data, seed->len);
		FILE *file = AllocateFile(psprintf("%s/seed-%03d", corpus, i), PG_BINARY_W);

		if (error != NULL)
			report_error("a seed was refused", error);
		REQUIRE(file != NULL && fwrite(seed->data, seed->len, 1, file) == 1 && FreeFile(file) == 0);
	}
}

static void
report_totals(void)
{
	fprintf(stderr, "inputs: %ld decoded, %ld refused\n", accepted, refused);
}

/* fuzz(target text, corpus text, options text), with libFuzzer's options apart by spaces. */
Datum
fuzz(PG_FUNCTION_ARGS)
{
	char *options = text_to_cstring(PG_GETARG_TEXT_PP(2));
	char **argv = palloc0((strlen(options) + 2) * sizeof(char *));
	int argc = 0;

	target = dlsym(RTLD_DEFAULT, psprintf("fuzz_target_%s", text_to_cstring(PG_GETARG_TEXT_PP(0))));
	REQUIRE(target != NULL);
	corpus = text_to_cstring(PG_GETARG_TEXT_PP(1));
	input_memory = AllocSetContextCreate(CurrentMemoryContext, "streaming fuzz input", ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(AllocSetContextCreate(CurrentMemoryContext, "streaming fuzz target", ALLOCSET_DEFAULT_SIZES));
	for (int variant = 0; variant < target->nvariants; variant++)
		target->prepare(variant);

	ExitOnAnyError = false;
	write_seeds();

	argv[argc++] = "fuzz";
	for (char *option = strtok(options, " "); option != NULL; option = strtok(NULL, " "))
		argv[argc++] = option;

	/* libFuzzer takes over only the signals that nobody handles. */
	pqsignal(SIGALRM, SIG_DFL);
	pqsignal(SIGINT, SIG_DFL);
	pqsignal(SIGTERM, SIG_DFL);
	pqsignal(SIGFPE, SIG_DFL);
	atexit(report_totals);
	exit(LLVMFuzzerRunDriver(&argc, &argv, try_input));
}
