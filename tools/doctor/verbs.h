/* The part of the doctor that only the IB variant has. Both run in a child, and add findings. */
#ifndef CF_DOCTOR_VERBS_H
#define CF_DOCTOR_VERBS_H

#include "tools/doctor/node.h"

/* Fails if the runtime would find no port to use. */
cf_status cf_doctor_list_ports(struct cf_node *node);

/* Locks memory on each port in use, and sends a pattern between each GPU and its nearest. */
void cf_doctor_try_ports(void *context);

#endif
