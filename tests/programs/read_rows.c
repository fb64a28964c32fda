/* Usage: read_rows FILE
 *        read_rows REPO REVISION PATH [SHA256]
 *
 * Prints each row of a data file, or of a file on the Hub, as a line of JSON. */
#include <signal.h>

#include "base/log.h"
#include "envs/data/source.h"

static bool print_row(void *arg, struct row *row)
{
    (void)arg;
    if (row->key)
        json_object_set_new(row->value, "_key", json_string(row->key));
    json_print_line(row->value);
    return true;
}

int main(int argc, char **argv)
{
    if (argc != 2 && argc != 4 && argc != 5)
        return ERROR_INVALID;
#ifdef __SANITIZE_ADDRESS__
    /* As a thread ends, ASan unblocks the SIGPIPE that the CSV reader's thread left pending. */
    signal(SIGPIPE, SIG_IGN);
#endif
    struct error err = {0};
    char *path = argc == 2
                     ? mem_strdup(argv[1])
                     : hub_fetch(&(struct hub_file){argv[1], argv[2], argv[3], argv[4]}, &err);
    bool ok = path && data_read_file(path, print_row, NULL, &err);
    free(path);
    return ok ? 0 : log_failure(&err);
}
