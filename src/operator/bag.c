/*
 * A bag's value is a record of the count, the note and the row.  A record starts
 * with its widest columns, in order, so the two numbers are its first words.
 *
 * The minor position tells apart the rows of a key that share a major one.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "utils/memutils.h"

#include "operator/bag.h"
#include "vector/lasting_hash.h"
#include "vector/weights.h"

#define COUNT_WORD 0
#define NOTE_WORD 1

#define SLOT_BITS 11
#define NO_CHANGE PG_UINT16_MAX

/* Changes to entries of which no two can have the same key and major position. */
typedef struct Round
{
	int count;
	Bytes keys[VECTOR_ROWS];
	uint32 hashes[VECTOR_ROWS];
	int64 majors[VECTOR_ROWS];
	int64 minors[VECTOR_ROWS]; /* the entry's, or else one that is free */
	Bytes values[VECTOR_ROWS]; /* their counts are what is added */
	int64 old_counts[VECTOR_ROWS];
	uint16 origins[VECTOR_ROWS]; /* the first row that asked for each */
	bool keeps_notes;			 /* are the values' notes added to the stored ones? */
	bool reports_notes;			 /* changes to one entry then cannot be merged */
	uint32 row_offset;
} Round;

struct Bag
{
	OperatorState *state;
	int store;
	int nnumbers;
	RecordType *value_type;
	Vector *columns; /* of a value */
	Rows *unpacked;

	TupleDesc row;
	MemoryContext hash_memory; /* NULL unless rows hold OIDs, which a restore changes */

	Round round;
	int8 growth[VECTOR_ROWS];

	/* During a scan. */
	BagEntries found;
	Bytes found_values[VECTOR_ROWS];
	BagVisitor visitor;
	void *arg;
	int64 limit;
	int scanned_key;
	int64 scanned_entries;
};

Bag *
bag_create(OperatorState *state, const char *store_name, TupleDesc key, TupleDesc row, const char *note_name)
{
	Bag *bag = palloc0(sizeof(Bag));
	int nnumbers = note_name != NULL ? 2 : 1;
	TupleDesc value = CreateTemplateTupleDesc(nnumbers + row->natts);

	if (state->nstores == OPERATOR_MAX_STORES)
		elog(ERROR, "too many stores in one operator");
	TupleDescInitEntry(value, COUNT_WORD + 1, "copies", INT8OID, -1, 0);
	if (note_name != NULL)
		TupleDescInitEntry(value, NOTE_WORD + 1, note_name, INT8OID, -1, 0);
	for (int number = 1; number <= row->natts; number++)
		TupleDescCopyEntry(value, (AttrNumber) (nnumbers + number), row, (AttrNumber) number);

	bag->state = state;
	bag->store = state->nstores++;
	state->store_names[bag->store] = store_name;
	state->schemas[bag->store] = (StateSchema){.key = key, .value = value, .ordered = true};
	bag->nnumbers = nnumbers;
	bag->row = row;
	bag->round.row_offset = nnumbers * sizeof(int64);
	bag->value_type = record_type_create(value, false);
	bag->columns = palloc(value->natts * sizeof(Vector));
	bag->unpacked = rows_create(value->natts);
	bag->found.rows = (Rows){0, row->natts, bag->unpacked->columns + nnumbers, (const int64 *) bag->unpacked->columns[COUNT_WORD].values};
	if (!record_type_is_raw(bag->value_type))
		bag->hash_memory = AllocSetContextCreate(CurrentMemoryContext, "streaming bag hashes", ALLOCSET_DEFAULT_SIZES);
	return bag;
}

static StateStore *
store_of(const Bag *bag)
{
	return bag->state->stores[bag->store];
}

/* The values are the bag's own, so their numbers can be changed in place. */
static inline int64 *
numbers_of(Bytes value)
{
	return (int64 *) unconstify(char *, value.data);
}

static const Records *
pack_values(Bag *bag, const Rows *rows)
{
	static Datum zeroes[VECTOR_ROWS];

	for (int i = 0; i < bag->nnumbers; i++)
		bag->columns[i] = (Vector){zeroes, NULL};
	memcpy(bag->columns + bag->nnumbers, rows->columns, bag->found.rows.ncolumns * sizeof(Vector));
	return records_pack(bag->value_type, bag->columns, rows->count);
}

static void
hash_by_column(Bag *bag, const Rows *rows, int64 *majors)
{
	MemoryContext caller = MemoryContextSwitchTo(bag->hash_memory);

	for (int row = 0; row < rows->count; row++)
	{
		uint64 hash = 0;

		for (int i = 0; i < bag->row->natts; i++)
		{
			const Vector *column = &rows->columns[i];
			bool is_null = column->values == NULL || vector_is_null(column, row);

			hash = hash_combine64(hash, is_null ? 0 : lasting_hash(TupleDescAttr(bag->row, i)->atttypid, column->values[row]));
		}
		majors[row] = (int64) hash;
		MemoryContextReset(bag->hash_memory);
	}
	MemoryContextSwitchTo(caller);
}

