/* rollq env init: write a starter for a user's own environment. */
#pragma once

int run_env_init(int argc, char **argv);
