/*
 * Links on demand between any two ranks on different nodes, over the transport that the job has
 * agreed on. One thread at a time uses a board, and nothing happens between its calls. Only
 * cf_switchboard_sleep and cf_switchboard_close wait, and none calls CUDA.
 */
#ifndef CF_RUNTIME_NET_SWITCHBOARD_H
#define CF_RUNTIME_NET_SWITCHBOARD_H

#include "runtime/net/network.h"

struct cf_switchboard;

/*
 * Collective over the world, after cf_network_open has made `agreed`, which may have no links.
 * Fails on all ranks or none. The board is NULL with one node. `gpu` may be NULL. Of the arguments,
 * only the job's layout must outlive the board.
 */
cf_status cf_switchboard_open(const struct cf_job *job, const struct cf_network *agreed,
                              const struct cf_gpu *gpu, struct cf_switchboard **board);

/* Gives what was posted a short time to leave, bounded for all links together. Ignores NULL. */
void cf_switchboard_close(struct cf_switchboard *board);

/*
 * The first call for a peer starts connecting, and later ones carry that on. There is a link once
 * both ends have done so for a few rounds; an end that has its link is not needed for the other's.
 *
 * Returns a network whose only link, links[0], leads to the peer, or NULL while there is none. It
 * is the board's, stays the same from then on, and takes cf_link_post, cf_link_release,
 * cf_network_poll and cf_network_is_flushed, in CF_SPACE_HOST. Its counts start at 0, and its own
 * `lost` tells of the peer's end from then on.
 *
 * If there never will be one, `*lost` says why, in words that last as long as the board and do not
 * name the peer. Otherwise it is NULL, also while the peer is late or stopped. The thread's last
 * error may change.
 */
struct cf_network *cf_switchboard_reach(struct cf_switchboard *board, int peer, const char **lost);

/*
 * Returns once reaching for one of these peers, or polling its link, may have something to do, and
 * after `ns` at the latest. Repeats, lost peers and those never reached for are ignored.
 */
void cf_switchboard_sleep(struct cf_switchboard *board, const int *peers, int count, uint64_t ns);

/*
 * After a failure: all peers, connected or not, learn that nothing more will come. Those that are
 * not connected are lost from now on. Ignores NULL.
 */
void cf_switchboard_hang_up(struct cf_switchboard *board);

#endif