static void
hash_rows(Bag *bag, const Rows *rows, const Records *values, int64 *majors)
{
	if (bag->hash_memory != NULL)
	{
		hash_by_column(bag, rows, majors);
		return;
	}
	for (int i = 0; i < rows->count; i++)
		majors[i] = (int64) hash_bytes_extended((const unsigned char *) values->items[i].data, (int) values->items[i].length, 0);
}

void
bag_hash_rows(Bag *bag, const Rows *rows, int64 *majors)
{
	hash_rows(bag, rows, pack_values(bag, rows), majors);
}

static inline bool
same_row(const Round *round, Bytes a, Bytes b)
{
	return a.length == b.length && memcmp(a.data + round->row_offset, b.data + round->row_offset, a.length - round->row_offset) == 0;
}

static bool
match_entry(void *arg, int index, StatePosition position, Bytes value)
{
	Round *round = arg;

	if (!same_row(round, value, round->values[index]))
	{
		round->minors[index] = position.minor + 1;
		return true;
	}
	round->minors[index] = position.minor;
	round->old_counts[index] = numbers_of(value)[COUNT_WORD];
	if (round->keeps_notes)
		numbers_of(round->values[index])[NOTE_WORD] = weight_sum(numbers_of(round->values[index])[NOTE_WORD], numbers_of(value)[NOTE_WORD]);
	return false;
}

typedef enum Fate
{
	FATE_NONE,
	FATE_NEW,
	FATE_CHANGED,
	FATE_GONE
} Fate;

static void
write_entries(Bag *bag, const uint8 *fates, Fate fate)
{
	Round *round = &bag->round;
	StateStore *store = store_of(bag);
	Bytes keys[VECTOR_ROWS];
	uint32 hashes[VECTOR_ROWS];
	StatePosition positions[VECTOR_ROWS];
	Bytes values[VECTOR_ROWS];
	int64 expiries[VECTOR_ROWS];
	int count = 0;

	for (int i = 0; i < round->count; i++)
	{
		if (fates[i] != fate)
			continue;
		keys[count] = round->keys[i];
		hashes[count] = round->hashes[i];
		positions[count] = (StatePosition){round->majors[i], round->minors[i]};
		values[count] = round->values[i];
		expiries[count++] = STATE_NEVER_EXPIRES;
	}
	if (count == 0)
		return;
	if (fate == FATE_GONE)
		store->methods->remove(store, &(Records){count, keys, hashes}, positions);
	else
		store->methods->put(store, &(StateEntries){{count, keys, hashes}, positions, values, expiries, .are_new = fate == FATE_NEW});
	*(fate == FATE_GONE ? &bag->state->metrics.rows_removed : &bag->state->metrics.rows_updated) += count;
}

static void
apply_round(Bag *bag)
{
	Round *round = &bag->round;
	StateStore *store = store_of(bag);
	uint8 fates[VECTOR_ROWS];

	CHECK_FOR_INTERRUPTS();
	memset(round->minors, 0, round->count * sizeof(int64));
	memset(round->old_counts, 0, round->count * sizeof(int64));
	store->methods->prefix_scan(store, &(Records){round->count, round->keys, round->hashes}, round->majors, round->majors, match_entry, round);
	for (int i = 0; i < round->count; i++)
	{
		int64 *count = &numbers_of(round->values[i])[COUNT_WORD];

		*count = weight_sum(*count, round->old_counts[i]);
		if (*count < 0)
			report_negative_count();
		if (round->old_counts[i] == 0)
			fates[i] = *count > 0 ? FATE_NEW : FATE_NONE;
		else
			fates[i] = *count > 0 ? FATE_CHANGED : FATE_GONE;
		bag->growth[round->origins[i]] = (int8) ((fates[i] == FATE_NEW) - (fates[i] == FATE_GONE));
	}
	write_entries(bag, fates, FATE_NEW);
	write_entries(bag, fates, FATE_CHANGED);
	write_entries(bag, fates, FATE_GONE);
}

/* Returns false if the change must wait for the next round. */
static bool
add_to_round(Round *round, uint16 *slots, Bytes key, uint32 hash, int64 major, Bytes value)
{
	uint32 slot = (((uint64) major + hash) * UINT64CONST(0x9e3779b97f4a7c15)) >> (64 - SLOT_BITS);

	for (; slots[slot] != NO_CHANGE; slot = (slot + 1) % (1 << SLOT_BITS))
	{
		int other = slots[slot];

		if (round->majors[other] != major || round->hashes[other] != hash)
			continue;
		if (round->reports_notes || !record_identical(round->keys[other], key) || !same_row(round, round->values[other], value))
			return false;
		numbers_of(value)[COUNT_WORD] = weight_sum(numbers_of(value)[COUNT_WORD], numbers_of(round->values[other])[COUNT_WORD]);
		round->values[other] = value;
		return true;
	}
	slots[slot] = round->count;
	round->keys[round->count] = key;
	round->hashes[round->count] = hash;
	round->majors[round->count] = major;
	round->values[round->count++] = value;
	return true;
}

