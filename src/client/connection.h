/*
 * A backend's connection to the service. Trouble with the service raises no error, so that the caller can
 * fall back: it marks the connection as failed, and later calls do nothing. Every wait can be cancelled.
 */
#ifndef GA_CONNECTION_H
#define GA_CONNECTION_H

#include "extension/compat.h"

#include "core/protocol.h"

typedef struct GaConnection {
    int socket;
    char *segment;
    bool failed;
    ga_message failure;
    MemoryContextCallback cleanup;

    /* If set, it is called for each ASK that comes while another message is awaited. */
    void (*answer)(struct GaConnection *connection, const ga_message *question, void *answerer);
    void *answerer;
} GaConnection;

/* It lives in the current memory context, and is closed when that goes. */
GaConnection *ga_connect(bool start_service);

/* Whether ga_connect would have one at hand. */
bool ga_is_connected(void);

/* Keeps the connection for this backend's next query, unless it has failed. No reply may be outstanding. */
void ga_release(GaConnection *connection);

/* Cancels whatever it was doing. */
void ga_disconnect(GaConnection *connection);

void ga_set_failure(GaConnection *connection, ga_status status, const char *format, ...)
    pg_attribute_printf(3, 4);

bool ga_send(GaConnection *connection, const ga_message *message);

/* Fails unless the next message is of this type. */
bool ga_receive(GaConnection *connection, ga_message_type type, ga_message *message);

/* An empty request with this session's settings, in the segment. */
ga_request *ga_new_request(GaConnection *connection);

/* Sends a message that is answered with DONE. */
bool ga_ask(GaConnection *connection, ga_message_type type, ga_message *reply);

/* For callers with nothing to fall back on. */
GaConnection *ga_connect_or_raise(void);
ga_message ga_ask_or_raise(GaConnection *connection, ga_message_type type);

static inline ga_batch *ga_slot(const GaConnection *connection, uint32 slot) {
    return (ga_batch *)(connection->segment + slot % GA_SLOTS * GA_SLOT_BYTES);
}

static inline ga_batch *ga_mailbox(const GaConnection *connection) {
    return (ga_batch *)(connection->segment + GA_MAILBOX_OFFSET);
}

#endif
