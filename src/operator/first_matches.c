/*
 * First matches: in a table by position, and once that is full, in a spool.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/memutils.h"

#include "operator/first_matches.h"
#include "operator/scratch.h"
#include "vector/spool.h"

typedef struct Noted
{
	FirstMatch match;
	Bytes value;
} Noted;

struct FirstMatches
{
	MemoryContext context;
	Scratch *scratch;
	RecordType *position_type;
	KeyTable *table;
	MemoryContext value_memory;
	bool is_full;
	Spool *overflow;
};

/* A vector of them, as the store sees them. */
typedef struct MatchEntries
{
	uint16 probers[VECTOR_ROWS];
	Bytes items[VECTOR_ROWS];
	uint32 hashes[VECTOR_ROWS];
	StatePosition positions[VECTOR_ROWS];
	Bytes values[VECTOR_ROWS];
	int64 expiries[VECTOR_ROWS];
} MatchEntries;

FirstMatches *
first_matches_create(void)
{
	FirstMatches *matches = palloc0(sizeof(FirstMatches));
	TupleDesc position = CreateTemplateTupleDesc(2);

	TupleDescInitBuiltinEntry(position, 1, "major", INT8OID, -1, 0);
	TupleDescInitBuiltinEntry(position, 2, "minor", INT8OID, -1, 0);
	matches->context = CurrentMemoryContext;
	matches->scratch = scratch_create();
	matches->position_type = record_type_create(position, true);
	matches->table = scratch_key_table(matches->scratch, matches->position_type, sizeof(Noted));
	matches->value_memory = scratch_context(matches->scratch);
	return matches;
}

static const Records *
pack_positions(FirstMatches *matches, const FirstMatch *found, int count)
{
	Datum majors[VECTOR_ROWS];
	Datum minors[VECTOR_ROWS];
	Vector columns[] = {{majors, NULL}, {minors, NULL}};

	for (int i = 0; i < count; i++)
	{
		majors[i] = Int64GetDatum(found[i].position.major);
		minors[i] = Int64GetDatum(found[i].position.minor);
	}
	return records_pack(matches->position_type, columns, count);
}

int
first_matches_add(FirstMatches *matches, const FirstMatch *found, const Bytes *values, int count, uint16 *added)
{
	const Records *positions = pack_positions(matches, found, count);
	char *payloads[VECTOR_ROWS];
	int nadded = 0;

	if (matches->is_full)
	{
		if (matches->overflow == NULL)
			matches->overflow = spool_create(matches->context);
		key_table_find(matches->table, positions, payloads);
		for (int i = 0; i < count; i++)
		{
			if (payloads[i] != NULL)
				continue;
			spool_write(matches->overflow, 0, (Bytes){(const char *) &found[i], sizeof(FirstMatch)}, values[i]);
			added[nadded++] = i;
		}
		return nadded;
	}

	nadded = scratch_add_keys(matches->table, positions, payloads, added);
	for (int i = 0; i < nadded; i++)
	{
		Bytes value = values[added[i]];

		value.data = memcpy(MemoryContextAlloc(matches->value_memory, value.length), value.data, value.length);
		*(Noted *) payloads[added[i]] = (Noted){found[added[i]], value};
	}
	matches->is_full = scratch_measure(matches->scratch) + key_table_growth(matches->table, VECTOR_ROWS) > scratch_share();
	return nadded;
}

bool
first_matches_are_full(const FirstMatches *matches)
{
	return matches->is_full;
}

static inline void
set_entry(MatchEntries *vector, int index, const FirstMatch *match, Bytes value)
{
	vector->probers[index] = (uint16) match->prober;
	vector->positions[index] = match->position;
	vector->values[index] = value;
	vector->expiries[index] = match->expires;
}

void
first_matches_drain(FirstMatches *matches, FirstMatchVisitor visitor, void *arg)
{
	MatchEntries vector;
	StateEntries entries = {{0, vector.items, vector.hashes}, vector.positions, vector.values, vector.expiries, .are_new = true};
	char *payloads[VECTOR_ROWS];
	const SpoolItems *spooled;

	if (key_table_count(matches->table) == 0)
		return;
	for (int64 first = 0; first < key_table_count(matches->table); first += VECTOR_ROWS)
	{
		int count = key_table_read(matches->table, first, payloads)->count;

		for (int i = 0; i < count; i++)
			set_entry(&vector, i, &((const Noted *) payloads[i])->match, ((const Noted *) payloads[i])->value);
		visitor(arg, vector.probers, &entries, count);
	}
	key_table_reset(matches->table);
	MemoryContextReset(matches->value_memory);
	(void) scratch_measure_anew(matches->scratch);

	while (matches->overflow != NULL && (spooled = spool_read(matches->overflow)) != NULL)
	{
		for (int i = 0; i < spooled->keys.count; i++)
			set_entry(&vector, i, (const FirstMatch *) spooled->keys.items[i].data, spooled->values[i]);
		visitor(arg, vector.probers, &entries, spooled->keys.count);
	}
	matches->overflow = NULL;
	matches->is_full = false;
}
