/*
 * The key table: open addressing with linear probing, at most half full.
 *
 * A slot's place comes from the top bits of its hash, so that growing reads
 * and writes in order.  An entry is a payload followed by a key.  Once the
 * table outgrows the cache, a vector's slots and entries are prefetched before
 * any key is compared.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "vector/key_table.h"

#define INITIAL_BITS 8
#define CACHED_BITS 15
#define MAX_BITS 32
#define FIRST_BLOCK_SIZE 2048

/* Zeroing a larger block would push the slots out of the cache. */
#define MAX_BLOCK_SIZE (32 * 1024)

typedef struct Slot
{
	char *payload; /* NULL if the slot is free */
	uint32 hash;
	uint32 key_length;
} Slot;

struct KeyTable
{
	RecordType *key_type;
	bool bytewise;
	Size payload_size;
	MemoryContext context; /* all that a reset frees */
	uint64 generation;

	Slot *slots;
	int bits;
	int previous_bits; /* before the last reset */

	/* Copies of the slots in order of arrival, VECTOR_ROWS to a page. */
	Slot **pages;
	int64 max_pages;
	int64 count;

	/* Zeroed space for entries. */
	char *space;
	Size space_left;
	Size block_size;

	Records result;
};

static void *
allocate_zeroes(KeyTable *table, Size size)
{
	return MemoryContextAllocExtended(table->context, size, MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
}

static Slot *
allocate_slots(KeyTable *table, int bits)
{
	return allocate_zeroes(table, sizeof(Slot) << bits);
}

static void
start_empty(KeyTable *table)
{
	table->count = 0;
	table->space_left = 0;
	table->block_size = FIRST_BLOCK_SIZE;
	table->bits = INITIAL_BITS;
	table->slots = allocate_slots(table, INITIAL_BITS);
	table->max_pages = 8;
	table->pages = MemoryContextAlloc(table->context, table->max_pages * sizeof(Slot *));
}

KeyTable *
key_table_create(RecordType *key_type, Size payload_size)
{
	KeyTable *table = palloc0(sizeof(KeyTable));

	table->key_type = key_type;
	table->bytewise = record_type_is_bytewise(key_type);
	table->payload_size = TYPEALIGN(8, payload_size);
	table->context = AllocSetContextCreate(CurrentMemoryContext, "streaming key table", ALLOCSET_DEFAULT_SIZES);
	table->result.items = palloc(VECTOR_ROWS * sizeof(Bytes));
	table->result.hashes = palloc(VECTOR_ROWS * sizeof(uint32));
	start_empty(table);
	return table;
}

static inline uint32
slot_mask(int bits)
{
	return PG_UINT32_MAX >> (32 - bits);
}

/* While a table fits in the cache, each collision costs more than free slots do. */
static inline int64
slots_needed(const KeyTable *table, int more_keys)
{
	return Max(2 * (table->count + more_keys), Min(8 * table->count, 1 << CACHED_BITS));
}

/* The size that the table needs to take more keys. */
static inline int
bits_needed(const KeyTable *table, int more_keys)
{
	int64 nslots = slots_needed(table, more_keys);
	int bits = table->bits;

	/* Batches tend to be alike, so head for the last one's size in long strides. */
	if (nslots > INT64CONST(1) << bits)
		bits = Max(bits + 1, Min(bits + 3, table->previous_bits));
	while ((INT64CONST(1) << bits) < nslots)
		bits++;
	return bits;
}

int64
key_table_growth(const KeyTable *table, int more_keys)
{
	int bits = bits_needed(table, more_keys);

	return bits > table->bits ? (int64) sizeof(Slot) << bits : 0;
}

static void
grow(KeyTable *table, int bits)
{
	Slot *old = table->slots;
	Slot *slots;
	uint32 mask;

	if (bits > MAX_BITS)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("too many distinct keys in one batch"),
				 errhint("Set max_rows_per_batch on the query's sources.")));

	slots = allocate_slots(table, bits);
	mask = slot_mask(bits);
	for (int64 i = 0; i < INT64CONST(1) << table->bits; i++)
	{
		uint32 at = old[i].hash >> (32 - bits);

		if (old[i].payload == NULL)
			continue;
		while (slots[at].payload != NULL)
			at = (at + 1) & mask;
		slots[at] = old[i];
		CHECK_FOR_INTERRUPTS();
	}
	table->slots = slots;
	table->bits = bits;
	pfree(old);
}

/*
 * Picks for each key one of the first two slots of its probe, nearly always the
 * right one if it is there.  While that slot is free, the key belongs in it.  No branch:
 * a wrong prediction would cost more than the lookup, and wait for the cache misses before it.
 */
static void
guess_slots(const KeyTable *table, const Records *keys, Slot **guesses)
{
	Slot *slots = table->slots;
	const uint32 *hashes = keys->hashes;
	int count = keys->count;
	int shift = 32 - table->bits;
	uint32 mask = slot_mask(table->bits);
	bool is_large = table->bits > CACHED_BITS;

	for (int i = 0; is_large && i < count; i++)
	{
		__builtin_prefetch(&slots[hashes[i] >> shift]);
		__builtin_prefetch(&slots[((hashes[i] >> shift) + 2) & mask]);
	}
	for (int i = 0; i < count; i++)
	{
		uint32 home = hashes[i] >> shift;

		guesses[i] = &slots[(home + ((slots[home].hash != hashes[i]) & (slots[home].payload != NULL))) & mask];
	}
	for (int i = 0; is_large && i < count; i++)
	{
		const char *targets[] = {(const char *) guesses[i], guesses[i]->payload};
		bool found = guesses[i]->hash == hashes[i];

		__builtin_prefetch(targets[found]);
		__builtin_prefetch((const char *) ((uintptr_t) targets[found] + found * table->payload_size));
	}
}

