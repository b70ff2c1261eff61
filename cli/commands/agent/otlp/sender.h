/* The thread that sends the agent's folder to a collector. No other thread waits for it. */
#ifndef UNSPOOL_CLI_AGENT_OTLP_SENDER_H
#define UNSPOOL_CLI_AGENT_OTLP_SENDER_H

#include "commands/agent/agent.h"

struct otlp_sender;

/* Checks the settings, and makes no connection yet. Returns NULL after printing why. */
struct otlp_sender *new_otlp_sender(const struct agent_options *options);

/* The rest do nothing for NULL. */

/* Once the folder is open. Returns false after printing why. */
bool start_otlp_sender(struct otlp_sender *sender);

/* After an interval has been added to the folder. */
void wake_otlp_sender(struct otlp_sender *sender);

/* Gives it a few seconds for what is left, prints its summary and frees it. */
void finish_otlp_sender(struct otlp_sender *sender);

#endif
