/*
 * Writes, loads and trims the versions of a store.
 *
 * Every version is a delta or a snapshot of at least one piece.  Loading one
 * replays the last snapshot and the deltas since.  "Weight" estimates that
 * work; a version is written as a snapshot when its delta would make loading
 * several times dearer than the state itself.  See docs/design/state.md.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "runtime/fault.h"
#include "state/journal.h"
#include "state/piece.h"

/* Weights, in bytes of keys and values. */
#define ENTRY_WEIGHT 16
#define VERSION_WEIGHT 1024
#define FREE_WEIGHT (10 * VERSION_WEIGHT)
#define SNAPSHOT_FACTOR 3

/* One call of journal_maintain() catches up by at most this many versions. */
#define TRIM_STEP 256

struct Journal
{
	PieceOwner owner;
	WorkingCopy copy;
	MemoryContext scratch;
	ChangeWriter *writer; /* NULL if read-only */
	int64 version;

	/* The version being written. */
	PieceId next_piece;
	bool is_last_piece;
	bool snapshot_due; /* so its changes are not recorded */
	int64 change_weight;

	int64 delta_weight; /* of the deltas since the last snapshot */
	bool has_written;

	/* For retention. */
	int64 first_version; /* none before it has a row */
	int64 last_oldest;
	int64 *snapshots; /* versions, ascending */
	int nsnapshots;
	int max_snapshots;
};

static int64
weigh(const Records *keys, const Bytes *values)
{
	int64 weight = (int64) keys->count * ENTRY_WEIGHT;

	for (int i = 0; i < keys->count; i++)
		weight += keys->items[i].length + (values != NULL ? values[i].length : 0);
	return weight;
}

/* Would the deltas outweigh the state, with one more of this weight? */
static bool
outweighs_state(const Journal *journal, int64 weight)
{
	StateSize size = journal->copy.size(journal->copy.changes.arg);

	return journal->delta_weight + weight > SNAPSHOT_FACTOR * (size.bytes + size.entries * ENTRY_WEIGHT) + FREE_WEIGHT;
}

static void
remember_snapshot(Journal *journal, int64 version)
{
	if (journal->nsnapshots == journal->max_snapshots)
	{
		journal->snapshots = repalloc(journal->snapshots, 2 * journal->max_snapshots * sizeof(int64));
		journal->max_snapshots *= 2;
	}
	journal->snapshots[journal->nsnapshots++] = version;
}

/* Notes the first version and the snapshots, up to the one to be loaded. */
static void
survey(Journal *journal, Snapshot snapshot)
{
	int64 floor = state_pieces_floor(&journal->owner, journal->version, snapshot);
	PieceScan scan = state_pieces_begin(&journal->owner, floor, journal->version, snapshot);
	int64 last_snapshot = 0;
	PieceId id;
	Datum data;

	while (state_pieces_next(&scan, ForwardScanDirection, &id, &data))
	{
		CHECK_FOR_INTERRUPTS();
		journal->first_version = Min(journal->first_version, id.version);
		if (id.kind == PIECE_SNAPSHOT && id.version != last_snapshot)
		{
			remember_snapshot(journal, id.version);
			last_snapshot = id.version;
		}
	}
	state_pieces_end(&scan);
}

static void
replay_put(void *arg, const StateEntries *entries)
{
	Journal *journal = arg;

	journal->change_weight += weigh(&entries->keys, entries->values);
	journal->copy.changes.put(journal->copy.changes.arg, entries);
}

static void
replay_remove(void *arg, const Records *keys, const StatePosition *positions)
{
	Journal *journal = arg;

	journal->change_weight += weigh(keys, NULL);
	journal->copy.changes.remove(journal->copy.changes.arg, keys, positions);
}

static void
replay_expire(void *arg, int64 time)
{
	Journal *journal = arg;

	journal->copy.changes.expire(journal->copy.changes.arg, time);
}

