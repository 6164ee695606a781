/* The gpuagg.* settings. docs/reference.md describes them. */
#ifndef GA_SETTINGS_H
#define GA_SETTINGS_H

#include "extension/compat.h"

#include "core/protocol.h"

typedef enum {
    GA_MODE_OFF,
    GA_MODE_AUTO,
    GA_MODE_FORCE,
    GA_MODE_REQUIRE
} GaMode;

typedef struct {
    int mode, device;
    int gpu, memory_limit_kb, cache_size_kb, service_timeout_ms;
    bool residency;
    int batch_rows, range_blocks;
    ga_tuning tuning;
    ga_fault fault;
} GaSettings;

extern GaSettings ga_settings;

void ga_define_settings(void);

const char *ga_device_name(int device);

/* The error for gpuagg.mode = require. */
void ga_raise_required(const char *reason) __attribute__((noreturn));

#endif
