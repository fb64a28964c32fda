/* One function for each command. argv[0] is the command's name; the result is the exit status. */
#pragma once

int command_env(int argc, char **argv);
int command_score(int argc, char **argv);
int command_sim(int argc, char **argv);
