/* One function for each command. argv[0] is the command's name; the result is the exit status. */
#pragma once

#include "cli/common/defaults.h"

int command_audit(int argc, char **argv);
int command_broker(int argc, char **argv);
int command_compare(int argc, char **argv);
int command_completion(int argc, char **argv);
int command_doctor(int argc, char **argv);
int command_env(int argc, char **argv);
int command_eval(int argc, char **argv);
int command_export(int argc, char **argv);
int command_keygen(int argc, char **argv);
int command_rewind(int argc, char **argv);
int command_run(int argc, char **argv);
int command_score(int argc, char **argv);
int command_sim(int argc, char **argv);
int command_status(int argc, char **argv);
int command_track(int argc, char **argv);
int command_worker(int argc, char **argv);
