/* The version of docs/stream-format.md, which runs and group records both carry. */
#pragma once

enum { STORE_FORMAT = 1 };
