# Settings:
#   PG_CONFIG    the PostgreSQL installation to build for
#   NVCC         empty for a build with the CPU device alone
#   CUDA_ARCHS   compute capabilities to compile for; newer GPUs use the last one's PTX
#   FUZZ_CC      a clang that has libFuzzer, for `make fuzz`
#   COPT         further options for the C compiler
#   WERROR=1     warnings are errors
#   SANITIZE=1   build with AddressSanitizer and UndefinedBehaviorSanitizer
PG_CONFIG ?= pg_config
NVCC ?= $(firstword $(shell command -v nvcc) $(wildcard /usr/local/cuda/bin/nvcc))
CUDA_ARCHS ?= 75 80 90
FUZZ_CC ?= $(firstword $(shell command -v clang-14) clang)

here := $(patsubst %/,%,$(dir $(lastword $(MAKEFILE_LIST))))
sources = $(sort $(patsubst $(here)/%,%,$(wildcard $(addprefix $(here)/,$(1)))))

GPUAGG_VERSION = $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" $(here)/gpuagg.control)

EXTENSION = gpuagg gpuagg_trgm
MODULE_big = gpuagg
OBJS = $(patsubst %.c,%.o,$(call sources,src/extension/*.c src/client/*.c src/planner/*.c src/executor/*.c src/index/*.c))
DATA = $(call sources,sql/gpuagg*--*.sql)
REGRESS = $(basename $(notdir $(filter-out $(DATA),$(call sources,sql/*.sql))))
PG_CPPFLAGS = -I$(here)/src
SANITIZER_FLAGS = $(if $(SANITIZE),-O1 -fsanitize=address -fsanitize=undefined -fno-sanitize-recover=all)
PG_CFLAGS = -std=gnu11 -Wno-declaration-after-statement -MMD -MP $(if $(WERROR),-Werror) $(SANITIZER_FLAGS)

# The service has no PostgreSQL code in it, and so takes none of PostgreSQL's compiler flags.
SERVICE = gpuagg-service
SERVICE_OBJS = $(patsubst %.c,%.o,$(filter-out %/no_cuda.c,$(call sources,src/service/*.c)))
CUDA_OBJS = $(patsubst %.cu,%.o,$(call sources,cuda/*.cu))
KERNEL_BENCH_OBJS = $(patsubst %.c,%.o,$(call sources,bench/kernels/*.c))
PEER_OBJS = $(if $(NVCC),bench/kernels/peer.o)
UNIT_OBJS = $(patsubst %.c,%.o,$(call sources,test/unit/*.c))
SERVICE_CFLAGS = -std=gnu11 -D_GNU_SOURCE -O3 -g -pthread -ffp-contract=off -fno-strict-aliasing \
	-fstack-protector-strong -Wall -Wextra -Wno-unused-parameter -Wshadow -Wmissing-prototypes \
	$(if $(WERROR),-Werror) $(SANITIZER_FLAGS) $(COPT)
NVCC_FLAGS = -std=c++17 -O3 -lineinfo --fmad=false --default-stream per-thread --threads 0 \
	$(foreach arch,$(CUDA_ARCHS),-gencode arch=compute_$(arch),code=sm_$(arch)) \
	-gencode arch=compute_$(lastword $(CUDA_ARCHS)),code=compute_$(lastword $(CUDA_ARCHS)) \
	-Xcompiler -Wall $(if $(WERROR),-Werror all-warnings -Xcompiler -Werror)

ifeq ($(NVCC),)
DEVICE_OBJS = src/service/no_cuda.o
else
DEVICE_OBJS = $(CUDA_OBJS)
# The static runtime looks for the driver only when it is first called, so the service starts without one.
DEVICE_LIBS = -L$(dir $(realpath $(shell command -v $(NVCC))))../lib64 -lcudart_static -lstdc++ -ldl -lrt
endif

ALL_OBJS = $(OBJS) $(SERVICE_OBJS) $(UNIT_OBJS) $(KERNEL_BENCH_OBJS) $(PEER_OBJS) src/service/no_cuda.o $(CUDA_OBJS)
EXTRA_CLEAN = $(SERVICE) gpuagg-unit gpuagg-kernels $(ALL_OBJS) $(ALL_OBJS:.o=.d)

# Nothing here is worth inlining into JIT-compiled queries.
override with_llvm = no

# These run in a throwaway cluster, and build what they need under build/.
SCRIPT_GOALS = test demo bench lint fuzz

ifneq ($(filter-out $(SCRIPT_GOALS) dist,$(or $(MAKECMDGOALS),all)),)
PGXS := $(shell $(PG_CONFIG) --pgxs)
ifeq ($(wildcard $(PGXS)),)
$(error PostgreSQL's server headers are missing: run scripts/setup, or set PG_CONFIG)
endif
include $(PGXS)
endif

# A build in another folder takes only sources from this one.
ifneq ($(here),.)
override VPATH :=
srcdir := $(here)
vpath %.c $(here)
vpath %.cu $(here)
vpath %.control $(here)
endif

$(shell mkdir -p $(sort $(dir $(ALL_OBJS))))
-include $(wildcard $(ALL_OBJS:.o=.d))

all: $(SERVICE)

$(SERVICE_OBJS) $(UNIT_OBJS) $(KERNEL_BENCH_OBJS) src/service/no_cuda.o: %.o: %.c
	$(CC) $(SERVICE_CFLAGS) -I$(here)/src -MMD -MP -c $< -o $@

$(CUDA_OBJS) $(PEER_OBJS): %.o: %.cu
	$(NVCC) $(NVCC_FLAGS) -I$(here)/src -MMD -MP -c $< -o $@

$(SERVICE): $(DEVICE_OBJS) $(SERVICE_OBJS)
	$(CC) $(SERVICE_CFLAGS) $^ $(DEVICE_LIBS) -lm -o $@
	$(if $(NVCC),,@echo "gpuagg: nvcc was not found, so this build has the CPU device alone.")

gpuagg-unit: $(UNIT_OBJS)
gpuagg-kernels: $(KERNEL_BENCH_OBJS) $(PEER_OBJS)
gpuagg-unit gpuagg-kernels: $(DEVICE_OBJS) $(filter-out %/main.o,$(SERVICE_OBJS))
	$(CC) $(SERVICE_CFLAGS) $^ $(DEVICE_LIBS) -lm -o $@

install: install-service
install-service: $(SERVICE) installdirs
	$(MKDIR_P) '$(DESTDIR)$(pkglibdir)'
	$(INSTALL_PROGRAM) $(SERVICE) '$(DESTDIR)$(pkglibdir)/'

uninstall: uninstall-service
uninstall-service:
	rm -f '$(DESTDIR)$(pkglibdir)/$(SERVICE)'

unit: gpuagg-unit
	./gpuagg-unit

# scripts/fuzz builds and runs these. A mutated plan computes nonsense, so only its use of memory is checked.
FUZZ_CFLAGS = $(SERVICE_CFLAGS) -O1 -w -fno-sanitize-recover=all -I$(here)/src
FUZZ_OBJS = $(patsubst %.o,%.fuzz.o,$(filter-out %/main.o,$(SERVICE_OBJS)) src/service/no_cuda.o test/fuzz/protocol.o)
SEARCH_FUZZ_OBJS = test/fuzz/search.fuzz.o test/unit/corpus.fuzz.o test/unit/draw.fuzz.o
FUZZ_CHECKS = address
$(SEARCH_FUZZ_OBJS) fuzz-search: FUZZ_CHECKS = address,undefined
-include $(wildcard $(FUZZ_OBJS:.o=.d) $(SEARCH_FUZZ_OBJS:.o=.d))

$(FUZZ_OBJS) $(SEARCH_FUZZ_OBJS): %.fuzz.o: %.c
	mkdir -p $(@D)
	$(FUZZ_CC) $(FUZZ_CFLAGS) -fsanitize=fuzzer-no-link,$(FUZZ_CHECKS) -MMD -MP -c $< -o $@

fuzz-search: $(SEARCH_FUZZ_OBJS)
	$(FUZZ_CC) $(FUZZ_CFLAGS) -fsanitize=fuzzer,$(FUZZ_CHECKS) $^ -o $@

fuzz-protocol: $(FUZZ_OBJS)
	$(FUZZ_CC) $(FUZZ_CFLAGS) -fsanitize=fuzzer,$(FUZZ_CHECKS) -Wl,--wrap=ga_arm_fault $^ -o $@

dist:
	git -C $(here) archive --prefix=gpuagg-$(GPUAGG_VERSION)/ -o '$(CURDIR)/gpuagg-$(GPUAGG_VERSION).tar.gz' HEAD

deb: all
	rm -rf staged
	$(MAKE) -f $(here)/Makefile install DESTDIR='$(CURDIR)/staged'
	$(here)/packaging/deb staged $(MAJORVERSION) $(GPUAGG_VERSION)
	rm -r staged

$(SCRIPT_GOALS):
	@PG_CONFIG='$(PG_CONFIG)' $(here)/scripts/$@ $(ARGS)

.PHONY: install-service uninstall-service unit dist deb $(SCRIPT_GOALS)
