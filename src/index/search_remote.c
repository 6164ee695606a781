/* Has the service search the segments, and sends it those that it lacks. */
#include "index/search.h"

#include "client/connection.h"
#include "extension/settings.h"

/* If it had to send blobs, memory may be short, and two searches at once could keep each other from running.
 */
static bool last_was_resident;

static void write_request(GaConnection *connection, const GaSearch *search, const GaManifest *manifest,
                          const GaTail *tail, const ga_search_request *head) {
    ga_request *outer = ga_new_request(connection);
    ga_search_request *request = (ga_search_request *)(outer + 1);
    outer->table = ga_index_key(search->index);
    *request = *head;
    for (uint32 e = 0; e < manifest->count; e++)
        memcpy(ga_search_blobs(request) + e * GA_BLOBS_PER_SEGMENT, manifest->entries[e].blobs,
               sizeof manifest->entries[e].blobs);
    if (search->nprobes > 0) {
        memcpy(ga_search_probes(request), search->probes, search->nprobes * sizeof(ga_probe));
        memcpy(ga_search_tokens(request), search->tokens, search->ntokens * sizeof(uint64));
    }
    memcpy(ga_search_tokens(request) + head->ntokens, tail->words, head->recent_words * sizeof(uint64));
}

static void offer_tail(ga_search_request *head, const GaSearch *search, const GaTail *tail) {
    ga_search_request with = *head;
    with.recent_words = (uint32)(tail->end - tail->words);
    with.recent_rows = tail->rows;
    for (uint32 p = 0; p < search->nprobes; p++)
        if (search->probes[p].ntokens > GA_MOST_RECENT_PROBE_TOKENS)
            return;
    if (ga_search_fits(&with))
        *head = with;
}

static BlockNumber send_piece(GaConnection *connection, Relation index, const GaManifest *manifest,
                              const ga_message *wanted) {
    const uint32 number = wanted->number / GA_BLOBS_PER_SEGMENT;
    const ga_blob *blob = number < manifest->count
                              ? &manifest->entries[number].blobs[wanted->number % GA_BLOBS_PER_SEGMENT]
                              : NULL;
    if (!blob || wanted->value >= blob->bytes) {
        ga_set_failure(connection, GA_CANNOT_RUN, "the service asked for what the index does not have");
        return InvalidBlockNumber;
    }
    const BlockNumber changed =
        ga_blob_read(index, blob, wanted->value, Min(blob->bytes - wanted->value, GA_PIECE_BYTES),
                     connection->segment + ga_piece_offset(wanted->value));
    if (!BlockNumberIsValid(changed))
        ga_send(connection, &(ga_message){.type = GA_MSG_BATCH});
    return changed;
}

/* A listing that has all the segments' keys is given room for the tail's, and for an end after those. */
static void take_keys(GaSearch *search, const ga_search_request *head, const uint64 *keys, uint64 value,
                      GaTail *tail) {
    size_t count = (size_t)head->nprobes * head->k;
    if (ga_search_is_listing(head)) {
        count = Min(value, count);
        search->k = (uint32)Min(head->k, count + tail->rows + 1);
        for (size_t i = count; i < search->k; i++)
            search->keys[i] = GA_NO_KEY;
    } else if (value) {
        *tail = (GaTail){0};
    }
    if (count > 0)
        memcpy(search->keys, keys, count * sizeof *keys);
}

BlockNumber ga_search_remotely(GaSearch *search, const GaManifest *manifest, GaTail *tail,
                               GaRemoteOutcome *outcome) {
    ga_search_request head = {.nblobs = manifest->count * GA_BLOBS_PER_SEGMENT,
                              .nprobes = search->nprobes,
                              .ntokens = search->ntokens,
                              .k = Min(search->k, GA_MOST_LISTED_KEYS),
                              .metric = search->metric,
                              .insists = search->nprobes == 0 || ga_settings.mode >= GA_MODE_FORCE};
    if (!ga_search_fits(&head)) {
        outcome->obstacle = "the index has too many segments; rebuild it with more maintenance_work_mem";
        return InvalidBlockNumber;
    }
    offer_tail(&head, search, tail);
    GaConnection *connection = ga_connect(true);
    if (!connection->failed)
        write_request(connection, search, manifest, tail, &head);
    ga_message reply = {0};
    const bool overlaps = search->meanwhile && last_was_resident;
    last_was_resident = true;
    if (ga_send(connection, &(ga_message){.type = GA_MSG_SEARCH}) && overlaps)
        search->meanwhile(search->argument);
    while (ga_receive(connection, GA_MSG_WANTED, &reply) && reply.number != GA_NO_BLOB) {
        last_was_resident = false;
        const BlockNumber changed = send_piece(connection, search->index, manifest, &reply);
        if (BlockNumberIsValid(changed)) {
            ga_disconnect(connection);
            return changed;
        }
    }
    if (connection->failed && connection->failure.number == GA_DATA_ERROR)
        ga_raise_corrupt(search->index, manifest->meta.manifest.block);
    outcome->done = !connection->failed && reply.value != GA_DECLINED;
    if (connection->failed)
        outcome->obstacle = connection->failure.text;
    else if (outcome->done)
        take_keys(search, &head, (const uint64 *)(connection->segment + GA_EXCHANGE_OFFSET), reply.value,
                  tail);
    ga_release(connection);
    return InvalidBlockNumber;
}
