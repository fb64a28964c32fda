scripts_h = custom_target(
  input: [
    'store/scripts/announce.lua',
    'store/scripts/broker.lua',
    'store/scripts/commit.lua',
    'store/scripts/common.lua',
    'store/scripts/create.lua',
    'store/scripts/find_group.lua',
    'store/scripts/inspect.lua',
    'store/scripts/rewind.lua',
  ],
  output: 'lua.h',
  command: [embed, '@OUTPUT@', '@INPUT@'],
)

proto = declare_dependency(
  dependencies: base,
  link_with: static_library(
    'proto',
    'record.c',
    'sampling.c',
    'settings.c',
    'settings_table.c',
    'store/calls.c',
    'store/commit.c',
    'store/create.c',
    'store/ledger.c',
    'store/owner.c',
    'store/state.c',
    'store/store.c',
    'store/streams.c',
    'wire.c',
    scripts_h,
    dependencies: base,
  ),
)
