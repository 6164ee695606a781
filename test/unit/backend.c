#include "backend.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "core/search/request.h"
#include "service/cache.h"
#include "service/search.h"

ga_device *test_device;

static _Alignas(4096) char memory[GA_SEGMENT_BYTES];
static ga_shared_segment shared = {.memory = memory};
static ga_request *const outer = (ga_request *)memory;

static void open_device(void *unused) {
    test_device = ga_device_for(outer);
}

bool use_device(ga_device_choice choice) {
    ga_message failure;
    *outer = (ga_request){.device = choice, .memory_limit = -1, .cache_limit = -1};
    return ga_try(open_device, NULL, &failure);
}

static void write_request(const test_search_request *search) {
    ga_search_request *request = (ga_search_request *)(outer + 1);
    *request = (ga_search_request){.nblobs = search->nsegments * GA_BLOBS_PER_SEGMENT,
                                   .nprobes = search->nprobes,
                                   .k = search->k,
                                   .metric = search->metric};
    for (uint32_t b = 0; b < request->nblobs; b++) {
        const corpus *segment = &search->segments[b / GA_BLOBS_PER_SEGMENT];
        const bool image = b % GA_BLOBS_PER_SEGMENT == GA_BLOB_IMAGE;
        ga_search_blobs(request)[b] =
            (ga_blob){.id = b, .bytes = image ? segment->image_bytes : segment->dead_bytes};
    }
    for (uint32_t p = 0; p < search->nprobes; p++) {
        const test_probe *probe = &search->probes[p];
        const uint32_t count = list_tokens(&probe->tokens, ga_search_tokens(request) + request->ntokens);
        if (probe->values)
            memcpy(ga_search_tokens(request) + request->ntokens, probe->values, count * sizeof(uint64_t));
        ga_search_probes(request)[p] = (ga_probe){
            .from = probe->from, .to = probe->to, .first_token = request->ntokens, .ntokens = count};
        request->ntokens += count;
    }
    if (search->recent) {
        request->recent_rows = search->recent->nrows;
        request->recent_words =
            list_recent_rows(search->recent, ga_search_tokens(request) + request->ntokens);
    }
}

static void send_piece(int socket, const test_search_request *search, const ga_message *wanted) {
    const corpus *segment = &search->segments[wanted->number / GA_BLOBS_PER_SEGMENT];
    const bool image = wanted->number % GA_BLOBS_PER_SEGMENT == GA_BLOB_IMAGE;
    const size_t left = (image ? segment->image_bytes : segment->dead_bytes) - wanted->value;
    memcpy(memory + ga_piece_offset(wanted->value), (image ? segment->image : segment->dead) + wanted->value,
           GA_MIN(left, GA_PIECE_BYTES));
    send(socket, &(ga_message){.type = GA_MSG_BATCH}, sizeof(ga_message), 0);
}

static void run_search(void *peer) {
    ga_search_run(peer);
}

static void *serve(void *peer) {
    ga_message failure;
    if (!ga_try(run_search, peer, &failure))
        ga_peer_send(peer, &failure);
    return NULL;
}

void evict_index(void) {
    ga_cache_evict(&outer->table);
}

const uint64_t *ask_service(const test_search_request *search, ga_message *failure) {
    int sockets[2];
    pthread_t thread;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets) != 0)
        abort();
    ga_peer peer = {.socket = sockets[1], .segment = &shared};
    write_request(search);
    if (pthread_create(&thread, NULL, serve, &peer) != 0)
        abort();
    while (recv(sockets[0], failure, sizeof *failure, 0) > 0 && failure->type == GA_MSG_WANTED &&
           failure->number != GA_NO_BLOB)
        send_piece(sockets[0], search, failure);
    pthread_join(thread, NULL);
    if (!search->stays)
        evict_index();
    close(sockets[0]);
    close(sockets[1]);
    uint64_t *keys = (uint64_t *)(memory + GA_EXCHANGE_OFFSET);
    if (failure->type != GA_MSG_WANTED)
        return NULL;
    if (search->k <= GA_MAX_DEVICE_KEYS)
        return failure->value == (search->recent != NULL) ? keys : NULL;
    for (uint64_t i = failure->value; i < search->k; i++)
        keys[i] = GA_NO_KEY;
    return failure->value <= search->k ? keys : NULL;
}
