/*
 * What a gap in a table's capture means for its queries.
 *
 * The gap stays on record until the capture is repaired, which hands it on to
 * each query.  So one that was stopped all the while learns of it too.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "capture/arm.h"
#include "capture/capture.h"
#include "capture/gap.h"
#include "capture/shards.h"
#include "catalog/view.h"
#include "source/repair.h"
#include "source/shards.h"
#include "source/table_source.h"
#include "source/table_state.h"

static void
give_up_for_gap(int32 query, const CapturedTable *table)
{
	table_source_give_up_because(query, GIVE_UP_CAPTURE_GAP,
								 psprintf("Rows of table \"%s\" may have been missed: its capture trigger was off or gone, %s"
										  "or its change log was emptied or changed.",
										  get_rel_name(table->relid), table->retracts ? "rows came or went in a way that cannot be followed, " : ""));
}

bool
table_sources_find_gap(int32 query, List *sources)
{
	ListCell *cell;

	foreach(cell, sources)
	{
		const TableSource *source = lfirst(cell);

		if (source_shards_give_up_if_moved(&source->entry, &source->table))
			return true;

		/* Writers capture nothing for a source that has lost its view. */
		if (capture_has_gap(&source->table) || get_rel_relkind(source->entry.view) != RELKIND_VIEW)
		{
			give_up_for_gap(query, &source->table);
			return true;
		}
	}
	return false;
}

void
table_source_repair_capture(CapturedTable *table)
{
	bool has_gap = capture_has_gap(table);
	ListCell *cell;

	if (!has_gap && !capture_shards_differ(table))
		return;
	foreach(cell, source_entries_of_capture(table->capture))
		(void) source_shards_give_up_if_moved(lfirst(cell), table);
	foreach(cell, has_gap ? source_entries_of_capture(table->capture) : NIL)
		give_up_for_gap(((SourceEntry *) lfirst(cell))->query, table);
	if (!capture_log_is_sound(table))
		relation_drop_if_exists(table->change_log);
	if (!capture_create_missing(table))
		capture_arm(table);
}
