/* Loads the library. It needs no shared memory, so that can happen at any time. */
#include "extension/settings.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "utils/guc.h"

#include "executor/nodes.h"
#include "index/handler.h"
#include "index/hints.h"
#include "index/join.h"
#include "planner/hook.h"

#if PG_VERSION_NUM >= 180000
PG_MODULE_MAGIC_EXT(.name = "gpuagg", .version = GA_VERSION);
#else
PG_MODULE_MAGIC;
#endif

#if PG_VERSION_NUM < 160000
void _PG_init(void);
#endif

void _PG_init(void) {
    ga_define_settings();
    RegisterCustomScanMethods(&ga_agg_methods);
    RegisterCustomScanMethods(&ga_feed_methods);
    RegisterCustomScanMethods(&ga_replay_methods);
    ga_install_hooks();
    ga_define_index_options();
    ga_install_path_hook();
    ga_install_executor_hook();
    ga_install_join_planner();
    ga_install_join_executor();
}

PG_FUNCTION_INFO_V1(gpuagg_advise_preloading);
Datum gpuagg_advise_preloading(PG_FUNCTION_ARGS) {
    const char *session = session_preload_libraries_string;
    if (strstr(shared_preload_libraries_string, "gpuagg") || (session && strstr(session, "gpuagg")))
        PG_RETURN_VOID();

    /* CREATE EXTENSION hides notices from its script, and restores this setting afterwards. */
    set_config_option("client_min_messages", "notice", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
                      false);
    ereport(NOTICE, errmsg("gpuagg is loaded in this session only"),
            errhint("To load it in every session, add gpuagg to session_preload_libraries in postgresql.conf "
                    "and reload."));
    PG_RETURN_VOID();
}
