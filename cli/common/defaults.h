/* What several commands must agree on. */
#pragma once

#define DEFAULT_BROKER_ADDRESS "tcp://127.0.0.1:5570"
#define DEFAULT_REDIS_URL "redis://127.0.0.1:6379"

/* Set for the children of `rollq run`, which share its terminal and take its $REDIS_URL. */
#define SUPERVISED_VARIABLE "ROLLQ_SUPERVISED"

/* The help of what several commands take. */
#define ENV_HELP                                                                                   \
    "A name from `rollq env list`, a .toml or .py file, an installed Python package, or openenv"
#define ENV_ARGS_HELP "The environment's arguments, as a JSON object (default: {})"

enum { MAX_CONCURRENCY = 100000 };
