#include "extension/settings.h"

#include <limits.h>

#include "utils/guc.h"
#include "utils/plancache.h"

/* A page of the visibility map covers exactly 8 ranges of this size. */
#define DEFAULT_RANGE_BLOCKS 4084

#define DEFAULT_BATCH_ROWS 131072

#define DEFAULT_SERVICE_TIMEOUT_MS 60000

GaSettings ga_settings = {.mode = GA_MODE_AUTO,
                          .device = GA_DEVICE_AUTO,
                          .memory_limit_kb = -1,
                          .cache_size_kb = -1,
                          .service_timeout_ms = DEFAULT_SERVICE_TIMEOUT_MS,
                          .residency = true,
                          .batch_rows = DEFAULT_BATCH_ROWS,
                          .range_blocks = DEFAULT_RANGE_BLOCKS};

static const struct config_enum_entry modes[] = {{"off", GA_MODE_OFF, false},
                                                 {"auto", GA_MODE_AUTO, false},
                                                 {"force", GA_MODE_FORCE, false},
                                                 {"require", GA_MODE_REQUIRE, false},
                                                 {NULL, 0, false}};

static const struct config_enum_entry devices[] = {{"auto", GA_DEVICE_AUTO, false},
                                                   {"gpu", GA_DEVICE_GPU, false},
                                                   {"cpu", GA_DEVICE_CPU, false},
                                                   {NULL, 0, false}};

static const struct config_enum_entry strategies[] = {{"auto", GA_STRATEGY_AUTO, false},
                                                      {"shared", GA_STRATEGY_SHARED, false},
                                                      {"direct", GA_STRATEGY_DIRECT, false},
                                                      {"hash", GA_STRATEGY_HASH, false},
                                                      {"partition", GA_STRATEGY_PARTITION, false},
                                                      {"sort", GA_STRATEGY_SORT, false},
                                                      {NULL, 0, false}};

static const struct config_enum_entry probings[] = {{"auto", GA_PROBING_AUTO, false},
                                                    {"linear", GA_PROBING_LINEAR, false},
                                                    {"quadratic", GA_PROBING_QUADRATIC, false},
                                                    {"double", GA_PROBING_DOUBLE, false},
                                                    {NULL, 0, false}};

static const struct config_enum_entry faults[] = {
    {"none", GA_FAULT_NONE, false}, {"no_memory", GA_FAULT_NO_MEMORY, false},
    {"exit", GA_FAULT_EXIT, false}, {"sticky", GA_FAULT_STICKY, false},
    {"hang", GA_FAULT_HANG, false}, {NULL, 0, false}};

const char *ga_device_name(int device) {
    return devices[device].name;
}

void ga_raise_required(const char *reason) {
    ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("gpuagg cannot run this query: %s", reason));
}

static void define_int(const char *name, const char *description, int *value, int min, int max,
                       GucContext context, int flags) {
    DefineCustomIntVariable(name, description, NULL, value, *value, min, max, context, flags, NULL, NULL,
                            NULL);
}

/* Cached plans were chosen under the old mode. */
static void replan(int mode, void *extra) {
    if (mode != ga_settings.mode)
        ResetPlanCache();
}

void ga_define_settings(void) {
    DefineCustomEnumVariable("gpuagg.mode", "Sets when aggregate queries are offloaded.", NULL,
                             &ga_settings.mode, GA_MODE_AUTO, modes, PGC_USERSET, GUC_EXPLAIN, NULL, replan,
                             NULL);
    DefineCustomEnumVariable("gpuagg.device", "Sets the device that this session's queries run on.", NULL,
                             &ga_settings.device, GA_DEVICE_AUTO, devices, PGC_USERSET, GUC_EXPLAIN, NULL,
                             NULL, NULL);
    DefineCustomBoolVariable("gpuagg.residency", "Lets queries use and fill the cache of resident columns.",
                             NULL, &ga_settings.residency, true, PGC_USERSET, GUC_EXPLAIN, NULL, NULL, NULL);
    DefineCustomEnumVariable("gpuagg.strategy", "Forces a way of grouping rows on the device.", NULL,
                             &ga_settings.tuning.strategy, GA_STRATEGY_AUTO, strategies, PGC_USERSET,
                             GUC_EXPLAIN, NULL, NULL, NULL);
    DefineCustomEnumVariable("gpuagg.probe", "Forces a way of probing the device's hash tables.", NULL,
                             &ga_settings.tuning.probing, GA_PROBING_AUTO, probings, PGC_USERSET, GUC_EXPLAIN,
                             NULL, NULL, NULL);
    define_int("gpuagg.gpu", "Sets the number of the CUDA device that the service opens when it starts.",
               &ga_settings.gpu, 0, 1023, PGC_SIGHUP, 0);
    define_int("gpuagg.memory_limit", "Sets the most memory that each device may use; -1 is automatic.",
               &ga_settings.memory_limit_kb, -1, INT_MAX, PGC_SIGHUP, GUC_UNIT_KB);
    define_int("gpuagg.cache_size", "Sets how much of that may hold resident columns; -1 is automatic.",
               &ga_settings.cache_size_kb, -1, INT_MAX, PGC_SIGHUP, GUC_UNIT_KB);
    define_int("gpuagg.service_timeout",
               "Sets how long the service may hang before it is killed; 0 is for ever.",
               &ga_settings.service_timeout_ms, 0, INT_MAX, PGC_SIGHUP, GUC_UNIT_MS);
    define_int("gpuagg.batch_rows", "Sets the most rows that are sent to the device in one batch.",
               &ga_settings.batch_rows, 1, 1 << 20, PGC_USERSET, 0);
    define_int("gpuagg.initial_groups",
               "Sets how many groups the first group table holds; 0 uses the estimate.",
               &ga_settings.tuning.initial_groups, 0, 1 << 30, PGC_USERSET, 0);
    define_int("gpuagg.range_blocks", "Sets how many heap blocks are loaded and evicted together.",
               &ga_settings.range_blocks, 1, GA_RANGE_BLOCKS, PGC_SUSET, 0);
    DefineCustomEnumVariable("gpuagg.fault", "Injects a fault into this session's queries, for tests.", NULL,
                             &ga_settings.fault.kind, GA_FAULT_NONE, faults, PGC_SUSET, 0, NULL, NULL, NULL);
    define_int("gpuagg.fault_after", "Sets how many allocations or device calls come before that fault.",
               &ga_settings.fault.after, 0, INT_MAX, PGC_SUSET, 0);
    MarkGUCPrefixReserved("gpuagg");
}
