/*
 * Partial results over ranges of a group's bag.
 *
 * Nodes are numbered as in a heap: node n has the children 8n + 1 to 8n + 8, each
 * with an eighth of its range.  Those before a certain number are inner nodes, and
 * that number grows with the group, so the tree splits and joins one leaf at a time.
 * Positions are hashes, which keeps the leaves even.
 *
 * A node whose state comes out as it was leaves its parent alone.  So min and max
 * mostly stop at the leaf, and climb to the root only when the extreme changes.
 */
#include "postgres.h"

#include "lib/qunique.h"
#include "utils/memutils.h"

#include "operator/aggregates/encoding.h"
#include "operator/kept_tree.h"

#define SIGN_BIT (UINT64CONST(1) << 63)
#define PAST_ROOT (-1)

/* Up to VECTOR_ROWS nodes of one group, on one level. */
typedef struct Nodes
{
	const TreeGroup *group;
	Records keys; /* the group's, for each */
	Bytes key_items[VECTOR_ROWS];
	uint32 key_hashes[VECTOR_ROWS];
	int64 low[VECTOR_ROWS];
	int64 high[VECTOR_ROWS];
	char **live;
	Bytes states[VECTOR_ROWS];
	bool is_same[VECTOR_ROWS];
	uint8 nchildren[VECTOR_ROWS];
	StatePosition positions[VECTOR_ROWS];
	int64 expiries[VECTOR_ROWS];
} Nodes;

/* Past one change for each leaf, reading the whole group costs no more. */
void
bag_changes_note(BagChanges *changes, int64 place, MemoryContext memory)
{
	changes->is_everywhere |= changes->nplaces >= changes->old_entries / TREE_LEAF_ENTRIES;
	if (changes->is_everywhere)
		return;
	if (changes->nplaces == changes->capacity)
	{
		changes->capacity = Max(4, changes->capacity * 2);
		changes->places = changes->places == NULL ? MemoryContextAlloc(memory, changes->capacity * sizeof(int64)) : repalloc_huge(changes->places, changes->capacity * sizeof(int64));
	}
	changes->places[changes->nplaces++] = place;
}

static int64
node_count(int64 ninner)
{
	return ninner > 0 ? ninner * TREE_FANOUT + 1 : 0;
}

static int64
first_child(int64 node)
{
	return node * TREE_FANOUT + 1;
}

/* Gives the first node of this one's level, and how many leading bits of a position choose among that level. */
static int64
level_of(int64 node, int *bits)
{
	int64 first = 0;

	for (*bits = 0; first_child(first) <= node; *bits += TREE_FANOUT_BITS)
		first = first_child(first);
	return first;
}

static int64
leaf_of(int64 place, int64 ninner)
{
	uint64 path = (uint64) place ^ SIGN_BIT;
	int64 node = 0;

	for (; node < ninner; path <<= TREE_FANOUT_BITS)
		node = first_child(node) + (int64) (path >> (64 - TREE_FANOUT_BITS));
	return node;
}

static void
choose_count(Nodes *nodes, int count)
{
	for (int i = nodes->keys.count; i < count; i++)
	{
		nodes->key_items[i] = nodes->group->key;
		nodes->key_hashes[i] = nodes->group->hash;
		nodes->expiries[i] = STATE_NEVER_EXPIRES;
	}
	nodes->keys = (Records){count, nodes->key_items, nodes->key_hashes};
}

static void
remove_nodes(Nodes *nodes, int64 first, int64 end)
{
	StateStore *store = nodes->group->nodes;

	for (; first < end; first += VECTOR_ROWS)
	{
		CHECK_FOR_INTERRUPTS();
		choose_count(nodes, (int) Min(end - first, VECTOR_ROWS));
		for (int i = 0; i < nodes->keys.count; i++)
			nodes->positions[i] = (StatePosition){.major = first + i};
		store->methods->remove(store, &nodes->keys, nodes->positions);
	}
}

static void
compute_leaves(Nodes *nodes, const int64 *numbers)
{
	int bits;
	int64 first = level_of(numbers[0], &bits);
	uint64 last_offset = PG_UINT64_MAX >> bits;

	for (int i = 0; i < nodes->keys.count; i++)
	{
		uint64 start = (uint64) (numbers[i] - first) * (last_offset + 1);

		nodes->low[i] = (int64) (start ^ SIGN_BIT);
		nodes->high[i] = (int64) ((start + last_offset) ^ SIGN_BIT);
	}
	fold_ranges(nodes->group->fold, &nodes->keys, nodes->low, nodes->high, PG_INT64_MAX, NULL);
}

static bool
add_child(void *arg, int index, StatePosition position, Bytes value)
{
	Nodes *nodes = arg;

	fold_stored(nodes->group->fold, index, value);
	nodes->nchildren[index]++;
	return true;
}

