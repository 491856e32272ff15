/*
 * The stand-in driver's relay kernel: a thread that takes commands as the real one does. It lets
 * them pile up and finishes its blocks' out of order, as a GPU may. Each host thread that launches
 * has one queue, which stands for all its streams.
 */
#ifndef CF_TESTS_FAKE_RELAY_H
#define CF_TESTS_FAKE_RELAY_H

#include <stdbool.h>

#include <collforge/relay.h>

/* Set in the GPU's addresses of registered host memory, so that the host cannot use them. */
#define FAKE_PINNED_TAG ((uintptr_t)1 << 62)

void fake_relay_launch(const cf_relay_launch *launch, unsigned blocks);
void fake_relay_deposit(const cf_deposit *deposit);
bool fake_relay_is_busy(void);
void fake_relay_finish(void);

#endif
