// A mailbox is a cache line of pinned host memory. A kernel that writes a small answer straight
// into one saves an allocation and a copy.
#pragma once

#include "common.cuh"

gk_status gk_take_mailbox(char **mailbox);
void gk_return_mailbox(char *mailbox);