static void
compute_inner_nodes(Nodes *nodes, const int64 *numbers)
{
	StateStore *store = nodes->group->nodes;

	for (int i = 0; i < nodes->keys.count; i++)
	{
		nodes->low[i] = first_child(numbers[i]);
		nodes->high[i] = nodes->low[i] + TREE_FANOUT - 1;
		nodes->nchildren[i] = 0;
	}
	store->methods->prefix_scan(store, &nodes->keys, nodes->low, nodes->high, add_child, nodes);
	for (int i = 0; i < nodes->keys.count; i++)
	{
		if (nodes->nchildren[i] != TREE_FANOUT)
			report_damaged_state();
	}
}

static bool
compare_with_stored(void *arg, int index, StatePosition position, Bytes value)
{
	Nodes *nodes = arg;
	Bytes state = nodes->states[index];

	nodes->is_same[index] = state.length == value.length && memcmp(state.data, value.data, value.length) == 0;
	return true;
}

/* Stores the live states that differ from the stored ones, lists their nodes in "positions", and returns how many. */
static int
store_changed(Nodes *nodes, const int64 *numbers)
{
	StateStore *store = nodes->group->nodes;
	int count = 0;

	aggregate_set_store(fold_set(nodes->group->fold), nodes->live, nodes->keys.count, nodes->states);
	memset(nodes->is_same, false, nodes->keys.count);
	store->methods->prefix_scan(store, &nodes->keys, numbers, numbers, compare_with_stored, nodes);
	for (int i = 0; i < nodes->keys.count; i++)
	{
		nodes->positions[count] = (StatePosition){.major = numbers[i]};
		nodes->states[count] = nodes->states[i];
		count += !nodes->is_same[i];
	}
	choose_count(nodes, count);
	if (count > 0)
		store->methods->put(store, &(StateEntries){.keys = nodes->keys, .positions = nodes->positions, .values = nodes->states, .expiries = nodes->expiries});
	return count;
}

static int
compare_descending(const void *a, const void *b)
{
	int64 left = *(const int64 *) a;
	int64 right = *(const int64 *) b;

	return (left < right) - (left > right);
}

/* The leaves that hold a change, and the nodes that are new.  Returns how many. */
static int64
list_stale_nodes(const BagChanges *changes, int64 **list)
{
	int64 ninner = changes->entries / LARGE_GROUP_ENTRIES;
	int64 first_new = changes->is_everywhere ? 0 : node_count(changes->old_entries / LARGE_GROUP_ENTRIES);
	int64 nplaces = changes->is_everywhere ? 0 : changes->nplaces;
	int64 count = 0;

	*list = MemoryContextAllocHuge(CurrentMemoryContext, (nplaces + Max(node_count(ninner) - first_new, 0)) * sizeof(int64));
	for (int64 i = 0; i < nplaces; i++)
		(*list)[count++] = leaf_of(changes->places[i], ninner);
	for (int64 node = first_new; node < node_count(ninner); node++)
		(*list)[count++] = node;
	return count;
}

/*
 * Computes the deepest level among the stale nodes, which are in descending order,
 * and puts in their place the parents of those that changed.  Returns the new length.
 */
static int64
refresh_level(Nodes *nodes, int64 *stale, int64 nstale, int64 ninner)
{
	int bits;
	int64 first = level_of(stale[0], &bits);
	int64 next = 0;
	int64 nparents = 0;

	while (next < nstale && stale[next] >= first)
	{
		bool are_leaves = stale[next] >= ninner;
		int64 least = are_leaves ? Max(first, ninner) : first;
		int count = 1;

		while (count < VECTOR_ROWS && next + count < nstale && stale[next + count] >= least)
			count++;
		choose_count(nodes, count);
		nodes->live = fold_begin(nodes->group->fold, count);
		(are_leaves ? compute_leaves : compute_inner_nodes)(nodes, &stale[next]);

		int nchanged = store_changed(nodes, &stale[next]);

		next += count;
		for (int i = 0; i < nchanged; i++)
			stale[nparents++] = nodes->positions[i].major == 0 ? PAST_ROOT : (nodes->positions[i].major - 1) / TREE_FANOUT;
	}
	memmove(&stale[nparents], &stale[next], (nstale - next) * sizeof(int64));
	return nparents + nstale - next;
}

char *
kept_tree_refresh(const TreeGroup *group, const BagChanges *changes)
{
	int64 ninner = changes->entries / LARGE_GROUP_ENTRIES;
	Nodes nodes;
	int64 *stale;

	nodes.group = group;
	nodes.keys.count = 0;
	nodes.live = fold_begin(group->fold, 0);
	remove_nodes(&nodes, node_count(ninner), node_count(changes->old_entries / LARGE_GROUP_ENTRIES));
	if (ninner == 0)
		return NULL;

	int64 nstale = list_stale_nodes(changes, &stale);

	while (nstale > 0 && stale[0] != PAST_ROOT)
	{
		qsort(stale, nstale, sizeof(int64), compare_descending);
		nstale = refresh_level(&nodes, stale, (int64) qunique(stale, nstale, sizeof(int64), compare_descending), ninner);
	}
	pfree(stale);
	return nstale > 0 ? nodes.live[0] : NULL;
}