static pg_attribute_always_inline bool
holds_identical(const Slot *slot, Size payload_size, Bytes key, uint32 hash)
{
	return slot->hash == hash && slot->payload != NULL &&
		   record_identical((Bytes){slot->payload + payload_size, slot->key_length}, key);
}

/* The key's slot, or the free one where it belongs. */
static pg_attribute_always_inline Slot *
probe(const KeyTable *table, Bytes key, uint32 hash)
{
	for (uint32 at = hash >> (32 - table->bits);; at = (at + 1) & slot_mask(table->bits))
	{
		Slot *slot = &table->slots[at];

		if (slot->payload == NULL)
			return slot;
		if (slot->hash == hash)
		{
			Bytes held = {slot->payload + table->payload_size, slot->key_length};

			if (likely(record_identical(held, key)) ||
				(!table->bytewise && record_equal(table->key_type, held, key)))
				return slot;
		}
	}
}

static inline char *
allocate_entry(KeyTable *table, Size size)
{
	char *entry;

	if (unlikely(size > table->space_left))
	{
		if (size > table->block_size / 8)
			return allocate_zeroes(table, size);
		table->space = allocate_zeroes(table, table->block_size);
		table->space_left = table->block_size;
		table->block_size = Min(2 * table->block_size, MAX_BLOCK_SIZE);
	}
	entry = table->space;
	table->space += size;
	table->space_left -= size;
	return entry;
}

static void
add_key(KeyTable *table, Slot *slot, Bytes key, uint32 hash)
{
	int64 page = table->count / VECTOR_ROWS;
	char *entry = allocate_entry(table, Max(table->payload_size + key.length, 8));

	if (table->count % VECTOR_ROWS == 0)
	{
		if (page == table->max_pages)
		{
			table->pages = repalloc(table->pages, 2 * page * sizeof(Slot *));
			table->max_pages = 2 * page;
		}
		table->pages[page] = MemoryContextAlloc(table->context, VECTOR_ROWS * sizeof(Slot));
	}
	bytes_copy(entry + table->payload_size, key);
	table->pages[page][table->count++ % VECTOR_ROWS] = (Slot){entry, hash, key.length};
	*slot = (Slot){entry, hash, key.length};
}

int
key_table_add(KeyTable *table, const Records *keys, char **payloads, uint16 *added)
{
	const Bytes *items = keys->items;
	const uint32 *hashes = keys->hashes;
	int count = keys->count;
	Size payload_size = table->payload_size;
	Slot *guesses[VECTOR_ROWS];
	int nadded = 0;

	if (bits_needed(table, count) > table->bits)
		grow(table, bits_needed(table, count));
	guess_slots(table, keys, guesses);
	for (int i = 0; i < count; i++)
	{
		if (likely(holds_identical(guesses[i], payload_size, items[i], hashes[i])))
		{
			payloads[i] = guesses[i]->payload;
			continue;
		}

		Slot *slot = guesses[i]->payload == NULL ? guesses[i] : probe(table, items[i], hashes[i]);

		if (slot->payload == NULL)
		{
			add_key(table, slot, items[i], hashes[i]);
			added[nadded++] = i;
		}
		payloads[i] = slot->payload;
	}
	return nadded;
}

void
key_table_find(KeyTable *table, const Records *keys, char **payloads)
{
	const Bytes *items = keys->items;
	const uint32 *hashes = keys->hashes;
	int count = keys->count;
	Size payload_size = table->payload_size;
	Slot *guesses[VECTOR_ROWS];

	guess_slots(table, keys, guesses);
	for (int i = 0; i < count; i++)
	{
		bool guessed = holds_identical(guesses[i], payload_size, items[i], hashes[i]);

		payloads[i] = likely(guessed) ? guesses[i]->payload : probe(table, items[i], hashes[i])->payload;
	}
}

int64
key_table_count(const KeyTable *table)
{
	return table->count;
}

const Records *
key_table_read(KeyTable *table, int64 first, char **payloads)
{
	Records *result = &table->result;

	result->count = Max(0, Min(VECTOR_ROWS, table->count - first));
	for (int i = 0; i < result->count; i++)
	{
		uint64 number = first + i;
		const Slot *slot = &table->pages[number / VECTOR_ROWS][number % VECTOR_ROWS];

		result->items[i] = (Bytes){slot->payload + table->payload_size, slot->key_length};
		result->hashes[i] = slot->hash;
		payloads[i] = slot->payload;
		__builtin_prefetch(result->items[i].data);
	}
	return result;
}

Size
key_table_memory(const KeyTable *table)
{
	return MemoryContextMemAllocated(table->context, false);
}

MemoryContext
key_table_context(const KeyTable *table)
{
	return table->context;
}

uint64
key_table_generation(const KeyTable *table)
{
	return table->generation;
}

void
key_table_reset(KeyTable *table)
{
	if (table->count == 0)
		return;
	table->generation++;
	table->previous_bits = table->bits;
	MemoryContextReset(table->context);
	start_empty(table);
}
