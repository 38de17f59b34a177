/*
 * State pieces, with their checksum mended, replayed into a map.  All that the
 * map then holds is unpacked, looked up, written again and expired.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "../fuzz.h"
#include "runtime/compat.h"
#include "state/journal/changes.h"
#include "state/map.h"
#include "state/journal/piece.h"

/* A few bytes can stand for a thousand entries, which would only slow the search. */
#define MOST_CHANGES 3000

static const struct
{
	const char *key;
	const char *value; /* NULL for plain bytes */
	bool ordered;
} variants[] = {
	{"moment, small", NULL, false},
	{"page, note", NULL, false},
	{"code, single, duration", NULL, false},
	{"", NULL, false},
	{"mood, page", NULL, false},
	{"small", "flag, token, note, points, search, page::cstring", true},
	{"page", "moods, large, pair", true},
};

typedef struct Store
{
	ChangeSchema schema;
	Samples keys; /* their rows are the room for unpacking, once the seeds are made */
	Samples values;
	int variant;
	StateMap *map;
	int64 changes;
	ChangeWriter *writer;
} Store;

static Store stores[lengthof(variants)];

static void
put(void *arg, const StateEntries *entries)
{
	Store *store = arg;

	if ((store->changes += entries->keys.count) <= MOST_CHANGES)
		state_map_put(store->map, entries);
}

static void
remove_keys(void *arg, const Records *keys, const StatePosition *positions)
{
	state_map_remove(((Store *) arg)->map, keys, positions);
}

static void
expire(void *arg, int64 time)
{
	state_map_expire(((Store *) arg)->map, time, NULL, NULL);
}

static void
replay(Store *store, const char *changes, Size size)
{
	ChangeHandler handler = {put, remove_keys, expire, store};
	PieceOwner owner = {.store = cstring_to_text("fuzz")};
	PieceId id = {1, PIECE_DELTA, 0};
	char *piece = palloc(sizeof(PieceHeader) + size);
	PieceHeader header;
	Bytes read;

	memcpy(piece + sizeof(PieceHeader), changes, size);
	piece_seal(&owner, id, piece, sizeof(PieceHeader) + size, &(VersionSummary){0});
	read = piece_read(&owner, id, PointerGetDatum(piece), &header);
	if (!change_reader_replay(change_reader_create(&store->schema, &handler), read.data, read.length))
		piece_report(&owner, id, "is malformed");
}

static void
keep_as_seed(void *arg, char *piece, Size size)
{
	add_seed(((Store *) arg)->variant, piece, size);
}

static void
prepare(int variant)
{
	Store *store = &stores[variant];
	StatePosition positions[VECTOR_ROWS];
	Bytes values[VECTOR_ROWS];
	int64 expiries[VECTOR_ROWS];
	StateEntries entries = {.positions = positions, .values = values, .expiries = expiries};
	ChangeWriter *writer;
	int total;

	store->variant = variant;
	store->keys = samples_select(variants[variant].key);
	store->schema = (ChangeSchema){.key = record_type_create(store->keys.desc, true), .ordered = variants[variant].ordered};
	total = store->keys.rows->count;
	entries.keys = *records_pack(store->schema.key, store->keys.rows->columns, total);
	for (int i = 0; i < total; i++)
	{
		positions[i] = (StatePosition){i * 1000 % 7000, i};
		values[i] = (Bytes){palloc0(i * i), i * i};
		expiries[i] = i == 10 ? STATE_NEVER_EXPIRES : positions[i].major + 500;
	}
	if (variants[variant].value != NULL)
	{
		store->values = samples_select(variants[variant].value);
		store->schema.value = record_type_create(store->values.desc, false);
		entries.values = records_pack(store->schema.value, store->values.rows->columns, total)->items;
	}

	writer = change_writer_create(&store->schema, 0, keep_as_seed, store);
	for (int count = 1; count <= total; count *= 4)
	{
		entries.keys.count = count;
		change_writer_put(writer, &entries);
		entries.keys.count = count / 2;
		change_writer_remove(writer, &entries.keys, positions);
		change_writer_expire(writer, 400 + 100 * count);
		change_writer_put(writer, &entries);
		change_writer_flush(writer);
	}
}

static bool
skip_rest(void *found, int index, StatePosition position, Bytes value)
{
	(*(int *) found)++;
	return false;
}

static void
check_findable(Store *store, const StateEntries *entries)
{
	Records keys = {entries->keys.count, entries->keys.items, palloc(entries->keys.count * sizeof(uint32))};
	int64 *majors = palloc(keys.count * sizeof(int64));
	Bytes *values = palloc(keys.count * sizeof(Bytes));
	int found = 0;

	for (int i = 0; i < keys.count; i++)
	{
		keys.hashes[i] = record_hash(store->schema.key, keys.items[i]);
		majors[i] = store->schema.ordered ? entries->positions[i].major : 0;
	}
	if (store->schema.ordered)
		state_map_prefix_scan(store->map, &keys, majors, majors, skip_rest, &found);
	else
	{
		state_map_get(store->map, &keys, values);
		for (int i = 0; i < keys.count; i++)
			found += values[i].data == entries->values[i].data;
	}
	REQUIRE(found == keys.count);
}

static void
use_entries(void *arg, const StateEntries *entries)
{
	Store *store = arg;
	int count = entries->keys.count;

	records_unpack(store->schema.key, entries->keys.items, count, store->keys.rows->columns);
	touch_columns(store->keys.rows->columns, count, store->keys.desc);
	for (int i = 0; i < count; i++)
		touch_bytes(entries->values[i]);
	if (store->schema.value != NULL)
	{
		records_unpack(store->schema.value, entries->values, count, store->values.rows->columns);
		touch_columns(store->values.rows->columns, count, store->values.desc);
	}
	check_findable(store, entries);
	change_writer_put(store->writer, entries);
}

static void
replay_into_copy(void *copy, char *piece, Size size)
{
	replay(copy, piece, size);
}

static void
decode(int variant, char *input, Size size)
{
	Store store = stores[variant];
	Store copy = stores[variant];

	store.map = state_map_create(store.schema.key, store.schema.ordered);
	replay(&store, input, size);

	copy.map = state_map_create(store.schema.key, store.schema.ordered);
	store.writer = change_writer_create(&store.schema, 0, replay_into_copy, &copy);
	state_map_scan(store.map, use_entries, &store);
	change_writer_flush(store.writer);
	REQUIRE(state_map_count(copy.map) == state_map_count(store.map));
	REQUIRE(state_map_bytes(copy.map) == state_map_bytes(store.map));
	REQUIRE(state_map_expire(copy.map, STATE_NEVER_EXPIRES - 1, NULL, NULL) ==
			state_map_expire(store.map, STATE_NEVER_EXPIRES - 1, NULL, NULL));
}

FUZZ_TARGET(state) = {lengthof(variants), prepare, decode};