/* Applies those of the waiting rows that fit in one round, and returns how many still wait. */
static int
run_round(Bag *bag, const Records *keys, const Records *values, const int64 *majors, uint16 *waiting, int count)
{
	Round *round = &bag->round;
	uint16 slots[1 << SLOT_BITS];
	int left = 0;

	memset(slots, 0xff, sizeof(slots));
	round->count = 0;
	for (int i = 0; i < count; i++)
	{
		int row = waiting[i];

		round->origins[round->count] = row;
		if (!add_to_round(round, slots, keys->items[row], keys->hashes[row], majors[row], values->items[row]))
			waiting[left++] = row;
	}
	apply_round(bag);
	return left;
}

void
bag_change(Bag *bag, const Records *keys, const Rows *rows, const int64 *notes, const int64 *majors)
{
	const Records *values = pack_values(bag, rows);
	int64 hashes[VECTOR_ROWS];
	uint16 waiting[VECTOR_ROWS];

	if (majors == NULL)
	{
		hash_rows(bag, rows, values, hashes);
		majors = hashes;
	}
	for (int row = 0; row < rows->count; row++)
	{
		numbers_of(values->items[row])[COUNT_WORD] = row_weight(rows, row);
		if (notes != NULL)
			numbers_of(values->items[row])[NOTE_WORD] = notes[row];
		waiting[row] = row;
	}
	bag->round.keeps_notes = notes == NULL && bag->nnumbers > NOTE_WORD;
	bag->round.reports_notes = false;
	memset(bag->growth, 0, rows->count);
	for (int count = rows->count; count > 0;)
		count = run_round(bag, keys, values, majors, waiting, count);
}

const int8 *
bag_growth(const Bag *bag)
{
	return bag->growth;
}

void
bag_add_to_notes(Bag *bag, const Records *keys, const Rows *rows, int64 *counts, int64 *notes)
{
	const Records *values = pack_values(bag, rows);
	Round *round = &bag->round;
	int64 majors[VECTOR_ROWS];
	uint16 waiting[VECTOR_ROWS];

	hash_rows(bag, rows, values, majors);
	for (int row = 0; row < rows->count; row++)
	{
		numbers_of(values->items[row])[NOTE_WORD] = row_weight(rows, row);
		waiting[row] = row;
	}
	round->keeps_notes = round->reports_notes = true;
	for (int count = rows->count; count > 0;)
	{
		count = run_round(bag, keys, values, majors, waiting, count);
		for (int i = 0; i < round->count; i++)
		{
			counts[round->origins[i]] = round->old_counts[i];
			notes[round->origins[i]] = numbers_of(round->values[i])[NOTE_WORD];
			if (round->old_counts[i] == 0 || notes[round->origins[i]] < 0)
				report_negative_count();
		}
	}
}

bool
bag_is_empty(const Bag *bag)
{
	return store_of(bag)->methods->count(store_of(bag)) == 0;
}

static void
show_found(Bag *bag)
{
	BagEntries *found = &bag->found;

	CHECK_FOR_INTERRUPTS();
	records_unpack(bag->value_type, bag->found_values, found->rows.count, bag->unpacked->columns);
	if (bag->nnumbers > NOTE_WORD)
		memcpy(found->notes, bag->unpacked->columns[NOTE_WORD].values, found->rows.count * sizeof(int64));
	bag->visitor(bag->arg, found);
	found->rows.count = 0;
}

static bool
collect_entry(void *arg, int index, StatePosition position, Bytes value)
{
	Bag *bag = arg;
	int at = bag->found.rows.count++;

	bag->scanned_entries = index == bag->scanned_key ? bag->scanned_entries + 1 : 1;
	bag->scanned_key = index;
	bag->found.origins[at] = index;
	bag->found.positions[at] = position;
	bag->found_values[at] = value;
	if (bag->found.rows.count == VECTOR_ROWS)
		show_found(bag);
	return bag->scanned_entries < bag->limit;
}

void
bag_scan_range(Bag *bag, const Records *keys, const int64 *low, const int64 *high, int64 limit, BagVisitor visitor, void *arg)
{
	bag->visitor = visitor;
	bag->arg = arg;
	bag->limit = limit;
	bag->scanned_key = -1;
	bag->found.rows.count = 0;
	store_of(bag)->methods->prefix_scan(store_of(bag), keys, low, high, collect_entry, bag);
	if (bag->found.rows.count > 0)
		show_found(bag);
}

static void
scan_whole_keys(Bag *bag, const Records *keys, int64 limit, BagVisitor visitor, void *arg)
{
	int64 low[VECTOR_ROWS];
	int64 high[VECTOR_ROWS];

	for (int i = 0; i < keys->count; i++)
	{
		low[i] = PG_INT64_MIN;
		high[i] = PG_INT64_MAX;
	}
	bag_scan_range(bag, keys, low, high, limit, visitor, arg);
}

void
bag_scan(Bag *bag, const Records *keys, BagVisitor visitor, void *arg)
{
	scan_whole_keys(bag, keys, PG_INT64_MAX, visitor, arg);
}

void
bag_scan_first(Bag *bag, const Records *keys, BagVisitor visitor, void *arg)
{
	scan_whole_keys(bag, keys, 1, visitor, arg);
}
