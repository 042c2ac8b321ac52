/* visit: one request at the gate, and what the files of the screen share. */
#pragma once

#include "proxy/gate/screen.h"

/* It lives in the exchange's arena. */
struct visit {
    struct screen *screen;
    struct gate *gate;
    struct exchange *exchange;
    enum api_key key;
    int16_t version;
    struct reader reader;
    struct arena *arena;
    bool is_held; /* whatever its group and its topics are */
    bool holds_topics;
    struct slice answer;
};

/* screen.c */

void visit_count(const struct visit *v, bool is_unheard);

/* Counts the request, and answers with `body`, which it frees. The second sends `v->answer`. Both
 * wait a moment, since some clients ask again at once. */
void visit_refuse(struct visit *v, struct buffer *body);
void visit_answer_late(struct visit *v);

/* Ends the exchange and returns false, unless the request has been decoded. */
bool visit_is_sound(struct visit *v, bool is_decoded);

/* screen_groups.c */
void screen_join(struct visit *v);
void screen_member(struct visit *v);
void screen_heartbeat(struct visit *v);
void screen_other_group(struct visit *v);
void screen_offset_fetch(struct visit *v);
void screen_commit(struct visit *v);

/* screen_topics.c */
void screen_produce(struct visit *v);
void screen_fetch(struct visit *v);
void screen_epochs(struct visit *v);
void screen_metadata(struct visit *v);
