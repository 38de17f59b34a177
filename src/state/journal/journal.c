/*
 * A store that passes each call on to its working copy, and logs the changes.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "runtime/crew.h"
#include "state/allowance.h"
#include "state/journal/compaction.h"
#include "state/journal/journal.h"
#include "state/journal/log_writer.h"
#include "state/journal/replay.h"
#include "state/remote/holders.h"
#include "state/remote/message.h"

typedef struct Journal
{
	StateStore head;
	MemoryContext context;
	StateStore *copy;
	PieceOwner owner;
	LogWriter *log;		  /* NULL in a partition worker */
	StateMessage message; /* with which that sends a piece to the leader */
	ChangeSchema schema;
	ChangeWriter *writer;
	Compaction compaction;

	/* The version being written. */
	PieceId next_piece;
	bool is_committing;
	bool is_last_piece;
	bool snapshot_due; /* so its changes are not logged */
	Weight shown;	   /* by the copy, for a snapshot or a slice */

	ProviderLogMetrics metrics;
} Journal;

static const StateStoreMethods journal_methods;

static void
store_piece(void *arg, char *piece, Size size)
{
	Journal *journal = arg;

	piece_seal(&journal->owner, journal->next_piece, piece, size, journal->is_last_piece ? &journal->compaction.summary : NULL);
	journal->message.piece = journal->next_piece;
	if (journal->log != NULL)
		log_writer_add(journal->log, journal->next_piece, piece);
	else
		state_message_send(&journal->message, piece, size);
	journal->next_piece.number++;

	/* The other partitions are being committed too, and would wait out a long snapshot. */
	if (journal->is_committing && journal->log != NULL && state_holders > 1)
		(void) crew_poll();
}

static void
replay_put(void *copy, const StateEntries *entries)
{
	((StateStore *) copy)->methods->put(copy, entries);
}

static void
replay_remove(void *copy, const Records *keys, const StatePosition *positions)
{
	((StateStore *) copy)->methods->remove(copy, keys, positions);
}

static void
replay_expire(void *copy, int64 time)
{
	((StateStore *) copy)->methods->expire(copy, time, NULL, NULL);
}

static int64
count_entries(void *copy)
{
	return ((StateStore *) copy)->methods->count(copy);
}

static bool
can_resume(const StateRequest *request, StateMark mark)
{
	PieceOwner owner = log_owner(&request->id);

	return request->mode != PROVIDER_CREATE && log_leads_from(&owner, mark, request->version);
}

/* Brings the copy from the version that it holds to the one asked for. */
static VersionSummary
catch_up(Journal *journal, int64 held, int64 version)
{
	StateStore *copy = journal->copy;
	Replay replay = {&journal->owner, &journal->schema, {replay_put, replay_remove, replay_expire, copy}, count_entries};
	TimestampTz start = GetCurrentTimestamp();
	VersionSummary summary = log_replay(&replay, held, version);

	journal->metrics.replay_ms = TimestampDifferenceMilliseconds(start, GetCurrentTimestamp());
	journal->metrics.versions_replayed = replay.versions;
	if (held < version)
		copy->methods->commit(copy, (StateMark){version, summary.token});
	return summary;
}

StateStore *
journal_store_open(const StateRequest *request, StateLayerOpen open_copy)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "streaming state journal", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Journal *journal = palloc0(sizeof(Journal));
	bool creates = request->mode == PROVIDER_CREATE;
	StateRequest copy_request = *request;
	VersionSummary summary = {.base = request->version + 1};
	StateMark held = {0};
	TimestampTz start = GetCurrentTimestamp();

	if (request->version < 0 || request->mode == PROVIDER_READ)
		elog(ERROR, "cannot open state version %lld in mode %d", (long long) request->version, request->mode);
	journal->head.methods = &journal_methods;
	journal->context = context;
	state_memory_track(context);
	journal->owner = log_owner(&request->id);
	journal->schema = change_schema_create(&request->schema);
	journal->writer = change_writer_create(&journal->schema, sizeof(PieceHeader), store_piece, journal);
	journal->next_piece = (PieceId){request->version + 1, creates ? PIECE_SNAPSHOT : PIECE_DELTA, 0};
	if (crew_member() == CREW_LEADER)
		journal->log = log_writer_create(request);
	else
		journal->message = state_message(&request->id, CALL_PIECE);

	/* Beside this layer, so that each counts its own memory. */
	MemoryContextSwitchTo(caller);
	PushActiveSnapshot(GetLatestSnapshot());
	copy_request.can_resume = can_resume;
	journal->copy = open_copy(&copy_request, &held);
	if (!creates && request->version > 0)
		summary = catch_up(journal, held.version, request->version);
	PopActiveSnapshot();
	compaction_init(&journal->compaction, &summary, request->version);
	journal->metrics.load_ms = TimestampDifferenceMilliseconds(start, GetCurrentTimestamp());
	return &journal->head;
}

static inline StateStore *
copy_of(StateStore *head)
{
	return ((Journal *) head)->copy;
}

/* The changes to a created store are its snapshot. */
static void
consider_snapshot(Journal *journal)
{
	if (!journal->snapshot_due && journal->next_piece.kind == PIECE_DELTA)
		journal->snapshot_due = compaction_wants_snapshot(&journal->compaction);
}

static void
note_change(Journal *journal, Weight change)
{
	compaction_note_change(&journal->compaction, change, count_entries(journal->copy));
	consider_snapshot(journal);
}

static void
journal_get(StateStore *head, const Records *keys, Bytes *values)
{
	copy_of(head)->methods->get(copy_of(head), keys, values);
}

