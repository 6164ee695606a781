/*
 * Several pieces are asked for at once, so the backend reads pages while the service copies. The host never
 * has the whole image: getting memory for it would take longer than all the rest.
 */
#include "service/search_loading.h"

typedef struct {
    ga_cached_blob *blob;
    uint8_t **start;
    uint32_t start_bytes;
    uint32_t list; /* the first that has not been seen to its end */
} examination;

static void require_sound(bool sound) {
    if (!sound)
        ga_fail(GA_DATA_ERROR, "the index is damaged");
}

static void examine_header(examination *self, const uint8_t *piece) {
    ga_segment_header *header = memcpy(&self->blob->header, piece, sizeof *header);
    require_sound(ga_header_is_sound(header, self->blob->blob.bytes));
    self->start_bytes = (uint32_t)ga_segment_positions_offset(header);
    *self->start = ga_new(self->start_bytes + GA_PACKET_REACH);
}

static void examine_start(const examination *self) {
    ga_cached_blob *blob = self->blob;
    const ga_segment segment = ga_segment_at(&blob->header, *self->start, NULL);
    for (uint32_t t = 0; t < blob->header.tokens; t++)
        require_sound(ga_entry_is_sound(&blob->header, &segment.directory[t], blob->blob.bytes));
    blob->bands = ga_new(ga_band_count(&blob->header) * sizeof(ga_band));
    ga_cut_bands(&segment, blob->bands);
}

/* These are the bytes of the lists from `from` and before `end`. */
static void examine_lists(examination *self, const uint8_t *bytes, uint32_t from, uint32_t end) {
    const ga_segment segment = ga_segment_at(&self->blob->header, *self->start, NULL);
    for (; self->list < segment.header.tokens; self->list++) {
        const ga_directory_entry *entry = &segment.directory[self->list];
        require_sound(ga_skips_are_sound(entry, bytes, from, end));
        if (entry[1].offset > end)
            return;
    }
}

static void examine_piece(examination *self, const uint8_t *piece, uint32_t at, uint32_t end) {
    if (at == 0)
        examine_header(self, piece);
    if (at < self->start_bytes) {
        memcpy(*self->start + at, piece, GA_MIN(end, self->start_bytes) - at);
        if (end >= self->start_bytes)
            examine_start(self);
    }
    const uint32_t lists = (uint32_t)ga_segment_front_bytes(&self->blob->header), from = GA_MAX(at, lists);
    if (from < end)
        examine_lists(self, piece + (from - at), from - lists, end - lists);
}

void ga_receive_blob(ga_peer *peer, ga_cached_blob *blob, uint32_t number, uint8_t **start) {
    const ga_device_driver *driver = &blob->device->driver;
    const uint32_t bytes = blob->blob.bytes;
    examination image = {.blob = blob, .start = start};
    driver->clear((char *)blob->buffer.data + bytes, GA_PACKET_REACH);
    for (uint32_t at = 0, asked = 0; at < bytes; at += GA_PIECE_BYTES) {
        for (; asked < GA_MIN(bytes, at + GA_EXCHANGE_BYTES); asked += GA_PIECE_BYTES)
            ga_peer_send(peer, &(ga_message){.type = GA_MSG_WANTED, .number = number, .value = asked});
        ga_message message;
        if (!ga_peer_receive(peer, &message))
            ga_fail(GA_CANNOT_RUN, "the search was cancelled");
        GA_REQUIRE(message.type == GA_MSG_BATCH);
        const uint8_t *piece = (const uint8_t *)peer->segment->memory + ga_piece_offset(at);
        const uint32_t end = GA_MIN(bytes, at + GA_PIECE_BYTES);
        driver->copy((char *)blob->buffer.data + at, piece, end - at);
        if (number % GA_BLOBS_PER_SEGMENT == GA_BLOB_IMAGE)
            examine_piece(&image, piece, at, end);
        driver->wait();
    }
}
