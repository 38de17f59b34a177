/*
 * Adds a store's pieces to their table, and trims it.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "runtime/compat.h"
#include "state/journal/log_writer.h"
#include "state/journal/replay.h"

/* A step of trimming deletes this much, and twice what was written since the last. */
#define TRIM_STEP_COST (4 * 1024 * 1024)

struct LogWriter
{
	MemoryContext scratch;
	PieceOwner owner;

	int64 version; /* the last that is complete */
	int64 base;	   /* not before that version's */

	/* The first piece that is written replaces the versions from this one on.  Then it is 0. */
	int64 replaces_from;

	int64 untrimmed;	/* no version before it has a piece; 0 until that is looked up */
	int64 written_cost; /* since the last step of trimming */
};

LogWriter *
log_writer_create(const StateRequest *request)
{
	LogWriter *writer = palloc0(sizeof(LogWriter));

	writer->scratch = AllocSetContextCreate(CurrentMemoryContext, "streaming state piece", ALLOCSET_DEFAULT_SIZES);
	writer->owner = log_owner(&request->id);
	writer->version = request->version;
	writer->base = request->version + 1;
	writer->replaces_from = request->mode == PROVIDER_CREATE ? 1 : request->version + 1;
	return writer;
}

void
log_writer_add(LogWriter *writer, PieceId id, const char *piece)
{
	const PieceHeader *header = (const PieceHeader *) piece;
	MemoryContext caller = MemoryContextSwitchTo(writer->scratch);

	if (writer->replaces_from != 0)
		state_pieces_delete(&writer->owner, writer->replaces_from, PG_INT64_MAX);
	writer->replaces_from = 0;

	state_pieces_insert(&writer->owner, id, (bytea *) piece);
	writer->written_cost += PIECE_COST(VARSIZE(piece));
	if (header->is_last)
	{
		writer->version = id.version;
		writer->base = header->summary.base;
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(writer->scratch);
}

static bool
trim(LogWriter *writer, int64 oldest)
{
	int64 cost = TRIM_STEP_COST + 2 * writer->written_cost;
	VersionSummary needed;

	writer->written_cost = 0;
	if (writer->untrimmed == 0)
		writer->untrimmed = state_pieces_floor(&writer->owner, writer->version, NULL);
	if (writer->untrimmed >= Min(oldest, writer->base) ||
		!log_find_summary(&writer->owner, Min(oldest, writer->version), &needed) || writer->untrimmed >= needed.base)
		return false;
	state_pieces_trim(&writer->owner, &writer->untrimmed, needed.base - 1, cost);
	return writer->untrimmed < needed.base;
}

bool
log_writer_trim(LogWriter *writer, int64 oldest)
{
	MemoryContext caller = MemoryContextSwitchTo(writer->scratch);
	bool more = trim(writer, oldest);

	MemoryContextSwitchTo(caller);
	MemoryContextReset(writer->scratch);
	return more;
}
