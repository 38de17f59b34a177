/*
 * The library's entry point.  Without the preload there are no workers, but
 * capture and the views still work.
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"

#include "api/refusal.h"
#include "api/shard_guard.h"
#include "capture/capture.h"
#include "capture/stand_in.h"
#include "catalog/privacy.h"
#include "runtime/settings.h"
#include "runtime/slot.h"
#include "state/provider.h"
#include "worker/process.h"
#include "worker/read_only.h"
#include "worker/utility.h"

PG_MODULE_MAGIC;

extern PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	state_provider_define_settings();
	settings_define();
	capture_init();
	privacy_install_hook();
	stand_ins_install_hook();
	shard_guard_install_hook();
	if (!process_shared_preload_libraries_in_progress)
		return;

	slots_install_hooks();
	utility_install_hooks();
	read_only_install_hooks();
	refusals_install_hook();
	if (!IsBinaryUpgrade)
		launcher_register();
}