/* Accounts for a version that has been written or replayed. */
static void
finish_version(Journal *journal, PieceKind kind)
{
	if (kind == PIECE_SNAPSHOT)
		journal->delta_weight = 0;
	else
		journal->delta_weight += journal->change_weight + VERSION_WEIGHT;
	journal->change_weight = 0;
}

/* Returns whether it was the last piece of its version. */
static bool
replay_piece(Journal *journal, ChangeReader *reader, PieceId id, Datum data)
{
	MemoryContext caller = MemoryContextSwitchTo(journal->scratch);
	PieceHeader header;
	Bytes changes = piece_read(&journal->owner, id, data, &header);

	if (!change_reader_replay(reader, changes.data, changes.length))
		piece_report(&journal->owner, id, "is malformed");
	if (header.is_last && header.entries != journal->copy.size(journal->copy.changes.arg).entries)
		piece_report(&journal->owner, id, "gives another number of entries than it was written with");
	MemoryContextSwitchTo(caller);
	MemoryContextReset(journal->scratch);
	return header.is_last;
}

static void
replay(Journal *journal, const ChangeSchema *schema, Snapshot snapshot)
{
	ChangeHandler handler = {replay_put, replay_remove, replay_expire, journal};
	ChangeReader *reader = change_reader_create(schema, &handler);
	PieceId expected = {1, PIECE_DELTA, 0};
	PieceScan scan;
	PieceId id;
	Datum data;

	if (journal->nsnapshots > 0)
		expected = (PieceId){journal->snapshots[journal->nsnapshots - 1], PIECE_SNAPSHOT, 0};
	scan = state_pieces_begin(&journal->owner, expected.version, journal->version, snapshot);
	while (state_pieces_next(&scan, ForwardScanDirection, &id, &data))
	{
		CHECK_FOR_INTERRUPTS();

		/* The start of a delta that was given up for the snapshot. */
		if (id.version < expected.version)
			continue;
		if (id.version != expected.version || id.kind != expected.kind || id.number != expected.number)
			break;
		if (replay_piece(journal, reader, id, data))
		{
			finish_version(journal, id.kind);
			expected = (PieceId){id.version + 1, PIECE_DELTA, 0};
		}
		else
			expected.number++;
	}
	if (expected.version <= journal->version)
		piece_report(&journal->owner, expected, "is missing");
	state_pieces_end(&scan);
}

/* Under one snapshot, since the query may be trimming its versions meanwhile. */
static void
load(Journal *journal, const ChangeSchema *schema)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "streaming state loading", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);

	PushActiveSnapshot(GetLatestSnapshot());
	survey(journal, GetActiveSnapshot());
	replay(journal, schema, GetActiveSnapshot());
	FAULT_POINT(FAULT_RECOVERY_STATE, journal->owner.query);
	PopActiveSnapshot();
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}

static void
store_piece(void *arg, char *piece, Size size)
{
	Journal *journal = arg;
	MemoryContext caller = MemoryContextSwitchTo(journal->scratch);
	int64 entries = journal->is_last_piece ? journal->copy.size(journal->copy.changes.arg).entries : 0;

	/* A store that was opened at an earlier version than its last replaces the later ones. */
	if (!journal->has_written)
		state_pieces_delete(&journal->owner, journal->version + 1, PG_INT64_MAX);
	journal->has_written = true;

	piece_write(&journal->owner, journal->next_piece, piece, size, journal->is_last_piece, entries);
	journal->next_piece.number++;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(journal->scratch);
}

