/* Sampling settings: the fields that every request of a source or an evaluation carries. */
#pragma once

#include <stdbool.h>

/* Whether `key` is one that rollq sets itself, and that sampling settings may not. */
bool sampling_key_is_reserved(const char *key);