/* A replay from the start of a sweep may first meet an entry in a put, which must then spell its key as the entry does. */
static void
log_put(Journal *journal, const StateEntries *entries)
{
	StateEntries logged = *entries;
	Bytes kept[VECTOR_ROWS];

	if (journal->compaction.sweep_base != 0 && !entries->are_new && !record_type_is_bytewise(journal->schema.key))
	{
		logged.keys.items = memcpy(kept, entries->keys.items, entries->keys.count * sizeof(Bytes));
		journal->copy->methods->kept_keys(journal->copy, &entries->keys, entries->positions, kept);
	}
	change_writer_put(journal->writer, &logged);
}

static void
journal_put(StateStore *head, const StateEntries *entries)
{
	Journal *journal = (Journal *) head;

	if (!journal->snapshot_due)
		log_put(journal, entries);
	journal->copy->methods->put(journal->copy, entries);
	note_change(journal, weigh(&entries->keys, entries->values));
}

static void
journal_remove(StateStore *head, const Records *keys, const StatePosition *positions)
{
	Journal *journal = (Journal *) head;

	if (!journal->snapshot_due)
		change_writer_remove(journal->writer, keys, positions);
	journal->copy->methods->remove(journal->copy, keys, positions);
	note_change(journal, weigh(keys, NULL));
}

static void
journal_prefix_scan(StateStore *head, const Records *prefixes, const int64 *low, const int64 *high,
					StateScanVisitor visitor, void *arg)
{
	copy_of(head)->methods->prefix_scan(copy_of(head), prefixes, low, high, visitor, arg);
}

static void
journal_scan(StateStore *head, StateVisitor visitor, void *arg)
{
	copy_of(head)->methods->scan(copy_of(head), visitor, arg);
	compaction_note_scan(&((Journal *) head)->compaction);
}

static int64
journal_expire(StateStore *head, int64 time, StateVisitor visitor, void *arg)
{
	Journal *journal = (Journal *) head;
	int64 removed = journal->copy->methods->expire(journal->copy, time, visitor, arg);

	if (removed == 0)
		return 0;
	if (!journal->snapshot_due)
		change_writer_expire(journal->writer, time);
	note_change(journal, (Weight){1, sizeof(time)});
	return removed;
}

static int64
journal_least_expiry(StateStore *head)
{
	return copy_of(head)->methods->least_expiry(copy_of(head));
}

static int64
journal_count(StateStore *head)
{
	return count_entries(copy_of(head));
}

static void
write_shown(void *arg, const StateEntries *entries)
{
	Journal *journal = arg;

	journal->shown.entries += entries->keys.count;
	journal->shown.bytes += weigh(&entries->keys, entries->values).bytes;
	change_writer_put(journal->writer, entries);
}

static void
write_snapshot(Journal *journal)
{
	change_writer_discard(journal->writer);
	journal->next_piece = (PieceId){journal->next_piece.version, PIECE_SNAPSHOT, 0};
	journal->shown = (Weight){0};
	journal->copy->methods->scan(journal->copy, write_shown, journal);
	compaction_end_snapshot(&journal->compaction, journal->next_piece.version, journal->shown);
}

/* Ends a delta with its share of the sweep in progress. */
static void
write_slices(Journal *journal)
{
	Compaction *compaction = &journal->compaction;
	bool restart = compaction->sweep_base == journal->next_piece.version;
	int limit;

	compaction_end_delta(compaction);
	for (; (limit = compaction_slice_size(compaction)) > 0; restart = false)
	{
		bool more;

		CHECK_FOR_INTERRUPTS();
		journal->shown = (Weight){0};
		more = journal->copy->methods->sweep(journal->copy, restart, limit, write_shown, journal);
		compaction_note_slice(compaction, journal->shown, !more);
	}
}

static void
journal_commit(StateStore *head, StateMark mark)
{
	Journal *journal = (Journal *) head;
	TimestampTz start = GetCurrentTimestamp();

	if (mark.version != journal->next_piece.version)
		elog(ERROR, "state version %lld is out of order", (long long) mark.version);
	journal->is_committing = true;
	consider_snapshot(journal);
	if (journal->snapshot_due)
		write_snapshot(journal);
	else
		write_slices(journal);
	journal->compaction.summary.token = mark.token;
	journal->is_last_piece = true;
	change_writer_flush(journal->writer);
	journal->metrics.commit_ms = TimestampDifferenceMilliseconds(start, GetCurrentTimestamp());

	journal->is_committing = journal->is_last_piece = journal->snapshot_due = false;
	journal->next_piece = (PieceId){mark.version + 1, PIECE_DELTA, 0};
	compaction_next_version(&journal->compaction, mark.version + 1);
	journal->copy->methods->commit(journal->copy, mark);
}

static bool
journal_maintain(StateStore *head, int64 oldest)
{
	Journal *journal = (Journal *) head;
	bool more = journal->log != NULL && log_writer_trim(journal->log, oldest);

	return journal->copy->methods->maintain(journal->copy, oldest) || more;
}

static void
journal_get_metrics(StateStore *head, StateMetrics *metrics)
{
	Journal *journal = (Journal *) head;

	metrics->log = journal->metrics;
	journal->copy->methods->get_metrics(journal->copy, metrics);
	metrics->memory_bytes += MemoryContextMemAllocated(journal->context, true);
}

static void
journal_close(StateStore *head)
{
	copy_of(head)->methods->close(copy_of(head));
	MemoryContextDelete(((Journal *) head)->context);
}

static const StateStoreMethods journal_methods = {
	.get = journal_get,
	.put = journal_put,
	.remove = journal_remove,
	.prefix_scan = journal_prefix_scan,
	.scan = journal_scan,
	.expire = journal_expire,
	.least_expiry = journal_least_expiry,
	.count = journal_count,
	.commit = journal_commit,
	.maintain = journal_maintain,
	.get_metrics = journal_get_metrics,
	.close = journal_close,
};