Journal *
journal_open(const StateStoreId *id, const ChangeSchema *schema, const WorkingCopy *copy, int64 version, bool read_only)
{
	Journal *journal = palloc0(sizeof(Journal));

	if (version < 0)
		elog(ERROR, "invalid state version %lld", (long long) version);
	journal->owner = (PieceOwner){id->query, id->operator_id, id->partition, cstring_to_text(id->name)};
	journal->copy = *copy;
	journal->scratch = AllocSetContextCreate(CurrentMemoryContext, "streaming state piece", ALLOCSET_DEFAULT_SIZES);
	journal->version = version;
	journal->first_version = version + 1;
	journal->next_piece = (PieceId){version + 1, PIECE_DELTA, 0};
	journal->max_snapshots = 16;
	journal->snapshots = palloc(journal->max_snapshots * sizeof(int64));
	if (version > 0)
		load(journal, schema);
	if (!read_only)
		journal->writer = change_writer_create(schema, sizeof(PieceHeader), store_piece, journal);
	return journal;
}

static void
require_writable(const Journal *journal)
{
	if (journal->writer == NULL)
		elog(ERROR, "state store is open for reading only");
}

/* Accounts for a change, and tells whether to record it. */
static bool
note_change(Journal *journal, int64 weight)
{
	require_writable(journal);

	/* The working copy may not have this change yet, so it does not count. */
	if (!journal->snapshot_due)
		journal->snapshot_due = outweighs_state(journal, journal->change_weight);
	journal->change_weight += weight;
	return !journal->snapshot_due;
}

void
journal_put(Journal *journal, const StateEntries *entries)
{
	if (note_change(journal, weigh(&entries->keys, entries->values)))
		change_writer_put(journal->writer, entries);
}

void
journal_remove(Journal *journal, const Records *keys, const StatePosition *positions)
{
	if (note_change(journal, weigh(keys, NULL)))
		change_writer_remove(journal->writer, keys, positions);
}

void
journal_expire(Journal *journal, int64 time)
{
	if (note_change(journal, ENTRY_WEIGHT))
		change_writer_expire(journal->writer, time);
}

static void
write_snapshot_entries(void *arg, const StateEntries *entries)
{
	change_writer_put(arg, entries);
}

int64
journal_commit(Journal *journal)
{
	int64 weight = journal->change_weight;

	require_writable(journal);
	if (journal->snapshot_due || outweighs_state(journal, weight))
	{
		change_writer_discard(journal->writer);
		journal->next_piece = (PieceId){journal->version + 1, PIECE_SNAPSHOT, 0};
		journal->copy.scan(journal->copy.changes.arg, write_snapshot_entries, journal->writer);
		remember_snapshot(journal, journal->version + 1);
	}
	journal->is_last_piece = true;
	change_writer_flush(journal->writer);
	journal->is_last_piece = false;
	finish_version(journal, journal->next_piece.kind);

	journal->version++;
	journal->next_piece = (PieceId){journal->version + 1, PIECE_DELTA, 0};

	/* If the next batch is like this one, do not even begin a delta that would be given up. */
	journal->snapshot_due = outweighs_state(journal, weight);
	return journal->version;
}

void
journal_maintain(Journal *journal, int64 oldest)
{
	int64 step = TRIM_STEP + 2 * Max(0, Min(oldest, journal->version) - journal->last_oldest);
	int passed = 0;
	int64 keep_from;
	MemoryContext caller;

	require_writable(journal);
	journal->last_oldest = Max(0, Min(oldest, journal->version));

	/* The last snapshot at or before "oldest" is the first that is needed. */
	while (passed + 1 < journal->nsnapshots && journal->snapshots[passed + 1] <= oldest)
		passed++;
	if (passed > 0)
	{
		journal->nsnapshots -= passed;
		memmove(journal->snapshots, journal->snapshots + passed, journal->nsnapshots * sizeof(int64));
	}
	if (journal->nsnapshots == 0 || journal->snapshots[0] > oldest || journal->snapshots[0] <= journal->first_version)
		return;

	keep_from = Min(journal->snapshots[0], journal->first_version + step);
	caller = MemoryContextSwitchTo(journal->scratch);
	state_pieces_delete(&journal->owner, journal->first_version, keep_from - 1);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(journal->scratch);
	journal->first_version = keep_from;
}
