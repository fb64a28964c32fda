# The last place to look at run time, so that build/rollq works outside the build's environment.
duckdb = find_program('duckdb', required: false)

data = declare_dependency(
  dependencies: base,
  link_with: static_library(
    'data',
    'csv.c',
    'csv_layout.c',
    'csv_pipe.c',
    'download.c',
    'duckdb.c',
    'hub.c',
    'json_rows.c',
    'reader.c',
    'row.c',
    'scanner.c',
    'shards.c',
    'source.c',
    c_args: '-DROLLQ_BUILD_DUCKDB="@0@"'.format(duckdb.found() ? duckdb.full_path() : ''),
    dependencies: [base, dependency('threads')],
  ),
)
