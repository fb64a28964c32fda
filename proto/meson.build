scripts_h = custom_target(
  input: [
    'store/scripts/announce.lua',
    'store/scripts/broker.lua',
    'store/scripts/commit.lua',
    'store/scripts/common.lua',
    'store/scripts/create.lua',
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
    'store/create.c',
    'store/ledger.c',
    'store/store.c',
    'wire.c',
    scripts_h,
    dependencies: base,
  ),
)
